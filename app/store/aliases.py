"""Aliases: names that stand for a model, and can be moved to another in one step."""

from dataclasses import dataclass
from typing import Any, NoReturn

from sqlalchemy import Connection, delete, insert, select

from app.store.database import Database, timestamp
from app.store.errors import ConflictError, InvalidNameError, NotFoundError
from app.store.records import MODEL_ID, NAME, Record, find
from app.store.tables import aliases

HISTORY_KEPT = 100


@dataclass(frozen=True)
class Move:
    """One entry of an alias's history: the model that it was pointed at, and when."""

    model_id: str
    set_at: str


@dataclass(frozen=True)
class Alias:
    """An alias, the model that it points at, and its moves."""

    alias: str
    model_id: str
    history: list[Move]  # newest first, so it opens with the present model


class Aliases:
    """The operations on the table of aliases."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Alias]:
        """Return every alias, ordered by name."""
        with self._database.reading() as connection:
            rows = connection.execute(select(aliases).order_by(aliases.c.alias))
            return [_from_row(*row) for row in rows]

    def get(self, name: str) -> Alias:
        """Return the alias of this name, or raise NotFoundError."""
        with self._database.reading() as connection:
            return _find(connection, name) or _not_found(name)

    def put(self, name: str, model_id: str, *, force: bool) -> Alias:
        """Create an alias or move it to a ready model, and return it.

        Without `force`, a move that would break the alias's callers is refused.
        """
        _check_name(name)
        with self._database.writing(changes_names=True) as connection:
            record, old = find(connection, model_id), _find(connection, name)
            record.require_ready()
            if old and old.model_id == record.id:
                return old
            if old and not force:
                _check_compatible(name, find(connection, old.model_id), record)
            return _move(connection, name, record.id, old.history if old else [])

    def previous_model_id(self, name: str, live_id: str | None) -> str:
        """Return the id of the model that `roll_back` would return to, or raise as that does."""
        with self._database.reading() as connection:
            alias = _find(connection, name) or _not_found(name)
            return _previous_model(connection, alias, live_id).id

    def roll_back(self, name: str, live_id: str | None, *, force: bool) -> Alias:
        """Undo an alias's last move, and return the alias.

        If `live_id` is given, the alias must point at that model. A move that broke no caller can
        always be undone, even if the earlier model needs more columns.
        """
        with self._database.writing(changes_names=True) as connection:
            alias = _find(connection, name) or _not_found(name)
            previous = _previous_model(connection, alias, live_id)
            live = find(connection, alias.model_id)
            if not force and _breaking_changes(previous.description, live.description):
                _check_compatible(name, live, previous)
            return _move(connection, name, previous.id, alias.history)

    def delete(self, name: str) -> None:
        """Delete the alias of this name, or raise NotFoundError."""
        with self._database.writing(changes_names=True) as connection:
            if _find(connection, name) is None:
                _not_found(name)
            connection.execute(delete(aliases).where(aliases.c.alias == name))


def _from_row(alias: str, model_id: str, history: list[dict[str, str]]) -> Alias:
    return Alias(alias, model_id, [Move(**move) for move in history])


def _find(connection: Connection, name: str) -> Alias | None:
    if not NAME.fullmatch(name):
        return None
    row = connection.execute(select(aliases).where(aliases.c.alias == name)).first()
    return None if row is None else _from_row(*row)


def _not_found(name: str) -> NoReturn:
    detail = f'There is no alias "{name[:100]}". GET /aliases lists them.'
    raise NotFoundError("alias_not_found", detail)


def _check_name(name: str) -> None:
    if not NAME.fullmatch(name) or MODEL_ID.fullmatch(name) or name == "import":
        raise InvalidNameError(
            "invalid_alias",
            "An alias has up to 64 letters, digits, dots, dashes and underscores, and opens with "
            'a letter or a digit. It may not look like a model\'s id, or be "import".',
        )


def _move(connection: Connection, name: str, model_id: str, history: list[Move]) -> Alias:
    moves = [Move(model_id, timestamp()), *history]
    alias = Alias(name, model_id, moves[:HISTORY_KEPT])
    connection.execute(delete(aliases).where(aliases.c.alias == name))
    connection.execute(insert(aliases).values(vars(alias)))
    return alias


def _previous_model(connection: Connection, alias: Alias, live_id: str | None) -> Record:
    """Return the model that an alias pointed at before its last move."""
    if live_id not in (None, alias.model_id):
        raise ConflictError(
            "alias_moved",
            f'The alias "{alias.alias}" points at model {alias.model_id}, which is not the one in '
            "from, so it was left as it is. It may have been rolled back already.",
        )
    if len(alias.history) < 2:
        raise ConflictError(
            "no_earlier_model",
            f'The alias "{alias.alias}" has pointed at one model only. Move it with PUT.',
        )
    previous_id = alias.history[1].model_id
    try:
        return find(connection, previous_id)
    except NotFoundError:
        raise ConflictError(
            "no_earlier_model",
            f'Before its last move, the alias "{alias.alias}" pointed at model {previous_id}, '
            "which has been deleted. Move it with PUT.",
        ) from None


def _check_compatible(name: str, old: Record, new: Record) -> None:
    """Refuse a move that would break the callers of the old model."""
    if changes := _breaking_changes(old.description, new.description):
        raise ConflictError(
            "incompatible_model",
            f'The model does not fit the callers of "{name}": {"; ".join(changes[:10])}. '
            "Add force=true to move the alias anyway.",
        )


def _breaking_changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return, in words, what about a new model would break the callers of an old one."""
    had, needs = _needed_columns(old), _needed_columns(new)
    changes = []
    for column, kind in needs.items():
        if column not in had:
            changes.append(f'it needs the column "{column}"')
        elif had[column] != kind:
            changes.append(f'it reads "{column}" as {kind}, not as {had[column]}')
    # Callers that send a matrix give the columns by position.
    if not changes and [column for column in had if column in needs] != list(needs):
        changes.append(f"its columns are {list(needs)}, not {list(had)}"[:500])
    for key in ("task", "target", "event", "classes", "quantiles", "targets"):
        if repr(old.get(key)) != repr(new.get(key)):  # to Python, but not to callers, 1 equals true
            changes.append(f"it has the {key} {new.get(key)}, not {old.get(key)}"[:500])
    return changes


def _needed_columns(description: dict[str, Any]) -> dict[str, str]:
    if forecast := description.get("forecast"):
        ahead = dict.fromkeys(sorted(forecast["known_ahead"]), "known ahead")
        return {forecast["time"]: "time", **dict.fromkeys(forecast["series"], "series"), **ahead}
    # A table may lack a text column, so no caller depends on one.
    columns = {
        each["name"]: each["type"] for each in description["features"] if each["type"] != "text"
    }
    return columns | ({description["offset"]: "number"} if description["offset"] else {})
