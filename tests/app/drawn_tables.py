"""Draw a table, its reading options and its task from a seed, and train a small model on it.

Each kind of column turns a whole number into a cell, as a file writes it and as a database holds
it. To test a new way of reading against every export, add a kind or an option here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gbdt_core.backends.local import LocalBackend
from gbdt_core.data import as_table
from gbdt_core.model import Model
from gbdt_core.training import TrainOptions, train

N_ROWS, N_LATER_ROWS = 240, 24
N_VALUES, N_LATER_VALUES = 40, 48  # so later rows have values that training has not seen
PLACES = ["Oslo", "São Paulo", "Köln", "Сочи", "東京", "O'Hare", "Aa", "AA"]


@dataclass(frozen=True)
class Style:
    """How a file is written."""

    decimal: str
    date_order: str
    zone: str | None

    def number(self, value):
        text = f"{value:,.2f}"
        return text if self.decimal == "." else text.translate(str.maketrans(",.", ".,"))

    def day(self, day):
        return day.strftime("%d/%m/%Y" if self.date_order == "dmy" else "%m/%d/%Y")


@dataclass(frozen=True)
class Kind:
    """A kind of column. `stored` and `written` make a cell of a whole number and of its value."""

    type: str
    sql_type: str
    stored: Callable
    written: Callable = lambda value, style: str(value)
    gaps: dict = field(default_factory=dict)  # the stored cell by the written one, besides blanks
    refused_by: tuple = ()  # the formats that may refuse a model with such a column
    has_notation: bool = False  # whether SQL may fail on the text that a file has


def quarter(k):
    return date(2010 + k // 4, 1 + k % 4 * 3, 1)


def birthday(k):
    return date(1950 + k, 1 + k % 12, 15)


def moment(k):
    """Training's times cross a change of the clocks, and later ones cross the next."""
    return datetime(2023, 1, 5) + timedelta(days=7 * k + k % 5, hours=5 * k)


def day(k):
    return moment(k).date()


def at_offset(k):
    return moment(k).replace(tzinfo=timezone(timedelta(hours=5, minutes=30)))


def place(k):
    name = PLACES[k % len(PLACES)] if k < N_VALUES - 2 else f"new {k}"
    spellings = [name, name.upper(), f" {name.lower()}", f"{name}.", name, name]
    return spellings[k // len(PLACES)]


def percent(value, style):
    return f"{style.number(100 * value)}%"


def review(k):
    verdict = ["excellent and sturdy", "broken and late", "plain but cheap"][k % 3]
    return f"The parcel number {k} that came was {verdict}"


def notated(type, sql_type, stored, written):
    """Return a kind that a file writes in a notation of its own."""
    return Kind(type, sql_type, stored, written, has_notation=True)


KINDS = {
    "number": notated("number", "FLOAT8", lambda k: 90.25 * k - 5, lambda x, s: s.number(x)),
    "words": Kind("number", "INTEGER", lambda k: 3 * k, gaps={"unknown": None}),
    "nines": Kind("number", "FLOAT8", lambda k: k, gaps={"-999": -999}),
    "listed": Kind("number", "FLOAT8", lambda k: k - 20, gaps={"-7": -7, "void": None}),
    "price": notated("number", "FLOAT8", lambda k: 12.5 * k, lambda x, s: f"{s.number(x)} €"),
    "share": notated("number", "FLOAT8", lambda k: k / 50, percent),
    "length": notated("number", "FLOAT8", lambda k: k / 4, lambda x, s: f"{s.number(x)} km"),
    "wait": notated("number", "FLOAT8", lambda k: 90.0 * k, lambda x, _: timedelta(seconds=x)),
    "place": Kind("category", "TEXT", place, gaps={"void": "void"}),
    "truth": Kind("category", "BOOLEAN", lambda k: k % 2 == 0),
    "answer": Kind("category", "TEXT", lambda k: ["Yes", "no", "Y", "NO"][k % 4]),
    "code": Kind("category", "INTEGER", lambda k: k // 5, lambda x, _: f"{x}.0", {"-7": -7}),
    "slot": Kind("category", "TIME", lambda k: time(k // 5 + 6, 30), lambda x, _: f"{x:%H:%M}"),
    "day": notated("datetime", "DATE", day, lambda x, s: s.day(x)),
    "moment": Kind("datetime", "TIMESTAMP", moment, gaps={"void": None}),
    "clock": Kind("datetime", "TIMESTAMP", moment, lambda x, _: f"{x:%Y-%m-%d %I:%M:%S %p}"),
    "zoned": Kind("datetime", "TIMESTAMPTZ", at_offset, lambda x, _: x.isoformat()),
    "quarter": Kind("datetime", "DATE", quarter, lambda x, _: f"{x.year} Q{x.month // 3 + 1}"),
    "born": notated("datetime", "DATE", birthday, lambda x, _: f"{x:%d %b %y}"),
    "month": Kind("datetime", "DATE", quarter, lambda x, _: f"{x:%Y-%m}"),
    "date": Kind("datetime", "DATE", day, lambda x, _: f"{x:%Y%m%d}", refused_by=("onnx",)),
    "review": Kind("text", "TEXT", review, refused_by=("onnx", "sql")),
}
# A refusal hides the other columns of its draw, so only these are added to a draw at random.
EXPORTABLE = [name for name, kind in KINDS.items() if not kind.refused_by]
# LightGBM's format has no dates, texts or placeholders, and most draws have one of those.
FOR_LIGHTGBM = tuple(
    name
    for name, kind in KINDS.items()
    if kind.type in ("number", "category") and name not in ("nines", "listed")
)


def _classes(y):
    return np.array(["low", "mid", "high"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]


# Each task gives its label columns and its options, from a signal [row].
TASKS = [
    lambda y: ({"y": y}, {}),
    lambda y: ({"y": y}, {"params": {"quantiles": [0.2, 0.8]}}),
    lambda y: ({"y": np.exp(y / 3).round()}, {"task": "regression", "params": {"loss": "poisson"}}),
    lambda y: ({"y": np.where(y > np.median(y), "stays", "leaves")}, {"threshold": 0.4}),
    lambda y: ({"y": _classes(y)}, {}),
    lambda y: ({"y": y > 0, "q": np.arange(len(y)) // 8}, {"task": "ranking", "group": "q"}),
    lambda y: ({"y": np.exp(y / 3), "e": y < y.max()}, {"task": "survival", "event": "e"}),
    lambda y: ({"y": y, "z": y**2}, {"target": None, "targets": ["y", "z"]}),
    lambda y: (
        {"y": y > np.median(y), "z": y > y[:9].mean()},
        {"target": None, "targets": ["y", "z"]},
    ),
]


@dataclass(frozen=True)
class Drawn:
    """A model, and later rows by column: as a file writes them, and as a database holds them."""

    model: Model
    style: Style
    written: dict
    stored: dict

    @property
    def sql_types(self):
        return {name: KINDS[name].sql_type for name in self.stored}

    @property
    def onnx_inputs(self):
        """The rows as the manual says to give them to a graph."""
        inputs = dict(self.stored)
        for name, cells in self.stored.items():
            if KINDS[name].type == "category":
                inputs[name] = self.written[name]
            elif KINDS[name].type == "datetime":
                inputs[name] = [cell and self._seconds(cell) for cell in cells]
        return inputs

    @property
    def lightgbm_frame(self):
        """The rows as the manual says to give them to LightGBM."""
        encoded = self.model.encode(as_table(self.written)).values
        frame = {}
        for column, values in zip(self.model.schema.columns, encoded.T, strict=True):
            cells = self.stored[column.name]
            if column.type == "number":
                frame[column.name] = np.array(cells, float)
            elif KINDS[column.name].sql_type in ("BOOLEAN", "INTEGER"):
                frame[column.name] = pd.Categorical(cells)
            else:  # each level in its own spelling
                levels = [None if np.isnan(k) else column.levels[int(k)] for k in values]
                frame[column.name] = pd.Categorical(levels)
        return pd.DataFrame(frame)

    def _seconds(self, cell):
        if not isinstance(cell, datetime):
            return datetime.combine(cell, time(), UTC).timestamp()
        zone = ZoneInfo(self.style.zone or "UTC")
        return cell.replace(tzinfo=cell.tzinfo or zone).timestamp()


def _cells(kind, numbers, style, random):
    """Return a column as written and as stored. An eighth of it is gaps, in every spelling."""
    stored = list(map(kind.stored, numbers.tolist()))
    written = [kind.written(value, style) for value in stored]
    gaps = [*kind.gaps.items(), (None, None)]
    for n, row in enumerate(random.permutation(len(numbers))[: len(numbers) // 8]):
        written[row], stored[row] = gaps[n % len(gaps)]
    return written, stored


@cache
def drawn(seed, kinds=tuple(KINDS)):
    """As many seeds in a row as there are kinds give every task, and put every kind first."""
    random = np.random.default_rng(seed)
    first = kinds[seed % len(kinds)]
    others = random.choice([name for name in EXPORTABLE if name in kinds], 3).tolist()
    names = list(dict.fromkeys([first, *others]))
    zone = [None, "Asia/Tokyo", "America/New_York"][random.integers(3)]
    style = Style(str(random.choice([".", ","])), str(random.choice(["dmy", "mdy"])), zone)
    table, written, stored = {}, {}, {}
    signal = random.normal(0, 0.1, N_ROWS)
    for name in names:
        numbers = random.integers(N_VALUES, size=N_ROWS)
        table[name], _ = _cells(KINDS[name], numbers, style, random)
        _, codes = np.unique(list(map(str, table[name])), return_inverse=True)
        signal += random.normal(size=codes.max() + 1)[codes]
        numbers = random.integers(N_LATER_VALUES, size=N_LATER_ROWS)
        written[name], stored[name] = _cells(KINDS[name], numbers, style, random)
    labels, of_task = TASKS[seed % len(TASKS)](signal)
    options = {"target": "y", "columns": names, "timezone": zone} | of_task
    options["params"] = {"n_estimators": 6, "min_samples_leaf": 3} | of_task.get("params", {})
    options |= _reading_options(names, style, random)
    model = train(LocalBackend(as_table(table | labels), None, 1), TrainOptions(**options))
    return Drawn(model, style, written, stored)


def _reading_options(names, style, random):
    """Return the options that these columns need, and at random those that they do not."""
    options = {"types": {name: KINDS[name].type for name in ("code", "review") if name in names}}
    if {"listed", "code", "moment"} & set(names) or random.random() < 0.5:
        options["missing_values"] = [-7, "void"]
    if random.random() < 0.5:
        options |= {"decimal": style.decimal, "date_order": style.date_order}
    if random.random() < 0.25:
        options["spelling"] = "exact"
    if "born" in names:
        options["latest_year"] = 2040
    if "slot" in names and random.random() < 0.5:
        options["level_order"] = {"slot": [f"{hour:02}:30" for hour in range(6, 14)]}
    return options
