"""A model's trees, and the trace of how they were grown."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.errors import Problem
from app.requests.bodies import read_upload
from app.routes.dependencies import CurrentModel, CurrentService
from app.routes.openapi import table_request
from app.routes.schemas import ClassLabel
from app.scoring.accept import preferred
from app.scoring.explain import page_of_trees, tree_rules
from app.scoring.trace import trace_upload, traced_rounds
from app.scoring.writers import JsonResponse
from app.threads import ANALYSING
from gbdt_core.errors import Notice
from gbdt_core.model.explain import svg
from gbdt_core.training import TrainOptions

router = APIRouter(tags=["Trees"])

_EXAMPLE = {"X": [[1], [2], [3], [4]], "y": [5.6, 5.7, 8.9, 9.0], "n_estimators": 2, "max_depth": 1}
SVG = "image/svg+xml"
_FORMS = {"json": "application/json", "text": "text/plain", "svg": SVG}
_SVG_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


class Leaf(BaseModel):
    """A node that ends a path through a tree."""

    id: int
    value: float = Field(description="What it adds to the raw score, learning rate included.")
    cover: float = Field(description="The rows that came here while the tree was grown.")
    weight: float = Field(description="The weight of all training rows here, at a mean of 1 a row.")


class Split(BaseModel):
    """A node that sends each row left or right.

    With neither `threshold` nor `categories`, it parts the missing values from the rest.
    """

    id: int
    rule: str = Field(description="In words, what sends a row left.")
    feature: str | None = Field(description="Null if the split reads several columns.")
    input: str | None = Field(None, description="What a derived input is called.")
    sources: list[str] | None = Field(None, description="The columns of a derived input.")
    part: Literal["hour", "weekday", "day", "month", "day_of_year"] | None = Field(
        description="The part of a date that is tested. Weekdays count from Monday, which is 0."
    )
    threshold: float | str | None = Field(description="Smaller values and earlier dates go left.")
    categories: list[str] | None = Field(description="The levels that go left.")
    missing: Literal["left", "right"]
    left: int
    right: int
    cover: float
    weight: float
    gain: float


class Tree(BaseModel):
    """One tree of the forest."""

    index: int
    round: int
    output: int = Field(description="The position of the class or the quantile that it adds to.")
    nodes: list[Split | Leaf] = Field(description="By `id`. The root is 0.")


class Trees(BaseModel):
    """A page of a model's trees."""

    model_id: str
    n_trees: int
    trees: list[Tree]
    next_cursor: int | None = Field(description="Give it as `cursor` for the next page.")


class Candidate(BaseModel):
    """A split that was considered."""

    feature: str
    threshold: float
    sse: float = Field(description="The residuals' squared error around each side's mean.")
    mse_left: float
    mse_right: float


class Round(BaseModel):
    """One round of boosting, step by step."""

    residuals: list[float] = Field(description="For each row, before this round.")
    candidates: list[Candidate] = Field(description="The root's, on the number columns.")
    tree: Tree
    predictions: list[float] = Field(description="For each row, after this round.")
    mse: float


class Trace(BaseModel):
    """Every round of a traced training."""

    model_id: str
    rounds: list[Round]


class RoundWithLeaves(Round):
    """One round of a fit that was not stored."""

    leaves: list[int] = Field(description="For each row, the `id` of the node that it ends in.")


class UnstoredTrace(BaseModel):
    """Every round of a fit that was not stored."""

    model_id: None
    base_value: float
    classes: list[ClassLabel] | None = Field(
        description="If there are two, they stand for 0 and 1."
    )
    features: list[dict[str, Any]] = Field(description="As a model's, with the rows' `cells`.")
    actual: list[float] = Field(description="The target of each row.")
    rounds: list[RoundWithLeaves]
    warnings: list[Notice]


@router.get("/models/{model_id}/trees", response_model=Trees)
@ANALYSING.route
def trees(
    loaded: CurrentModel,
    service: CurrentService,
    cursor: Annotated[int, Query(ge=0, description="The first tree to give.")] = 0,
    limit: Annotated[int | None, Query(ge=1, description="The most trees to give.")] = None,
) -> Response:
    """List the trees in order. A very large forest takes several pages."""
    page = page_of_trees(loaded.model, cursor, limit, service.limits)
    return JsonResponse({"model_id": loaded.id, **page})


@router.get(
    "/models/{model_id}/trees/{index}",
    response_model=Tree,
    responses={
        200: {
            "content": {
                "text/plain": {"schema": {"description": "Indented rules."}},
                SVG: {"schema": {"description": "A picture."}},
            }
        }
    },
)
@ANALYSING.route
def tree(
    loaded: CurrentModel,
    service: CurrentService,
    index: Annotated[int, Path(description="Trees count from 0.")],
    form: Annotated[
        Literal["json", "text", "svg"] | None,
        Query(alias="format", description="If left out, the Accept header decides."),
    ] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """Show one tree: as JSON, as text rules, or as a picture."""
    forest = loaded.model.forest
    if not 0 <= index < forest.n_trees:
        detail = f"There is no tree {index}. The model has {forest.n_trees}, counted from 0."
        raise Problem(404, "tree_not_found", detail)
    rules = tree_rules(loaded.model, service.limits)
    wanted = _FORMS[form] if form else preferred(accept, tuple(_FORMS.values()))
    if wanted == SVG:
        return Response(svg.draw(rules, index), media_type=SVG, headers=_SVG_HEADERS)
    if wanted == "text/plain":
        return Response(rules.text(index), media_type="text/plain")
    return JsonResponse(rules.tree(index))


@router.get("/models/{model_id}/trace", response_model=Trace)
@ANALYSING.route
def trace(loaded: CurrentModel, service: CurrentService) -> Response:
    """Show every step of a training that was started with `trace=true`."""
    if loaded.model.report.trace is None:
        detail = (
            "This model has no trace. Train it again with trace=true and n_estimators. "
            "An export keeps the trace only with with_rows=true."
        )
        raise Problem(404, "no_trace", detail)
    return JsonResponse(
        {"model_id": loaded.id, "rounds": traced_rounds(loaded.model, service.limits)}
    )


@router.post(
    "/trace", response_model=UnstoredTrace, openapi_extra=table_request(TrainOptions, _EXAMPLE)
)
async def trace_a_fit(request: Request, service: CurrentService) -> Response:
    """Show every step of a small plain fit, and store nothing."""
    upload = await read_upload(request, TrainOptions, service.limits)
    return JsonResponse(await upload.run(trace_upload, upload, service.limits))
