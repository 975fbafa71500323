"""The models that a job builds on: one that it retrains, and one that it continues from.

What the job needs of them is copied into its folder, so they may be deleted while it waits.
"""

from pathlib import Path

from pydantic import BaseModel

from app.requests.options import validated
from app.requests.training import RetrainRequest, TrainRequest
from app.store import Store
from app.store.errors import ConflictError, NotFoundError
from app.store.files import damaged_file_error
from gbdt_core.any_model import AnyModel, tree_model
from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.any_model.parent_columns import ParentColumns
from gbdt_core.any_model.training import model_to_continue, repeated_options
from gbdt_core.limits import Limits
from gbdt_core.model.report import Chosen
from gbdt_core.training import Extras
from gbdt_core.training.retraining import check_added_trees

_PARENT, _EARLIER = "parent.json", "earlier-model.json"


class Parent(BaseModel):
    """What a job knows of the model that it retrains."""

    id: str
    columns: ParentColumns | None = None  # None in a job that an earlier release queued
    chosen: Chosen | None


def with_parents_options(
    options: RetrainRequest, parent_id: str, parent: AnyModel, folder: Path
) -> RetrainRequest:
    """Return a retraining's options on top of its parent's, and note that parent in `folder`."""
    chosen = tree_model(parent).report.chosen
    repeats_blend = not options.search and "blend" in chosen
    note = Parent(
        id=parent_id, columns=ParentColumns.of(parent), chosen=chosen if repeats_blend else None
    )
    (folder / _PARENT).write_text(note.model_dump_json())
    return validated(
        RetrainRequest,
        repeated_options(parent, options.model_dump(exclude_unset=True), options.search),
    )


def with_earlier_model(
    options: TrainRequest, store: Store, folder: Path, limits: Limits, parent: AnyModel | None
) -> TrainRequest:
    """Copy the model that `continue_from` names into `folder`, and have the options give its id.

    `parent` is the model that is being retrained, from which that option may have come.
    """
    reference = options.params.continue_from
    if reference is None:
        return options
    try:
        record = store.records.get(reference)
    except NotFoundError:
        if parent is None or reference != tree_model(parent).report.params.get("continue_from"):
            raise
        raise ConflictError(
            "base_model_deleted",
            f"This model added its trees to model {reference}, which has been deleted, so its "
            "training cannot be repeated. Set continue_from to another model, or train a new one "
            "with POST /models.",
        ) from None
    try:
        earlier = model_to_continue(store.files.read_model(record.id, record.require_ready()))
    except FileNotFoundError:
        raise damaged_file_error(record.id, "is missing") from None
    check_added_trees(earlier, options.params, limits)
    (folder / _EARLIER).write_bytes(write_model(earlier, "json", with_rows=True))
    params = options.params.model_copy(update={"continue_from": record.id})
    return options.model_copy(update={"params": params})


def read_lineage(folder: Path, limits: Limits) -> tuple[Extras, Parent | None]:
    """Return what a job's training is given, and the model that it retrains."""
    earlier = parent = None
    if (folder / _EARLIER).exists():
        file = (folder / _EARLIER).read_bytes()
        earlier = model_to_continue(read_model(file, "json", None, limits))
    if (folder / _PARENT).exists():
        parent = Parent.model_validate_json((folder / _PARENT).read_bytes())
    return Extras(earlier, chosen=parent.chosen if parent else None), parent
