"""A request's options, gathered from its query, its form and its JSON, and validated as one set."""

import codecs
import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import parse_qsl

import jiter
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from gbdt_core.data import Schema, TableOptions
from gbdt_core.data.options import NotationOptions
from gbdt_core.data.table.cells import shown
from gbdt_core.data.table.names import fold
from gbdt_core.errors import GBDTError
from gbdt_core.limits import Limits
from gbdt_core.training import TrainOptions

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "pipe": "|"}
_DELIMITERS["space"] = " "
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined"}
OptionsT = TypeVar("OptionsT", bound=BaseModel)
Pairs = Iterable[tuple[str, str]]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
SourcePath = Annotated[str, StringConstraints(min_length=1, max_length=1024)]
# For each of our options, the names that other tools give it.
_OTHER_WORDS = {
    "data": "instances inputs records rows dataframe_records dataframe_split dataset table",
    "X": "x features",
    "y": "Y labels",
    "target": "label label_column target_column response",
    "validation": "eval_set valid valid_sets validation_data",
    "weight": "sample_weight weights weight_column",
    "offset": "base_margin init_score",
    "ignore": "drop exclude ignore_column ignored_features",
    "types": "dtype dtypes cat_features categorical_feature categorical_features",
    "params": "parameters hyperparameters",
    "n_estimators": "num_iterations num_boost_round num_round nrounds iterations n_trees max_iter",
    "learning_rate": "eta lr shrinkage shrinkage_rate",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "min_samples_leaf": "min_data_in_leaf min_child_samples",
    "l1_regularization": "lambda_l1 reg_alpha l1",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "gamma min_gain_to_split min_split_loss",
    "interactions": "interaction_constraints interaction_cst",
    "metric": "eval_metric",
    "continue_from": "init_model xgb_model warm_start",
    "group": "qid query",
    "l2_regularization": "lambda lambda_l2 reg_lambda l2_leaf_reg l2",
    "subsample": "bagging_fraction",
    "colsample": "feature_fraction colsample_bytree colsample_bynode max_features rsm",
    "max_bins": "max_bin border_count",
    "random_state": "seed random_seed",
    "monotone": "monotone_constraints monotonic_cst",
    "class_weight": "scale_pos_weight is_unbalance",
    "quantiles": "alpha",
    "folds": "cv nfold n_splits",
    "loss": "objective loss_function",
    "n_rounds": "num_iteration ntree_limit iteration_range",
    "contributions": "pred_contrib pred_contribs",
    "delimiter": "sep separator",
    "skip_rows": "skiprows",
    "header": "has_header",
    "missing_values": "na_values null_values missing",
    "timezone": "tz time_zone",
    "level_order": "levels categories",
    "sheet": "sheet_name",
    "date_order": "dayfirst date_format",
}
_OUR_WORD = {word: ours for ours, words in _OTHER_WORDS.items() for word in words.split()}


class FileOptions(NotationOptions):
    """How a file was saved. Every route that takes a table takes these."""

    encoding: str | None = Field(default=None, description="Of a text file that is not UTF-8.")
    delimiter: str | None = Field(
        default=None, description="One character, `tab`, or `space` for runs of blanks."
    )
    header: bool | None = Field(default=None, description="Whether the first line holds names.")
    feature_names: list[str] | None = Field(
        default=None, description="The names of all columns, for a table that has none of its own."
    )
    skip_rows: int | None = Field(
        default=None, ge=0, le=1_000_000, description="The number of lines above the header."
    )
    sheet: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A workbook's sheet: its name, or its position from 1.",
    )
    _trained: Schema | None = PrivateAttr(None)

    @property
    def trained(self) -> Schema | None:
        """The schema of the model that the file is for, which knows how its training file was."""
        return self._trained

    @property
    def expects_no_header(self) -> bool:
        """Whether the request says that there is no header, or else the model's training did."""
        if self.header is None and self.trained is not None:
            return self.trained.layout == "headerless"
        return self.header is False

    def for_model(self, schema: Schema | None) -> Self:
        """Return the options of a file that the model with this schema is to read."""
        options = self.model_copy()
        options._trained = schema
        return options

    def is_trained_header(self, cells: Sequence[str]) -> bool:
        """Say whether a line's cells name all the columns that the model needs, if there is one."""
        needed = [c.name for c in self.trained.columns if c.type != "text"] if self.trained else []
        return bool(needed) and set(map(fold, needed)) <= set(map(fold, cells))

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            if name is None or (
                codecs.lookup(name).name not in _NOT_FOR_FILES and "a".encode(name)
            ):
                return name
        except (LookupError, ValueError):
            pass
        raise ValueError('give an encoding such as "cp1252", "utf-16" or "gb18030"')

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, text: str | None) -> str | None:
        mark = None if text is None else _DELIMITERS.get(text, text)
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError('give one ASCII character, "tab" or "space"')
        return mark


class JobOptions(TrainOptions):
    """The options of a training, and where it runs."""

    engine: Literal["local", "dask"] | None = Field(
        None, description="Where to train. If left out: `dask` with a source, else `local`."
    )
    source: SourcePath | None = Field(
        None, description="Parquet files under the operator's root, in place of an upload."
    )
    validation_source: SourcePath | None = Field(
        None, description="The same for the validation table."
    )


class NameAndTags(BaseModel):
    """The name and the tags that a request may give a new model."""

    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="For people; several models may share it.")
    tags: list[Name] = Field([], max_length=32, description="To find the model by.")


class TrainRequest(NameAndTags, JobOptions):
    """All options of `POST /models`."""

    wait: bool = Field(True, description="If false, answer 202 at once, and train meanwhile.")


class RetrainRequest(TrainRequest):
    """All options of `POST /models/{id}/retrain`."""

    search: bool = Field(True, description="If false, also repeat what that model has `chosen`.")


@dataclass(frozen=True)
class TextOptions:
    """The options that a request gives as text: in its query, its form and its Content-Type."""

    query: bytes
    form: Sequence[tuple[str, str]] = ()
    charset: str | None = None

    def unvalidated(self) -> dict[str, str]:
        """Return the text of each option in the query and the form."""
        return dict([*_pairs(self.query), *self.form])

    def encoding(self) -> str | None:
        """Return the body's encoding. It is needed to read the JSON, so it cannot stand there."""
        if not (self.form or self.charset or b"encoding" in self.query):
            return None
        given = self.unvalidated().get("encoding", self.charset)
        return validated(FileOptions, {"encoding": given}).encoding


@dataclass(frozen=True)
class Option:
    """One option of a route: its validator, its JSON Schema, and whether it is in `params`."""

    adapter: TypeAdapter[Any]
    schema: dict[str, Any]
    kinds: frozenset[str]  # the JSON types that it takes
    in_params: bool

    @property
    def is_list(self) -> bool:
        """Whether it is always a list, so that a lone value is a list of one."""
        return "array" in self.kinds and "string" not in self.kinds

    @property
    def maps_to_lists(self) -> bool:
        """Whether it is a map whose every value is a list."""
        values = (one.get("additionalProperties") for one in self.schema.get("anyOf", ()))
        return any(isinstance(each, dict) and each.get("type") == "array" for each in values)


@cache
def known_options(model: type[BaseModel]) -> dict[str, Option]:
    """Return every option of a route by name, given the pydantic model of its own options."""
    fields = [(item, False) for item in (FileOptions.model_fields | model.model_fields).items()]
    if "params" in model.model_fields:
        params: Any = model.model_fields["params"].annotation
        fields += [(item, True) for item in params.model_fields.items()]
    options = {}
    for (name, field), in_params in fields:
        if name != "params":
            adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
            schema = adapter.json_schema()
            if field.description:
                schema["description"] = field.description
            kinds = frozenset(one.get("type") for one in schema.get("anyOf", [schema]))
            options[name] = Option(adapter, schema, kinds, in_params)
    return options


def parse_options(
    model: type[OptionsT], text: TextOptions, document: Mapping[str, Any], limits: Limits
) -> tuple[OptionsT, FileOptions]:
    """Return a request's options as an instance of `model`, and those that describe its file.

    `document` holds the keys of a JSON body other than its table.
    """
    if document or text.form or text.charset:
        return _merged(model, text, document, limits.max_columns)
    return _of_query(model, text.query)


@lru_cache(maxsize=256)
def _of_query(model: type[OptionsT], query: bytes) -> tuple[OptionsT, FileOptions]:
    """Validate a query once: callers repeat theirs, and that takes longer than scoring a row."""
    return _merged(model, TextOptions(query), {}, len(query))


def _merged(
    model: type[OptionsT], text: TextOptions, document: Mapping[str, Any], max_entries: int
) -> tuple[OptionsT, FileOptions]:
    known = known_options(model)
    given = dict[str, Any]()
    sources = _from_text(model, _pairs(text.query)), _from_text(model, text.form), document.items()
    for name, value in (pair for source in sources for pair in _flattened(model, source)):
        if known[name].is_list and isinstance(value, str | int | float):
            value = [value]
        if isinstance(value, list | dict) and len(value) > max_entries:  # too slow to validate
            message = (
                f"{name} has {len(value):,} entries, but a table has at most {max_entries:,} "
                "columns (GBDT_MAX_COLUMNS). List fewer."
            )
            raise GBDTError("invalid_option", message)
        if name in given and not _are_same(known[name], given[name], value):
            message = (
                f"{name} is given twice, as {shown(given[name])} and as {shown(value)}. "
                "Give it once."
            )
            raise GBDTError("conflicting_option", message)
        given[name] = value
    own = {name: value for name, value in given.items() if name in model.model_fields}
    if params := {name: value for name, value in given.items() if known[name].in_params}:
        own["params"] = params
    saved = {name: value for name, value in given.items() if name in FileOptions.model_fields}
    saved["encoding"] = text.encoding()
    return validated(model, own), validated(FileOptions, saved)


def _pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)


def validated(model: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            place = ".".join(str(part)[:100] for part in fault["loc"]) or "The request"
            problem = fault["msg"].removeprefix("Value error, ")
            faults.append(
                f"{place} is {shown(fault['input'])}: {problem}." if fault["loc"] else f"{problem}."
            )
        raise GBDTError("invalid_option", " ".join(faults)) from None


def _flattened(model: type[BaseModel], pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    flat: list[tuple[str, Any]] = []
    for name, value in pairs:
        if name == "params" and name in model.model_fields:
            if not isinstance(value, dict | None):
                message = 'params must be an object, such as {"n_estimators": 100}.'
                raise GBDTError("invalid_option", message)
            flat += (value or {}).items()
        else:
            flat.append((name, value))
    for name, _ in flat:
        if name not in known_options(model):
            raise unknown_option(name, known_options(model))
    return [(name, value) for name, value in flat if value is not None]


def _from_text(model: type[BaseModel], pairs: Pairs) -> list[tuple[str, Any]]:
    """Convert options to what JSON would hold. A list or a map repeats its key, or is JSON text."""
    known = known_options(model)
    found = list[tuple[str, Any]]()
    lists: dict[str, list[Any]] = {}
    maps: dict[str, dict[str, Any]] = {}
    for key, text in pairs:
        name, dot, entry = key.removeprefix("params.").partition(".")
        kinds = known[name].kinds if name in known else frozenset()
        if dot and "object" not in kinds:
            raise unknown_option(key, known)
        whole = _as_json(text) if name == "params" or kinds & {"array", "object"} else None
        if isinstance(whole, list | dict):
            found.append((name, whole))
        elif name in known and known[name].is_list:
            lists.setdefault(name, []).extend(
                text.split(",") if name in ("quantiles", "times") else [text]
            )
        elif "object" in kinds and (dot or ":" in text):
            entry, text = (entry, text) if dot else text.rsplit(":", 1)
            if known[name].maps_to_lists:
                maps.setdefault(name, {}).setdefault(entry, []).append(text)
                continue
            value = _as_json(text.strip().removeprefix("+"))
            if maps.setdefault(name, {}).setdefault(entry, value) != value:
                message = f"{name} gives {shown(entry)} two different values. Give it once."
                raise GBDTError("conflicting_option", message)
        elif "object" in kinds and "string" not in kinds:
            message = f"{name} is {shown(text)}. Write {name}=COLUMN:VALUE, once for each column."
            raise GBDTError("invalid_option", message)
        else:
            found.append((name, text))
    return [*found, *lists.items(), *maps.items()]


def level_orders(entries: Sequence[str]) -> dict[str, list[str]]:
    """Return the levels by column, given each text that a query has for `level_order`."""
    found = _from_text(TableOptions, (("level_order", entry) for entry in entries))
    options = (validated(TableOptions, {name: value}) for name, value in found)
    return {name: levels for each in options for name, levels in (each.level_order or {}).items()}


def _as_json(text: str) -> Any:
    try:
        return jiter.from_json(text.encode())
    except ValueError:
        return text


def _are_same(option: Option, a: Any, b: Any) -> bool:
    with suppress(ValidationError):
        a, b = option.adapter.validate_python(a), option.adapter.validate_python(b)
    return bool(a == b) or str(a) == str(b)


def unknown_option(name: str, options: Collection[str]) -> GBDTError:
    """Return the error for an option that is not among a route's `options`, with a suggestion."""
    known = [*options, "data", "X", "y"]
    known += ["params", "validation"] if "n_estimators" in options else []
    close = difflib.get_close_matches(name[:100].lower(), known, 1)
    ours = _OUR_WORD[name] if _OUR_WORD.get(name) in known else close[0] if close else None
    if name in known:
        hint = "It goes at the top of the JSON body; in a form, the table is the field file. "
    else:
        hint = f"Did you mean {shown(ours)}? " if ours else ""
    target = ', "target": "price"' if "target" in known else ""
    example = '{"data": [{"x": 1, "price": 5.5}, {"x": 2, "price": 7.0}]' + target + "}"
    return GBDTError(
        "unknown_option",
        f"{shown(name)} is not an option here. {hint}A working JSON body is {example}. "
        f"The options are: {', '.join(options)}.",
    )
