"""Write the manual's list of LightGBM's and XGBoost's keywords from the tables of `compat`."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from gbdt_core.compat.keywords import Keyword
from gbdt_core.compat.lightgbm.metrics import RANKING_METRICS
from gbdt_core.compat.xgboost.metrics import WITH_PARAMETER

PAGE = Path(__file__).parent.parent / "docs/reference/keywords.md"

_INTRODUCTION = """\
# LightGBM's and XGBoost's keywords

<!-- Written by `python scripts/write_keywords.py`. Edit the tables in `gbdt_core/compat`. -->

Look here to see what becomes of a keyword once you have [switched](../guides/switching.md). One
that is not listed is refused as `unsupported_keyword`, and so is any other objective or metric. An
objective or a metric may also be a function.
"""


def page() -> str:
    """Return the page as Markdown."""
    sections = _section("lightgbm", RANKING_METRICS), _section("xgboost", WITH_PARAMETER)
    return _INTRODUCTION + "".join(sections)


def _section(package: str, further_metrics: Iterable[str]) -> str:
    keywords, objectives, metrics, estimators = (
        import_module(f"gbdt_core.compat.{package}.{name}")
        for name in ("keywords", "objectives", "metrics", "sklearn")
    )
    table = keywords.KEYWORDS
    metric_names = [*metrics.metric_table(table.resolve()), *further_metrics]
    lines = [
        f"\n## {table.library}\n",
        f"- **Objectives:** {_listed(objectives.OBJECTIVES)}.",
        f"- **Metrics:** {_listed(metric_names)}.",
        f"- **Further keywords of the estimators:** {_listed(estimators.ESTIMATOR_KEYWORDS)}.",
        f"- **May change between rounds:** {_listed(keywords.RESETTABLE)}.",
    ]
    for treatment, header, cells in (
        ("honoured", ("Honoured", "Aliases", "Note"), _honoured_cells),
        ("ignored", ("Accepted and ignored", "Why"), _ignored_cells),
        ("refused", ("Refused", "Unless it is", "Note"), _refused_cells),
    ):
        rows = [cells(each) for each in table.keywords if each.treatment == treatment]
        lines.append("")
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(lines) + "\n"


def _honoured_cells(keyword: Keyword) -> list[str]:
    return [_listed(keyword.names[:1]), _listed(keyword.names[1:]), keyword.note]


def _ignored_cells(keyword: Keyword) -> list[str]:
    return [_listed(keyword.names), keyword.note]


def _refused_cells(keyword: Keyword) -> list[str]:
    return [_listed(keyword.names), _listed(keyword.harmless or [None]), keyword.note]


def _listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page())
