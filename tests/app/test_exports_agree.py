"""Every export gives the service's answer, or refuses, whatever the table, options and task."""

from contextlib import nullcontext, suppress

import lightgbm
import numpy as np
import pytest

from gbdt_core.any_model.exchange import read_model, write_model
from gbdt_core.errors import GBDTError
from tests.app.drawn_tables import FOR_LIGHTGBM, KINDS, drawn
from tests.app.engines import QUERY_ERRORS, assert_same, served, through_onnx
from tests.core.fitting import answer

SEEDS = range(len(KINDS))
OPTIONS = {"onnx": {}, "sql": {"dialect": "duckdb"}}


@pytest.fixture(params=SEEDS)
def case(request):
    return drawn(request.param)


def is_refused(case, format):
    """Say whether the export is refused, which it may be only for a kind of column that says so."""
    try:
        write_model(case.model, format, **OPTIONS[format])
    except GBDTError as error:
        may_refuse = any(format in KINDS[name].refused_by for name in case.written)
        if error.code != "unsupported_model" or not may_refuse:
            raise
        return True
    return False


def outcome(model, columns):
    """Return the raw scores, or the code of the refusal."""
    try:
        return answer(model, columns).raw.tolist()
    except GBDTError as error:
        return error.code


def test_the_draw_is_read_as_meant_and_has_something_to_get_wrong(case):
    types = {column.name: column.type for column in case.model.schema.columns}
    assert types == {name: KINDS[name].type for name in case.written}
    assert len(np.unique(answer(case.model, case.written).raw, axis=0)) > 3


@pytest.mark.parametrize("format", OPTIONS)
def test_most_draws_are_compared_and_not_refused(format):
    n_refused = sum(is_refused(drawn(seed), format) for seed in SEEDS)
    assert 0 < n_refused <= len(SEEDS) / 10


@pytest.mark.parametrize("format", OPTIONS)
def test_an_export_needs_nothing_of_the_training_rows(case, format):
    if is_refused(case, format):
        return
    without_rows = read_model(write_model(case.model, "json"), "json")
    expected = write_model(case.model, format, **OPTIONS[format])
    assert write_model(without_rows, format, **OPTIONS[format]) == expected


@pytest.mark.parametrize("with_rows", [False, True])
def test_json(case, with_rows):
    again = read_model(write_model(case.model, "json", with_rows=with_rows), "json")
    assert_same(served(again, case.written), served(case.model, case.written))
    # Whether these are read or refused follows from what training saw in the column.
    name = next(iter(case.written))
    for cell in ("yes", "20%", "5", "$5", "1.234", "UNKNOWN", "03/04/2024", "15/06/55"):
        row = {key: cells[:1] for key, cells in case.written.items()} | {name: [cell]}
        assert outcome(again, row) == outcome(case.model, row)


def test_onnx(case):
    if is_refused(case, "onnx"):
        return
    outputs = through_onnx(case.model, case.onnx_inputs)
    fields = answer(case.model, case.written).fields
    chances = [fields.get(name) for name in ("probabilities", "target_probabilities")]
    expected = next((each for each in chances if each is not None), fields["predictions"])
    np.testing.assert_allclose(outputs[-1], expected, rtol=0, atol=1e-9)


def agrees_in_lightgbm(case):
    """Return True if LightGBM gives the service's answer, and False if the export is refused."""
    try:
        file = write_model(case.model, "lightgbm")
    except GBDTError as error:
        if error.code != "unsupported_model":
            raise
        return False
    without_rows = read_model(write_model(case.model, "json"), "json")
    assert write_model(without_rows, "lightgbm") == file
    expected = answer(case.model, case.written).response
    if case.model.schema.target.task == "binary":
        expected = expected[:, 1]
    found = lightgbm.Booster(model_str=file.decode()).predict(case.lightgbm_frame)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    return True


def test_lightgbm(case):
    if not agrees_in_lightgbm(case):
        has_other_kinds = not set(case.written) <= set(FOR_LIGHTGBM)
        has_quantiles = case.model.objective.link.name == "sort"
        assert has_other_kinds or has_quantiles or case.model.schema.missing_values


def test_lightgbm_on_numbers_and_categories():
    cases = [drawn(seed, FOR_LIGHTGBM) for seed in range(4 * len(FOR_LIGHTGBM))]
    compared = [case for case in cases if agrees_in_lightgbm(case)]
    assert {name for case in compared for name in case.written} >= set(FOR_LIGHTGBM) - {"code"}


def test_sql_in_the_engines_own_types(case, database):
    if is_refused(case, "sql"):
        return
    found = database.score(case.model, case.stored, case.sql_types)
    assert_same(found, served(case.model, case.written))


def test_sql_of_a_files_text_agrees_or_fails(case, database):
    if is_refused(case, "sql"):
        return
    name = next(iter(case.written))
    texts = [None if cell is None else str(cell) for cell in case.written[name]]
    # A query fails as a whole, so a cell that may fail it gets a query of its own.
    may_fail = KINDS[name].has_notation
    for rows in [slice(0, 1), slice(1, 2)] if may_fail else [slice(None)]:
        stored = {key: cells[rows] for key, cells in (case.stored | {name: texts}).items()}
        written = {key: cells[rows] for key, cells in case.written.items()}
        with suppress(*QUERY_ERRORS) if may_fail else nullcontext():
            found = database.score(case.model, stored, case.sql_types | {name: "TEXT"})
            assert_same(found, served(case.model, written))
