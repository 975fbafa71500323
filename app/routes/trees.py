"""A model's trees, and the trace of how they were grown."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path, Query, Response
from pydantic import BaseModel, Field

from app.errors import Problem
from app.responses import JsonResponse
from app.routes.common import ServedModel
from gbdt_core.model.explain import svg
from gbdt_core.model.explain.rules import Rules

router = APIRouter(tags=["Trees"])

PAGE_SIZE = 100_000  # nodes and listed categories; a page ends with the tree that passes this
SVG = "image/svg+xml"
_SVG_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


class Leaf(BaseModel):
    id: int
    value: float = Field(description="What it adds to the raw score, learning rate included.")
    cover: float = Field(description="The training rows that came here.")


class Split(BaseModel):
    """With neither `threshold` nor `categories`, it parts the missing values from the rest."""

    id: int
    rule: str = Field(description="In words, what sends a row left.")
    feature: str
    part: Literal["hour", "weekday", "day", "month", "day_of_year"] | None = Field(
        description="The part of a date that is tested. Weekdays count from Monday, which is 0."
    )
    threshold: float | str | None = Field(description="Smaller values and earlier dates go left.")
    categories: list[str] | None = Field(description="The levels that go left.")
    missing: Literal["left", "right"]
    left: int
    right: int
    cover: float
    gain: float


class Tree(BaseModel):
    index: int
    round: int
    output: int = Field(description="The position of the class or the quantile that it adds to.")
    nodes: list[Split | Leaf] = Field(description="By `id`. The root is 0.")


class Trees(BaseModel):
    model_id: str
    n_trees: int
    trees: list[Tree]
    next_cursor: int | None = Field(description="Give it as `cursor` for the next page.")


class Candidate(BaseModel):
    feature: str
    threshold: float
    sse: float = Field(description="The residuals' squared error around each side's mean.")
    mse_left: float
    mse_right: float


class Round(BaseModel):
    residuals: list[float] = Field(description="For each row, before this round.")
    candidates: list[Candidate] = Field(description="The root's, on the number columns.")
    tree: Tree
    predictions: list[float] = Field(description="For each row, after this round.")
    mse: float


class Trace(BaseModel):
    model_id: str
    rounds: list[Round]


@router.get("/models/{model_id}/trees", response_model=Trees)
def trees(
    served: ServedModel,
    cursor: Annotated[int, Query(ge=0, description="The first tree to give.")] = 0,
    limit: Annotated[int | None, Query(ge=1, description="The most trees to give.")] = None,
) -> Response:
    """The trees in order. A very large forest takes several pages."""
    forest = served.model.forest
    rules, page, size = Rules(forest, served.model.schema.columns), [], 0
    for index in range(forest.n_trees)[cursor:][:limit]:
        page.append(rules.tree(index))
        size += sum(1 + len(node.get("categories") or ()) for node in page[-1]["nodes"])
        if size > PAGE_SIZE:
            break
    end = cursor + len(page)
    return JsonResponse(
        {
            "model_id": served.id,
            "n_trees": forest.n_trees,
            "trees": page,
            "next_cursor": end if end < forest.n_trees else None,
        }
    )


@router.get(
    "/models/{model_id}/trees/{index}",
    response_model=Tree,
    responses={200: {"content": {"text/plain": {}, SVG: {}}}},
)
def tree(
    served: ServedModel,
    index: Annotated[int, Path(description="Trees count from 0.")],
    form: Annotated[
        Literal["json", "text", "svg"] | None,
        Query(alias="format", description="If left out, the Accept header decides."),
    ] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    """One tree: as JSON, as text rules, or as a picture."""
    forest = served.model.forest
    if not 0 <= index < forest.n_trees:
        detail = f"There is no tree {index}. The model has {forest.n_trees}, counted from 0."
        raise Problem(404, "tree_not_found", detail)
    rules = Rules(forest, served.model.schema.columns)
    if form == "svg" or (form is None and accept.startswith(SVG)):
        return Response(svg.draw(rules, index), media_type=SVG, headers=_SVG_HEADERS)
    if form == "text" or (form is None and accept.startswith("text/plain")):
        return Response(rules.text(index), media_type="text/plain")
    return JsonResponse(rules.tree(index))


@router.get("/models/{model_id}/trace", response_model=Trace)
def trace(served: ServedModel) -> Response:
    """Every step of a training that was started with `trace=true`."""
    model = served.model
    if model.report.trace is None:
        detail = "This model has no trace. Train it again with trace=true and n_estimators."
        raise Problem(404, "no_trace", detail)
    rules = Rules(model.forest, model.schema.columns)
    rounds = [{**steps, "tree": rules.tree(k)} for k, steps in enumerate(model.report.trace)]
    return JsonResponse({"model_id": served.id, "rounds": rounds})
