"""Write the manual's page of capabilities from the table in `gbdt_core/capabilities.py`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gbdt_core import capabilities
from gbdt_core.capabilities import ALL_BACKENDS, ALL_EXPORTS, TASKS, Capability

PAGE = Path(__file__).parent.parent / "docs/reference/capabilities.md"

_INTRODUCTION = """\
# What works with what

<!-- Written by `python scripts/write_capabilities.py`. Edit `gbdt_core/capabilities.py`. -->

Look here to see whether an option goes with your task, and with the place where your rows are.
Anything else is refused by name: on a cluster as `unsupported_on_cluster`, in an export as
`unsupported_model`, and otherwise as `invalid_option`.

- **dense** is an ordinary table on one machine.
- **sparse** is a [sparse matrix or a wide LibSVM file](training.md#sparse-rows).
- **cluster** is a [Dask cluster](../guides/cluster.md).

An [export](../guides/exchange.md) may still refuse one model, such as one that reads words.
"""


def page() -> str:
    """Return the page as Markdown."""
    sections = {
        "Tasks": _task_table(),
        "Options": _capability_table("Option", capabilities.OPTIONS),
        "Params": _capability_table("Param", capabilities.PARAMS),
        "Losses": _capability_table("Loss", capabilities.LOSSES),
        "Other requests": _capability_table("Training with", capabilities.OTHERS),
    }
    return _INTRODUCTION + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())


def _task_table() -> str:
    rows = []
    for task, entry in TASKS.items():
        backends = _marks(ALL_BACKENDS, entry.backends)
        exports = _marks(ALL_EXPORTS, entry.exports)
        rows.append([f"`{task}`", *backends, *exports])
    return _table(["Task", *ALL_BACKENDS, *(f"as {name}" for name in ALL_EXPORTS)], rows)


def _capability_table(heading: str, entries: Mapping[str, Capability]) -> str:
    rows = []
    for name, entry in entries.items():
        label = name if " " in name else f"`{name}`"
        rows.append([label, _task_list(entry.tasks), *_marks(ALL_BACKENDS, entry.backends)])
    return _table([heading, "Tasks", *ALL_BACKENDS], rows)


def _task_list(tasks: Sequence[str]) -> str:
    others = [task for task in TASKS if task not in tasks]
    if not others:
        return "all"
    if len(others) < len(tasks):
        return "all but " + ", ".join(others)
    return ", ".join(tasks)


def _marks(columns: Iterable[str], supported: Sequence[str]) -> list[str]:
    return ["yes" if column in supported else "no" for column in columns]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    PAGE.write_text(page())
