"""The predictions that were made with `row_id`, and the outcomes that are joined to them.

An id may be predicted many times. A prediction *waits* until an outcome joins it, and the two are
then a *pair*. Every write is a short transaction, so that no other writer waits long.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Text,
    cast,
    delete,
    func,
    literal,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from app.settings import Settings
from app.store.bulk import elements, fetch_all
from app.store.database import Database
from app.store.tables import kept_predictions as kept
from app.store.tables import models
from gbdt_core.compute.arrays import Floats, Ints

BATCH_ROWS = 5_000  # in one transaction
_PAUSE_SECONDS = 0.03  # between batches of deletes, since SQLite keeps no queue of waiting writers
_DAY = 86_400
_WAITS = kept.c.outcome.is_(None)
_IS_PAIR = kept.c.outcome.is_not(None)


class Scores(NamedTuple):
    """The raw scores [row, output] that a model gave to the rows with these ids."""

    model_id: str
    row_ids: pl.Series
    raw: Floats
    intervals: Floats | None = None  # [row, (the coverage asked for, low, high)]


class Outcome(NamedTuple):
    """The truth about a row that a model has scored, as its fields of `Targets`."""

    model_id: str
    row_id: str
    fields: dict[str, Any]


class Match(NamedTuple):
    """A kept prediction that an outcome goes to. A later one has a higher `position`."""

    position: int
    model_id: str
    has_outcome: bool


class Pairs(NamedTuple):
    """Raw scores [row, output], and their outcomes as the fields of `Targets`."""

    raw: Floats
    outcomes: dict[str, Floats]
    days: NDArray[np.datetime64]  # [row], on which the prediction was made
    intervals: Floats  # as in `Scores`, and NaN where none was asked for

    def take(self, rows: Ints) -> "Pairs":
        """Return the pairs at these positions."""
        outcomes = {name: values[rows] for name, values in self.outcomes.items()}
        return Pairs(self.raw[rows], outcomes, self.days[rows], self.intervals[rows])

    @staticmethod
    def concatenate(parts: Sequence["Pairs"]) -> "Pairs":
        """Return the pairs of several models, whose outcomes have the same fields, as one set."""
        names = parts[0].outcomes
        return Pairs(
            np.concatenate([part.raw for part in parts]),
            {name: np.concatenate([part.outcomes[name] for part in parts]) for name in names},
            np.concatenate([part.days for part in parts]),
            np.concatenate([part.intervals for part in parts]),
        )


class Predictions:
    """The operations on kept predictions. A write for a deleted model does nothing."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def keep(self, batches: Sequence[Scores]) -> None:
        """Store predictions in one transaction. The same score for an id that waits is skipped."""
        rows = [row for scores in batches for row in _as_rows(scores)]
        with self._database.writing() as connection:
            # A join with the models could reorder the rows, whose order says which is the earliest.
            existing = _existing(connection, [scores.model_id for scores in batches])
            row = elements(connection, [row for row in rows if row[0] in existing])
            values = {
                "model_id": row[0].as_string(),
                "row_key": row[1].as_string(),
                "raw": row[2].as_string(),
                "waiting_digest": cast(row[3].as_string(), BigInteger),
                "served_interval": row[4].as_string(),
                "served_at": literal(time.time(), Double),
            }
            new = select(*values.values()).where(true())  # SQLite needs a WHERE before ON CONFLICT
            insert = sqlite.insert if self._database.is_sqlite else postgresql.insert
            connection.execute(insert(kept).from_select(list(values), new).on_conflict_do_nothing())

    def match(self, model_ids: Sequence[str], row_ids: Sequence[str]) -> list[Match | None]:
        """Return where an outcome for each id would go among these models, or None if nowhere."""
        with self._database.reading() as connection:
            return _match(connection, model_ids, row_ids)

    def join(self, outcomes: Sequence[Outcome]) -> list[Match]:
        """Join outcomes to predictions in one transaction, and return those predictions."""
        row_ids: dict[str, list[str]] = defaultdict(list)
        texts: dict[str, list[str]] = defaultdict(list)
        for outcome in outcomes:
            row_ids[outcome.model_id].append(outcome.row_id)
            texts[outcome.model_id].append(orjson.dumps(outcome.fields).decode())
        joined = []
        by_position = {}  # of two outcomes for one prediction, the last one counts
        with self._database.writing() as connection:
            for model_id in row_ids:
                matches = _match(connection, [model_id], row_ids[model_id])
                for match, text in zip(matches, texts[model_id], strict=True):
                    if match is not None:
                        joined.append(match)
                        by_position[match.position] = text
            row = elements(connection, list(by_position.items()))
            change = update(kept).where(kept.c.position == cast(row[0].as_string(), BigInteger))
            connection.execute(change.values(outcome=row[1].as_string(), waiting_digest=None))
        return joined

    def pairs(self, model_id: str, since: date, until: date, most: int) -> Pairs | None:
        """Return the latest pairs that were predicted between these days, or None if none was."""
        start = float(_DAY * (since - date(1970, 1, 1)).days)
        end = float(_DAY * (until - date(1970, 1, 1)).days + _DAY)
        latest = (
            select(kept.c.raw, kept.c.outcome, kept.c.served_at, kept.c.served_interval)
            .where(kept.c.model_id == model_id, _IS_PAIR)
            .where(kept.c.served_at >= start, kept.c.served_at < end)
            .order_by(kept.c.served_at.desc())
            .limit(most)
            .subquery()
        )
        line = '{"raw":' + latest.c.raw + ',"outcome":' + latest.c.outcome
        line += ',"served_at":' + cast(latest.c.served_at, Text)
        line += ',"interval":' + func.coalesce(latest.c.served_interval, "[null,null,null]") + "}"
        with self._database.reading() as connection:
            lines = connection.scalar(select(func.aggregate_strings(line, "\n")))
        return _read_pairs(lines) if lines else None

    def delete_old(self) -> None:
        """Delete what is past its retention, and each model's oldest beyond the cap.

        Pairs are capped apart from waiting predictions, so that new predictions never displace one.
        """
        is_expired = kept.c.served_at < time.time() - _DAY * self._settings.kept_prediction_days
        for state in (_WAITS, _IS_PAIR):
            query = select(kept.c.model_id, func.count()).where(state).group_by(kept.c.model_id)
            with self._database.reading() as connection:
                counts = connection.execute(query).all()
            for model_id, count in counts:
                chosen = (kept.c.model_id == model_id) & state
                self._delete_oldest(chosen & is_expired, count)
                self._delete_beyond_cap(chosen, count)

    def delete_of(self, model_id: str, most: int) -> bool:
        """Delete up to `most` of a model's predictions, and return whether none is left."""
        for state in (_WAITS, _IS_PAIR):
            most -= self._delete_oldest((kept.c.model_id == model_id) & state, most)
        return most > 0

    def _delete_beyond_cap(self, chosen: ColumnElement[bool], count: int) -> None:
        """Delete all but the newest. Processes that do so at the same time pick the same rows."""
        cap = self._settings.max_kept_predictions
        if count <= cap:
            return
        age = kept.c.served_at, kept.c.position
        newest_first = select(*age).where(chosen).order_by(*(each.desc() for each in age))
        with self._database.reading() as connection:
            last = connection.execute(newest_first.offset(cap).limit(1)).first()
        if last is not None:
            is_older = (kept.c.served_at < last.served_at) | (kept.c.position <= last.position)
            self._delete_oldest(chosen & (kept.c.served_at <= last.served_at) & is_older, count)

    def _delete_oldest(self, chosen: ColumnElement[bool], most: int) -> int:
        """Delete up to `most` of the chosen predictions, batch by batch. Return how many went."""
        oldest_first = select(kept.c.position).where(chosen).order_by(kept.c.served_at)
        n_deleted = 0
        while n_deleted < most:
            with self._database.reading() as connection:  # an idle service should write nothing
                if connection.scalar(oldest_first.limit(1)) is None:
                    break
            if n_deleted:
                time.sleep(_PAUSE_SECONDS)
            batch = oldest_first.limit(min(BATCH_ROWS, most - n_deleted))
            with self._database.writing() as connection:
                result = connection.execute(delete(kept).where(kept.c.position.in_(batch)))
            n_deleted += result.rowcount
        return n_deleted


def _existing(connection: Connection, model_ids: Sequence[str]) -> set[str]:
    """Return those of these models that have not been deleted."""
    return set(connection.scalars(select(models.c.id).where(models.c.id.in_(set(model_ids)))))


def _row_key(model_id: str, row_id: str) -> str:
    return f"{model_id} {row_id}"


def _as_rows(scores: Scores) -> Iterator[tuple[str, str, str, int, str | None]]:
    """Yield each prediction's model, key, raw scores as JSON, their digest, and its interval."""
    intervals: list[str | None] = [None] * len(scores.raw)
    if scores.intervals is not None:
        intervals = [orjson.dumps(each).decode() for each in scores.intervals.tolist()]
    row_ids = scores.row_ids.to_list()
    for row_id, raw, interval in zip(row_ids, scores.raw.tolist(), intervals, strict=True):
        text = orjson.dumps(raw)
        digest = int.from_bytes(hashlib.blake2b(text, digest_size=7).digest())
        yield scores.model_id, _row_key(scores.model_id, row_id), text.decode(), digest, interval


def _match(
    connection: Connection, model_ids: Sequence[str], row_ids: Sequence[str]
) -> list[Match | None]:
    """Give each id in turn its earliest prediction that waits, or else its latest pair."""
    waiting: dict[str, list[Match]] = defaultdict(list)  # the earliest last
    latest_pair: dict[str, Match] = {}
    newest_first = sorted(_look_up(connection, model_ids, row_ids), reverse=True)
    for position, key, has_outcome in newest_first:
        model_id, _, row_id = key.partition(" ")
        if has_outcome:
            latest_pair.setdefault(row_id, Match(position, model_id, has_outcome=True))
        else:
            waiting[row_id].append(Match(position, model_id, has_outcome=False))
    matches: list[Match | None] = []
    for row_id in row_ids:
        if waiting.get(row_id):
            match = waiting[row_id].pop()
            latest_pair[row_id] = Match(match.position, match.model_id, has_outcome=True)
            matches.append(match)
        else:
            matches.append(latest_pair.get(row_id))
    return matches


def _look_up(
    connection: Connection, model_ids: Sequence[str], row_ids: Sequence[str]
) -> Iterator[list[Any]]:
    """Yield the position and the key of each prediction of these ids, and whether it is a pair."""
    distinct = list(dict.fromkeys(row_ids))
    for model_id in _existing(connection, model_ids):
        for start in range(0, len(distinct), BATCH_ROWS):
            keys = [[_row_key(model_id, each)] for each in distinct[start : start + BATCH_ROWS]]
            wanted = select(elements(connection, keys)[0].as_string())
            query = select(kept.c.position, kept.c.row_key, _IS_PAIR.label("has_outcome"))
            yield from fetch_all(connection, query.where(kept.c.row_key.in_(wanted)))


def _read_pairs(lines: str) -> Pairs:
    """Parse JSON Lines of pairs, which all have the shape of the first. A null becomes NaN."""
    first = orjson.loads(lines.partition("\n")[0])
    fields = {name: _dtype(value) for name, value in first["outcome"].items()}
    schema = {
        "raw": _dtype(first["raw"]),
        "outcome": pl.Struct(fields),
        "served_at": pl.Float64(),
        "interval": pl.List(pl.Float64),
    }
    frame = pl.read_ndjson(lines.encode(), schema=schema)
    outcomes = {name: _as_array(frame["outcome"].struct[name]) for name in fields}
    days = (frame["served_at"].to_numpy() // _DAY).astype(np.int64).astype("datetime64[D]")
    return Pairs(_as_array(frame["raw"]), outcomes, days, _as_array(frame["interval"]))


def _dtype(value: object) -> pl.DataType:
    return pl.List(pl.Float64) if isinstance(value, list) else pl.Float64()


def _as_array(series: pl.Series) -> Floats:
    if series.dtype == pl.List:
        return np.array(series.explode().to_numpy()).reshape(len(series), -1)
    return np.array(series.to_numpy())
