"""A model's report: one HTML file with no script, which needs nothing from anywhere else.

The sections hold plain values. Only the templates write markup, and they escape every value.
"""

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.report import description, effects, quality
from app.report.elements import Section
from app.report.evaluation import Evidence, notes_sections, table_sections
from app.report.plots import WIDTH
from app.report.text import as_text
from app.store.records import Record
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.model.explain import importance

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MAX_ROWS = 200  # of a table or a list

_TEMPLATES = Environment(
    loader=PackageLoader("app.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["text"] = as_text
_TEMPLATES.globals.update(policy=POLICY, max_rows=_MAX_ROWS, plot_width=WIDTH)


def write_report(
    model: AnyModel, record: Record, n_threads: int, evidence: Evidence | None = None
) -> str:
    """Return the report of a stored model as HTML, with any `evidence` from a test table."""
    trees = tree_model(model)
    ranked_columns = importance(trees, n_threads)
    classes = model.schema.target.classes or ()
    sections = [
        Section("The model", description.summary(model, record)),
        *(notes_sections(evidence) if evidence else []),
        Section("The data", description.data(model)),
        Section("Validation", quality.validation(model)),
        Section("Plots", quality.plots(trees.report)),
        *(table_sections(evidence, classes) if evidence else []),
        Section("What its numbers measure", effects.scales(trees)),
        Section("Importance", effects.importance(ranked_columns)),
        Section("Dependence", effects.dependence(trees, ranked_columns)),
        Section("Constraints and settings", description.settings(trees.report)),
        Section("Provenance", description.provenance(trees.report)),
    ]
    title = record.name or f"Model {record.id}"
    return _TEMPLATES.get_template("report.html").render(title=title, sections=sections)
