"""The params of a training: as a user may give them, and as one boosting run takes them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

Share = Annotated[float, Field(gt=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]

# A query or a form spells the direction as text.
Direction = Annotated[
    Literal[-1, 1], BeforeValidator(lambda given: int(given) if isinstance(given, str) else given)
]

SplitSearch = Literal["screened", "exact"]

MAX_LEAVES = 32_768  # a tree's nodes are numbered in 16 bits while it grows


class Params(BaseModel):
    """Whatever is left out is chosen for you. Giving `n_estimators` selects plain boosting."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    n_estimators: int | None = Field(None, ge=1, le=1_000_000, description="Boosting rounds.")
    learning_rate: float | None = Field(None, gt=0, le=2, description="Scales every tree.")
    max_depth: int | None = Field(None, ge=1, le=1024, description="Most splits on a path.")
    max_leaves: int | None = Field(None, ge=2, le=MAX_LEAVES, description="Most leaves in a tree.")
    min_samples_leaf: int | None = Field(None, ge=1, le=10**9, description="Fewest rows in a leaf.")
    l2_regularization: float | None = Field(
        None, ge=0, le=1e15, description="Added to each leaf's sum of hessians."
    )
    l1_regularization: float | None = Field(
        None, ge=0, le=1e15, description="Moves each node's sum of gradients this far toward zero."
    )
    min_child_weight: float | None = Field(
        None, ge=0, le=1e15, description="The least sum of hessians in a child."
    )
    min_split_gain: float | None = Field(None, ge=0, description="The least gain of a split.")
    subsample: Share | None = Field(None, description="Share of the rows that each tree sees.")
    colsample: Share | None = Field(None, description="Share of the inputs that each split sees.")
    max_bins: int | None = Field(None, ge=2, le=255, description="Most bins for a number column.")
    split_search: SplitSearch | None = Field(
        None,
        description="`screened` compares the columns on a coarse grid, which is faster. `exact` "
        "compares them at every bin.",
    )
    init: Literal["mean", "zero"] | None = Field(
        None, description="Start from the best constant for the loss (`mean`), or from zero."
    )
    early_stopping_rounds: int | None = Field(
        None, ge=1, le=1_000_000, description="Stop after this many rounds with no held-out gain."
    )
    random_state: int = Field(0, ge=0, lt=2**32, description="Seeds sampling and folds.")
    monotone: dict[str, Direction] | None = Field(
        None, description="Columns with which the score may only rise (1) or only fall (-1)."
    )
    interactions: Literal["none"] | list[Annotated[list[str], Field(fail_fast=True)]] | None = (
        Field(
            None,
            description='Sets of columns, such as `[["a", "b"], ["c", "d"]]`. A branch mixes '
            "only the columns of one set. `none` gives an additive model.",
        )
    )
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None, description="A weight per class, or `balanced` to give all classes the same total."
    )
    quantiles: list[Probability] | None = Field(
        None,
        min_length=1,
        max_length=99,
        description="Quantiles to predict; they are put in order.",
    )
    huber_delta: float | None = Field(
        None, gt=0, description="The residual at which Huber's loss turns from squared to linear."
    )
    tweedie_power: float | None = Field(
        None, gt=1, lt=2, description="The power of the mean that the variance follows."
    )
    metric: str | None = Field(
        None,
        max_length=100,
        description="What early stopping and the search watch, such as `auc` or `mae`.",
    )
    continue_from: str | None = Field(
        None, max_length=100, description="A model whose trees come first: its id, or an alias."
    )
    folds: int | None = Field(None, ge=2, le=20, description="Folds of cross-validation.")
    holdout: Literal["auto", "random"] | None = Field(
        None,
        description="`auto`, the default in automatic mode, looks for a column of time and one of "
        "entities, and also serves later dates and new entities. `random` does not.",
    )
    gap: float | None = Field(
        None,
        ge=0,
        le=1e15,
        description="How much time to leave out before a fold's held-out rows: in days, or in the "
        "unit of a time that is a number.",
    )
    effort: Literal["fast", "balanced", "best"] | None = Field(
        None, description="How widely automatic mode searches; `balanced` if left out."
    )
    derived: Literal["auto", "none"] | None = Field(
        None,
        description="Whether automatic mode may learn inputs from several columns or from text; "
        "`auto` if left out. With `none`, SHAP values are exact.",
    )
    time_limit: float | None = Field(
        None, gt=0, description="Seconds after which the best model so far is returned."
    )
    loss: str | None = None  # one of those in `objectives/registry.py`

    @property
    def mode(self) -> Literal["plain", "auto"]:
        """The mode of training that these params select."""
        return "auto" if self.n_estimators is None else "plain"

    @property
    def derives_inputs(self) -> bool:
        """Whether inputs may be learnt from several columns, or from text that was not declared."""
        return self.mode == "auto" and self.derived != "none"

    @field_validator("quantiles")
    @classmethod
    def _in_order(cls, quantiles: list[float] | None) -> list[float] | None:
        return quantiles and sorted(set(quantiles))


@dataclass(frozen=True)
class PeerRules:
    """Has trees grown by another library's rules, with the params that only those have."""

    library: Literal["lightgbm", "xgboost"]
    one_hot_below: int  # a category with fewer levels is split by one level at a time
    max_levels_moved: int  # by one split of any other category
    level_smoothing: float = 0.0  # the fewest rows of a ranked level, and added to its hessians
    level_l2: float = 0.0  # added to the L2 penalty of a split of ranked levels
    min_group_rows: int = 0  # between two sets of levels that are tried
    colsample_per_level: float = 1.0  # of the tree's features; `colsample` then draws from these
    trees_per_subsample: int = 1  # how many trees in a row see the same rows
    has_l1_in_gain: bool = True


@dataclass(frozen=True)
class BoostingParams:
    """The params of one boosting run, with nothing left to choose."""

    n_estimators: int
    learning_rate: float = 0.1
    max_leaves: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    min_child_weight: float = 0.0
    min_split_gain: float = 0.0
    subsample: float = 1.0
    colsample: float = 1.0
    max_bins: int = 255
    init: Literal["mean", "zero"] = "mean"
    early_stopping_rounds: int | None = None
    random_state: int = 0
    split_search: SplitSearch = "exact"
    colsample_per_tree: float = 1.0  # `colsample` then draws from these features
    # Only `gbdt_core.compat` sets these.
    peer: PeerRules | None = None
    by_depth: bool = False  # the shallowest leaves are split first
    max_step: float | None = None  # caps a leaf's Newton step, in place of the objective's cap
    # Only automatic mode sets the rest.
    symmetric: bool = False  # all the leaves of a level share one threshold
    n_thresholds: int = 255  # how many of a feature's thresholds a split tries, at a random offset
    max_set_levels: int = 254  # a category feature with more levels is not split by sets
    path_smoothing: float = 0.0  # pulls a node toward its parent, as this many rows would
    cautious_leaves: bool = False  # see `LeafRule.by_leaf`
