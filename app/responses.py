"""Strict JSON answers."""

from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from app.errors import Problem

PROBLEM_JSON = "application/problem+json"


def to_json(content: Any) -> bytes:
    """Takes dataclasses and arrays. NaN and infinity become null."""
    return orjson.dumps(content, _listed, orjson.OPT_SERIALIZE_NUMPY)


def _listed(array: np.ndarray[Any, Any]) -> object:
    """orjson itself takes only arrays of numbers that lie in C order."""
    return array.tolist() if array.dtype.hasobject or array.flags.c_contiguous else array.copy()


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content)


def problem_response(problem: Problem) -> Response:
    return JsonResponse(problem.document(), problem.status, problem.headers, PROBLEM_JSON)
