"""An inference request of the Open Inference Protocol, with its binary tensor extension."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import jiter
import numpy as np
import polars as pl
from pydantic import BaseModel, Field, SkipValidation, ValidationError

from app.errors import invalid_options
from app.readers.formats import check_cell_lengths
from app.readers.json import parse_document
from gbdt_core.compute.strings import unpack_strings
from gbdt_core.data import Schema, Table, as_table
from gbdt_core.data.table.build import from_columns, from_rows
from gbdt_core.data.table.cells import Cells, as_list, shown
from gbdt_core.data.table.names import checked_names
from gbdt_core.errors import GBDTError, UnreadableError
from gbdt_core.limits import Limits

LENGTH_HEADER = "Inference-Header-Content-Length"
NUMBER_TYPES = {
    "BOOL": "?",
    **{f"UINT{8 * n}": f"<u{n}" for n in (1, 2, 4, 8)},
    **{f"INT{8 * n}": f"<i{n}" for n in (1, 2, 4, 8)},
    **{f"FP{8 * n}": f"<f{n}" for n in (2, 4, 8)},
}
Parameters = dict[str, Any] | None


class Tensor(BaseModel):
    """One input: a matrix [row, column], or a column [row] or [row, 1]."""

    name: str
    shape: Annotated[list[Annotated[int, Field(ge=-1)]], Field(max_length=2)]
    datatype: str
    parameters: Parameters = None
    data: SkipValidation[list[Any] | None] = None


class WantedOutput(BaseModel):
    """An output that the request asks for."""

    name: str
    parameters: Parameters = None


class InferenceRequest(BaseModel):
    """The JSON of a request."""

    id: str | None = None
    parameters: Parameters = None
    inputs: Annotated[list[Tensor], Field(min_length=1, fail_fast=True)]
    outputs: Annotated[list[WantedOutput], Field(max_length=20, fail_fast=True)] | None = None


def read_inference(
    body: bytes, json_length: str | None, schema: Schema, limits: Limits
) -> tuple[InferenceRequest, Table]:
    """Return a request and its table. The JSON has `json_length` bytes, and binary data follows."""
    end = _end_of_json(body, json_length)
    try:
        request = InferenceRequest.model_validate(parse_document(body[:end], None, limits))
    except ValidationError as error:
        raise invalid_options(
            error.errors(), "Send an inference request of the protocol."
        ) from None
    limits.check_shape(0, len(request.inputs))
    binary = _Binary(memoryview(body)[end:])
    columns = [_cells(tensor, binary) for tensor in request.inputs]
    if len(binary.rest):
        raise UnreadableError("invalid_tensor", "The body has binary data that no input claims.")
    table = _table(request.inputs, columns, schema, limits)
    if not table.n_rows:
        raise GBDTError("empty_table", "The inputs have no rows. Send at least one.")
    table.check_size(limits)
    if len(body) > limits.max_cell_length:
        check_cell_lengths(table, limits)
    return request, table


def _end_of_json(body: bytes, json_length: str | None) -> int:
    """Return where a body's JSON ends, given the header that says so, if there is one."""
    if json_length is None:
        return len(body)
    is_number = json_length.isascii() and json_length.isdecimal() and len(json_length) < 16
    if not is_number or int(json_length) > len(body):
        message = f"{LENGTH_HEADER} is not the length of a part of the body."
        raise UnreadableError("invalid_tensor", message)
    return int(json_length)


@dataclass
class _Binary:
    """The binary data after the JSON, from which each input takes its bytes in turn."""

    rest: memoryview

    def take(self, size: Any, tensor: Tensor) -> memoryview:
        if type(size) is not int or not 0 <= size <= len(self.rest):
            raise _bad(tensor, "its binary data is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken


def _cells(tensor: Tensor, binary: _Binary) -> Any:
    """Return a tensor's elements in one flat list or array."""
    parameters = tensor.parameters or {}
    cells = tensor.data
    if tensor.datatype != "BYTES" and tensor.datatype not in NUMBER_TYPES:
        raise _bad(
            tensor,
            f"the datatype {shown(tensor.datatype)} is not one of BYTES, {', '.join(NUMBER_TYPES)}",
        )
    try:
        if "binary_data_size" in parameters:
            cells = _decoded(tensor, binary.take(parameters["binary_data_size"], tensor))
        elif type(cells) is not list:
            raise _bad(tensor, "it has neither a list as data, nor binary_data_size")
        elif cells and all(type(row) is list for row in cells):
            _check_nesting(tensor, cells)
            cells = [cell for row in cells for cell in row]
        if parameters.get("content_type") == "pd_json":  # MLServer's way to send text with gaps
            cells = [
                jiter.from_json(cell.encode()) if isinstance(cell, str) else cell
                for cell in as_list(cells)
            ]
    except GBDTError:
        raise
    except ValueError as error:
        raise _bad(tensor, f"its data cannot be read ({str(error)[:100]})") from None
    _check_length(tensor, len(cells))
    return cells


def _check_length(tensor: Tensor, n_cells: int) -> None:
    """Refuse elements that do not fill the shape, in which one size may be left open as -1."""
    n_known = math.prod(size for size in tensor.shape if size >= 0)
    fills_open_size = tensor.shape.count(-1) == 1 and n_known > 0 and n_cells % n_known == 0
    if n_cells != n_known and not fills_open_size:
        fault = f"it has {n_cells:,} elements, which do not fill the shape {tensor.shape}"
        raise _bad(tensor, fault)


def _check_nesting(tensor: Tensor, rows: list[list[Any]]) -> None:
    """Refuse nested data that contradicts the shape, by which it would be cut into other rows."""
    if len(set(map(len, rows))) > 1:
        raise _bad(tensor, "its rows differ in length")
    n_rows = len(rows)
    width = len(rows[0])
    if len(tensor.shape) == 2:
        fits = tensor.shape[0] in (n_rows, -1) and tensor.shape[1] in (width, -1)
    else:
        fits = n_rows == 1 or width == 1
    if not fits:
        fault = f"its data is nested as [{n_rows}, {width}], but its shape is {tensor.shape}"
        raise _bad(tensor, fault)


def _decoded(tensor: Tensor, data: memoryview) -> Any:
    if tensor.datatype != "BYTES":
        numbers = np.frombuffer(data, NUMBER_TYPES[tensor.datatype])
        return numbers.astype(np.float64) if numbers.dtype.kind == "f" else numbers.copy()
    return pl.Series(unpack_strings(np.frombuffer(data, np.uint8)))


def _table(tensors: list[Tensor], columns: list[Cells], schema: Schema, limits: Limits) -> Table:
    """Return the inputs as a table. A lone one is a matrix, unless it is named for a column."""
    if len(tensors) == 1 and (_width(tensors[0]) != 1 or tensors[0].name not in schema.names):
        return _matrix_table(tensors[0], columns[0], schema, limits)
    for tensor in tensors:
        if _width(tensor) != 1:
            fault = "it has several columns. Send one matrix, or one tensor for each column"
            raise _bad(tensor, fault)
    return from_columns([tensor.name for tensor in tensors], columns)


def _width(tensor: Tensor) -> int:
    """Return the number of columns that a tensor's shape gives, which is -1 if it is left open."""
    return tensor.shape[1] if len(tensor.shape) == 2 else 1


def _matrix_table(tensor: Tensor, cells: Cells, schema: Schema, limits: Limits) -> Table:
    """Cut a tensor's elements into rows. A vector is one row, unless the model has one column."""
    width = _width(tensor)
    if width == -1:
        width = len(cells) // max(tensor.shape[0], 1)
    elif len(tensor.shape) < 2 and len(schema.columns) > 1:
        width = len(cells)
    width = max(width, 1)
    limits.check_shape(len(cells) // width, width)
    if isinstance(cells, np.ndarray):
        return as_table(cells.reshape(-1, width))
    if isinstance(cells, pl.Series):
        columns = [cells.gather_every(width, position) for position in range(width)]
        return replace(from_columns(checked_names(None, width), columns), n_unnamed=width)
    rows = [cells[start : start + width] for start in range(0, len(cells), width)]
    return from_rows(rows, None, limits)


def _bad(tensor: Tensor, fault: str) -> GBDTError:
    return UnreadableError("invalid_tensor", f"The input {shown(tensor.name)} is wrong: {fault}.")
