"""Aliases: names that stand for a model, and can be moved to another in one step."""

from dataclasses import dataclass
from typing import Any, NoReturn

from sqlalchemy import Connection, delete, insert, select

from app.store.database import Database, timestamp
from app.store.errors import ConflictError, InvalidNameError, NotFoundError
from app.store.records import MODEL_ID, NAME, find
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

    def previous_model_id(self) -> str:
        """Return the id of the model that the alias pointed at before its last move."""
        if len(self.history) < 2:
            raise ConflictError(
                "no_earlier_model",
                f'The alias "{self.alias}" has pointed at one model only. Move it with PUT.',
            )
        return self.history[1].model_id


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

        Without `force`, a move to a model with other columns or answers is refused.
        """
        _check_name(name)
        with self._database.writing(changes_names=True) as connection:
            record, old = find(connection, model_id), _find(connection, name)
            record.require_ready()
            if old and old.model_id == record.id:
                return old
            if old and not force:
                _check_compatible(
                    name, find(connection, old.model_id).description, record.description
                )
            history = [Move(record.id, timestamp()), *(old.history if old else [])]
            new = Alias(name, record.id, history[:HISTORY_KEPT])
            connection.execute(delete(aliases).where(aliases.c.alias == name))
            connection.execute(insert(aliases).values(vars(new)))
            return new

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


def _check_compatible(name: str, old: dict[str, Any], new: dict[str, Any]) -> None:
    """Refuse a move that would break the callers of the old model."""
    had, needs = _needed_columns(old), _needed_columns(new)
    changes = [
        f'it reads "{column}" as {kind}, not as {had[column]}'
        if column in had
        else f'it needs the column "{column}"'
        for column, kind in needs.items()
        if had.get(column) != kind
    ]
    # Callers that send a matrix give the columns by position.
    if not changes and list(had) != list(needs):
        changes.append(f"its columns are {list(needs)}, not {list(had)}"[:500])
    changes += [
        f"it has the {key} {new.get(key)}, not {old.get(key)}"[:500]
        for key in ("task", "classes", "quantiles", "targets")
        if repr(old.get(key)) != repr(new.get(key))  # to Python, but not to callers, 1 equals true
    ]
    if changes:
        raise ConflictError(
            "incompatible_model",
            f'The model does not fit the callers of "{name}": {"; ".join(changes[:10])}. '
            "Add force=true to move the alias anyway.",
        )


def _needed_columns(description: dict[str, Any]) -> dict[str, str]:
    if forecast := description.get("forecast"):
        return {forecast["time"]: "time", **dict.fromkeys(forecast["series"], "series")}
    # A table may lack a text column, so no caller depends on one.
    columns = {
        each["name"]: each["type"] for each in description["features"] if each["type"] != "text"
    }
    return columns | ({description["offset"]: "number"} if description["offset"] else {})
