"""A forecast model: trees that have learnt from examples, and the series that they continue."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data import Schema
from gbdt_core.forecasting.examples import ExampleMaker
from gbdt_core.forecasting.history import History
from gbdt_core.forecasting.intervals import ForecastIntervals, StepIntervals
from gbdt_core.forecasting.new_series import Peers
from gbdt_core.forecasting.reading import SeriesReader
from gbdt_core.forecasting.reshaping import TableShape
from gbdt_core.model import Model
from gbdt_core.model.sharing import without_extremes, without_rows


class Steps(NamedTuple):
    """Steps after the last values of some series."""

    series: Ints  # [step]
    ahead: Ints  # [step]: 1 for the next
    others: Floats  # [step, other column], with NaN for what the caller has not given

    def take(self, rows: Ints) -> "Steps":
        """Return the steps at these positions."""
        return Steps(self.series[rows], self.ahead[rows], self.others[rows])


@dataclass(frozen=True, eq=False)
class ForecastModel:
    """All that it takes to forecast. Several threads may use one at once."""

    model: Model  # a regression on the columns that `maker` makes
    maker: ExampleMaker
    series_names: tuple[str, ...]  # the columns that say which series a row belongs to
    horizon: int
    history: History
    intervals: ForecastIntervals | StepIntervals
    gaps: Literal["zero", "missing"]  # what an absent date means
    least_history: int  # a series with fewer steps is new, and is forecast from its peers
    naive_errors: Floats | None  # [series of the history]: the MASE's scale, from all its values
    future: Steps | None  # the rows of the training table that lie ahead of the history
    shape: TableShape | None = None  # of the training table, since format version 3

    @property
    def schema(self) -> Schema:
        """The schema of the user's table. That of the examples is `model.schema`."""
        return self.maker.schema

    @property
    def season(self) -> int:
        """The number of steps in a cycle."""
        return self.maker.season

    @cached_property
    def reader(self) -> SeriesReader:
        """Turns later tables into rows of series."""
        return SeriesReader(self.schema, self.series_names, self.maker.step, self.shape)

    @cached_property
    def peers(self) -> Peers | None:
        """The series of the history from which new ones are forecast, if it has any."""
        return Peers.of(self.history, self.maker, self.least_history)

    @property
    def insists_on_known_ahead(self) -> bool:
        """Whether to refuse steps that lack such a column. A model of version 2 only warns."""
        return self.maker.format_version > 2

    def describe(self) -> dict[str, Any]:
        """Return the part of a model's document that training has settled."""
        maker = self.maker
        reads_ahead = bool(maker.others.known_ahead) and self.insists_on_known_ahead
        forecast = {
            "time": maker.time,
            "series": list(self.series_names),
            "horizon": self.horizon,
            "n_series": len(self.history.panel.keys),
            **maker.others.describe(),
            "gaps": self.gaps,
            "holidays": maker.holidays and maker.holidays.place,
            "needs_table": not self.history.panel.keys or (reads_ahead and not self.future),
        }
        # Under any loss, the parts of an answer add up in the target's units.
        described = {"link": "identity", "has_intervals": True, "forecast": forecast}
        return self.model.describe() | described

    def without_rows(self) -> Self:
        """Return a model that holds no history, and no more of its table than a forecast takes."""
        return replace(
            self,
            model=without_rows(self.model),
            maker=replace(self.maker, schema=without_extremes(self.schema)),
            history=History.empty(self.maker.step, len(self.maker.is_fixed)),
            naive_errors=None,
            future=None,
        )
