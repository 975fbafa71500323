"""Strict JSON answers."""

from typing import Any

import orjson
from starlette.responses import Response

from app.errors import Problem

PROBLEM_JSON = "application/problem+json"


def to_json(content: Any) -> bytes:
    """Takes dataclasses and C-contiguous arrays as they are. NaN and infinity become null."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content)


def problem_response(problem: Problem) -> Response:
    return JsonResponse(problem.document(), problem.status, problem.headers, PROBLEM_JSON)
