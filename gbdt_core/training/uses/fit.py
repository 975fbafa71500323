"""Fit a forest for familiar rows, and add what later dates and new entities need."""

from dataclasses import replace

from gbdt_core.errors import GBDTError
from gbdt_core.model.forest import Forest
from gbdt_core.model.predict import Predictor
from gbdt_core.model.report import Chosen
from gbdt_core.training.auto import fit_as_before, fit_auto
from gbdt_core.training.auto.effort import plan_validation
from gbdt_core.training.auto.repeat import validate_as_chosen
from gbdt_core.training.node_weights import with_node_weights
from gbdt_core.training.problem import FittedForest, TrainingProblem, ValidatedUse
from gbdt_core.training.progress import Progress
from gbdt_core.training.uses import entities
from gbdt_core.training.uses.columns import UseColumns, find_use_columns, times_in, with_time
from gbdt_core.training.uses.later import Period, fit_later_dates, fit_past_trend
from gbdt_core.training.uses.probe import later_dates_differ, new_entities_differ

_LATER_DATES_WORK = 0.4  # for reporting progress, where one search for a blend counts as 1


def fit_for_each_use(
    problem: TrainingProblem, chosen_before: Chosen | None, progress: Progress
) -> FittedForest:
    """Return one forest that serves familiar rows, and each other use that differs from them.

    With `chosen_before`, an earlier model's blends are repeated in place of the searches.
    """
    found = find_use_columns(problem)
    time, entity = _uses_that_differ(problem, found)
    n_searches = 1 if entity is None else 2
    total_work = n_searches + (0 if time is None else _LATER_DATES_WORK)

    # All forests start from the trend within the training period, and learn what it leaves.
    past_trend = future_trend = None
    if time is not None:
        period = Period(time, times_in(problem, time))
        problem = problem.with_targets(time=None)
        past_trend = fit_past_trend(problem, period)
    if past_trend is not None:
        trend_scores, _ = Predictor(past_trend).score(problem.data.encoded)
        problem = problem.with_targets(trend=trend_scores)

    progress.begin_part(until=1 / total_work)
    fitted = _search(problem, chosen_before, progress)
    if entity is not None and not progress.was_stopped:
        progress.begin_part(until=2 / total_work)
        fitted = _with_new_entities(problem, fitted, entity, chosen_before, progress)
    if time is not None and not progress.was_stopped:
        progress.begin_part(until=1)
        forward = with_time(problem, time, period.times)
        future_trend, later = fit_later_dates(forward, period, past_trend, fitted.chosen, progress)
        fitted = replace(fitted, uses=(later, *fitted.uses))

    if trends := [each for each in (past_trend, future_trend) if each is not None]:
        fitted = _with_trends(problem, fitted, trends)
    return _with_found_columns(problem, fitted, found)


def refuse_uses_that_differ(problem: TrainingProblem) -> None:
    """Refuse a table on a cluster if the figures of shuffled rows would flatter its model."""
    time, entity = _uses_that_differ(problem, find_use_columns(problem))
    columns = problem.data.schema.columns
    for position, rows in ((time, "later dates"), (entity, "new values")):
        if position is not None:
            name = columns[position].name
            message = (
                f'Rows with {rows} in "{name}" are harder to predict than shuffled ones, and a '
                "cluster does not train with holdout=auto for them. Train on one machine, send a "
                "validation table of such rows, or set holdout to random."
            )
            raise GBDTError("unsupported_on_cluster", message, name)


def _uses_that_differ(problem: TrainingProblem, found: UseColumns) -> UseColumns:
    """Keep the columns whose uses are harder than familiar rows, and any time that was given."""
    time, entity = found
    is_asked_for = problem.data.time_column is not None or problem.params.gap is not None
    if time is not None and not is_asked_for:
        time = time if later_dates_differ(problem, times_in(problem, time)) else None
    if entity is not None and not new_entities_differ(problem, problem.data.values[:, entity]):
        entity = None
    return UseColumns(time, entity)


def _search(
    problem: TrainingProblem, chosen_before: Chosen | None, progress: Progress
) -> FittedForest:
    """Return the blended forest of a problem, with the weights of its nodes."""
    if chosen_before:
        fitted = fit_as_before(problem, chosen_before, progress)
    else:
        fitted = fit_auto(problem, progress)
    return replace(fitted, forest=with_node_weights(problem, fitted.forest))


def _with_new_entities(
    problem: TrainingProblem,
    familiar: FittedForest,
    column: int,
    chosen_before: Chosen | None,
    progress: Progress,
) -> FittedForest:
    """Add a forest for the rows of new entities, which is validated on whole entities."""
    use = entities.new_entities_of(problem, column)
    grouped = entities.by_entity(problem, column)
    if problem.params.interactions is not None:
        # Choosing a forest by the id would make it interact with every column. So the one forest
        # serves all rows, and is only validated once more.
        plan = plan_validation(grouped)
        validation = plan.validation(validate_as_chosen(grouped, plan, familiar.chosen, progress))
        return replace(familiar, uses=(ValidatedUse("new_entities", use, validation),))

    to_repeat = chosen_before and chosen_before.get("new_entities", chosen_before)
    new = _search(entities.without_id(grouped, column), to_repeat, progress)
    assert new.validation is not None
    return replace(
        familiar,
        forest=entities.join_known_and_new(familiar.forest, new.forest, use),
        chosen=familiar.chosen | Chosen(new_entities=_blend_of(new.chosen)),
        uses=(ValidatedUse("new_entities", use, new.validation),),
    )


def _blend_of(chosen: Chosen) -> Chosen:
    """Return those of the choices that it takes to repeat a blend."""
    kept = Chosen(blend=chosen["blend"])
    if "calibration" in chosen:
        kept["calibration"] = chosen["calibration"]
    return kept


def _with_trends(
    problem: TrainingProblem, fitted: FittedForest, trends: list[Forest]
) -> FittedForest:
    """Put the rounds of the trends before all others."""
    trend = with_node_weights(problem, Forest.join(trends, trends[0].base))
    return replace(fitted, forest=Forest.join([trend, fitted.forest], fitted.forest.base))


def _with_found_columns(
    problem: TrainingProblem, fitted: FittedForest, found: UseColumns
) -> FittedForest:
    """Note in `chosen` which columns were found, and how many rounds the forest now has."""
    columns = problem.data.schema.columns
    chosen = fitted.chosen | Chosen(n_estimators=fitted.forest.n_rounds)
    chosen["time"] = None if found.time is None else columns[found.time].name
    chosen["group"] = None if found.entity is None else columns[found.entity].name
    return replace(fitted, chosen=chosen)
