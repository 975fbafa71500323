"""Time things side by side, and write the results into a page of the docs."""

import platform
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from gbdt_core.compute.threads import available_threads

FIGURES = Path(__file__).parent.parent / "docs" / "figures"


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


def race_for(
    entrants: Mapping[str, Callable[[], object]], least_seconds: float
) -> dict[str, list[float]]:
    """Return the seconds of each call, as `race` does. The turns go on until that time is up."""
    deadline = time.perf_counter() + least_seconds
    seconds = race(entrants, repeats=1)
    while time.perf_counter() < deadline:
        for name, times in race(entrants, repeats=1).items():
            seconds[name] += times
    return seconds


def timed(call: Callable[[], object]) -> float:
    """Return the seconds that one call takes."""
    return race({"": call}, repeats=1)[""][0]


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts of a benchmark that the command line names, or else all of them."""
    warnings.simplefilter("ignore")
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def _machine(packages: Iterable[str]) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{named[1] if named else platform.processor()} ({get_host_cpu_name()})"
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in dict.fromkeys(["numba", *packages])]
    n_cores = available_threads()
    cores = "1 core" if n_cores == 1 else f"{n_cores} cores"
    return f"Measured on {cores} of {cpu}, with {', '.join(versions)}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def publish(page: str, section: str, text: str, *packages: str) -> None:
    """Print the text, and put it between a section's markers with the processor and versions."""
    text += f"\n\n{_machine(packages)}"
    print(text, flush=True)
    opening, closing = f"<!-- {section} -->\n", f"<!-- end {section} -->"
    before, rest = (FIGURES / page).read_text().split(opening)
    (FIGURES / page).write_text(f"{before}{opening}{text}\n{rest[rest.index(closing) :]}")
