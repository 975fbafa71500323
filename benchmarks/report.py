"""Time things side by side, and write the results into a page of the docs."""

import platform
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from gbdt_core.compute.threads import available_threads

DOCS = Path(__file__).parent.parent / "docs"


def race(entrants: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, list[float]]:
    """Seconds for each call. Entrants take turns, so that a slow spell hits them all."""
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(repeats):
        for name, call in entrants.items():
            time.sleep(0.05)  # until the last entrant's threads have stopped spinning
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def machine(packages: Iterable[str]) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{named[1] if named else platform.processor()} ({get_host_cpu_name()})"
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{available_threads()} cores of {cpu}; Python {platform.python_version()}, {versions}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def publish(page: str, section: str, text: str) -> None:
    """Replace what stands between the section's two markers, and print it."""
    print(text, flush=True)
    opening, closing = f"<!-- {section} -->\n", f"\n<!-- end {section} -->"
    before, rest = (DOCS / page).read_text().split(opening)
    (DOCS / page).write_text(before + opening + text + rest[rest.index(closing) :])
