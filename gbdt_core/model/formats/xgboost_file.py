"""The parts that we read of the JSON that XGBoost's `save_model` writes."""

from typing import Annotated

from pydantic import BaseModel, FailFast, Field, ValidationError

from gbdt_core.model.formats.refusals import misshapen, wrong_format

Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Integers = Annotated[list[Int32], FailFast()]
Indices = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], FailFast()]
Numbers = Annotated[list[float], FailFast()]
Texts = Annotated[list[str], FailFast()]


class TreeParam(BaseModel):
    size_leaf_vector: int = 1


class Tree(BaseModel):
    tree_param: TreeParam
    left_children: Integers
    right_children: Integers
    split_indices: Indices
    split_conditions: Numbers  # a leaf's is its value
    default_left: Annotated[list[bool], FailFast()]
    loss_changes: Numbers
    sum_hessian: Numbers
    split_type: Indices = []
    categories: Indices = []
    categories_nodes: Indices = []
    categories_sizes: Indices = []


class Encoding(BaseModel):
    """A column's levels: integers, or the bytes of texts that `offsets` cuts apart."""

    values: Annotated[list[int], FailFast()] = []
    offsets: Indices = []


class Categories(BaseModel):
    enc: Annotated[list[Encoding], FailFast()] = []


class Ensemble(BaseModel):
    trees: Annotated[list[Tree], FailFast()] = []
    tree_info: Indices = []  # each tree's output
    iteration_indptr: Indices = []
    cats: Categories = Categories()
    weight_drop: Numbers = []  # each tree's weight under dropout, since XGBoost 3.3


class InnerBooster(BaseModel):
    model: Ensemble


class Booster(BaseModel):
    name: str
    model: Ensemble | None = None
    # Where earlier releases keep the trees of dart, and their weights.
    gbtree: InnerBooster | None = None
    weight_drop: Numbers = []


class Shape(BaseModel):
    base_score: str
    num_feature: int
    num_class: int = 0
    num_target: int = 1


class Objective(BaseModel):
    name: str


class Attributes(BaseModel):
    best_iteration: int | None = Field(None, ge=0)
    scikit_learn: str | None = None


class Learner(BaseModel):
    attributes: Attributes = Attributes()
    feature_names: Texts = []
    feature_types: Texts = []
    gradient_booster: Booster
    learner_model_param: Shape
    objective: Objective


class File(BaseModel):
    learner: Learner


def parse(data: bytes) -> Learner:
    try:
        return File.model_validate_json(data).learner
    except ValidationError as error:
        if error.errors(include_input=False)[0]["loc"] in ((), ("learner",)):
            wanted = "the JSON that XGBoost's save_model writes to a name ending in .json"
            raise wrong_format(wanted) from None
        raise misshapen(error) from None
