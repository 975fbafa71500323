"""The table of XGBoost's keywords, and what they mean for the trees.

`scripts/write_keywords.py` writes the manual's list from this table.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from gbdt_core.compat.columns import positions_of
from gbdt_core.compat.fit import ENDLESS, Settings, thread_count
from gbdt_core.compat.keywords import (
    Amount,
    AtLeastOne,
    AtLeastTwo,
    ColumnSets,
    Count,
    Directions,
    Keywords,
    Listed,
    Positive,
    Seed,
    TweediePower,
    Values,
    honoured,
    ignored,
    refused,
)
from gbdt_core.params import MAX_LEAVES, BoostingParams, PeerRules, Probability, Share

_LEAST_GAIN = 1e-6  # XGBoost takes any less for rounding error
_POISSON_STEP = 0.7

KEYWORDS = Keywords(
    "XGBoost",
    [
        honoured("objective", str, "reg:squarederror"),
        honoured("learning_rate eta", Amount, 0.3),
        honoured("max_depth", Count, 6),
        honoured("max_leaves", Count, 0, f"A tree has {MAX_LEAVES:,} at most."),
        honoured("grow_policy", Literal["depthwise", "lossguide"], "depthwise"),
        honoured("min_child_weight", Amount, 1.0),
        honoured("min_split_loss gamma", Amount, 0.0),
        honoured("reg_alpha alpha", Amount, 0.0),
        honoured("reg_lambda lambda", Amount, 1.0),
        honoured("max_delta_step", Amount),
        honoured("subsample", Share, 1.0),
        honoured("colsample_bytree", Share, 1.0),
        honoured("colsample_bylevel", Share, 1.0),
        honoured("colsample_bynode", Share, 1.0),
        honoured("seed random_state", Seed, 0, "The random numbers are our own."),
        honoured("max_bin", AtLeastTwo, 256, "More than 255 count as 255."),
        honoured("max_cat_to_onehot", AtLeastOne, 4),
        honoured("max_cat_threshold", AtLeastOne, 64),
        honoured("monotone_constraints", dict[str, Literal[-1, 0, 1]] | Directions, ()),
        honoured("interaction_constraints", ColumnSets, (), "At most 64 sets."),
        honoured("num_class", Count, 0),
        honoured("base_score", Annotated[list[float], Listed]),
        honoured("scale_pos_weight", Amount, 1.0),
        honoured("huber_slope", Positive, 1.0),
        honoured("quantile_alpha", Annotated[list[Probability], Listed], ()),
        honoured("tweedie_variance_power", TweediePower, 1.5, "Above 1, and below 2."),
        honoured("lambdarank_num_pair_per_sample", AtLeastOne, 32),
        honoured("ndcg_exp_gain", bool, True),
        honoured("eval_metric", Any),
        honoured("disable_default_eval_metric", bool, False),
        honoured("nthread n_jobs", int, 0),
        ignored(
            "device gpu_id predictor max_cached_hist_node verbosity silent validate_parameters "
            "use_label_encoder seed_per_iteration",
            "They steer hardware and logging.",
        ),
        ignored("tree_method", "Every tree is grown from histograms, on bins of our own."),
        ignored(
            "sample_type normalize_type rate_drop skip_drop one_drop",
            "They steer only what is refused.",
        ),
        refused("booster", "gbtree", note="There is no DART, and no linear model."),
        refused("num_parallel_tree", 1, note="There is no random forest."),
        refused("sampling_method", "uniform"),
        refused("multi_strategy", "one_output_per_tree"),
        refused("process_type", "default"),
        refused("feature_weights"),
        refused("lambdarank_pair_method", "topk"),
        refused("lambdarank_normalization", True),
        refused("lambdarank_score_normalization", True),
        refused("lambdarank_unbiased", False),
    ],
)

# These may change between the rounds of a training.
RESETTABLE = (
    *("learning_rate", "max_depth", "max_leaves", "grow_policy", "min_child_weight"),
    *("min_split_loss", "reg_alpha", "reg_lambda", "subsample", "eval_metric"),
    *("colsample_bytree", "colsample_bylevel", "colsample_bynode"),
)


def max_step(values: Values) -> float:
    """Return the cap on a leaf's step, or 0 for none. Poisson's objective has one by default."""
    if values["max_delta_step"] is not None:
        return float(values["max_delta_step"])
    return _POISSON_STEP if values["objective"] == "count:poisson" else 0.0


def settings_of(values: Values, names: Sequence[str]) -> Settings:
    """Return what the keywords mean for trees on columns with these names."""
    given = values["monotone_constraints"]
    directions = given if isinstance(given, Mapping) else dict(enumerate(given))
    positions = positions_of("monotone_constraints", directions, names)
    monotone = dict(zip(positions, directions.values(), strict=True))
    sets = values["interaction_constraints"]
    interactions = [positions_of("interaction_constraints", each, names) for each in sets]
    return Settings(
        _boosting_params(values), monotone, interactions, thread_count(values["nthread"])
    )


def _boosting_params(values: Values) -> BoostingParams:
    rules = PeerRules(
        "xgboost",
        one_hot_below=values["max_cat_to_onehot"],
        max_levels_moved=values["max_cat_threshold"],
        colsample_per_level=values["colsample_bylevel"],
        # Where steps have bounds, XGBoost leaves the L1 penalty out of the gain.
        has_l1_in_gain=not (max_step(values) or values["monotone_constraints"]),
    )
    of_full_tree = 2 ** min(values["max_depth"] or 99, 99)
    return BoostingParams(
        ENDLESS,
        learning_rate=values["learning_rate"],
        max_leaves=min(values["max_leaves"] or MAX_LEAVES, of_full_tree, MAX_LEAVES),
        max_depth=values["max_depth"] or None,
        min_samples_leaf=0,
        l1_regularization=values["reg_alpha"],
        l2_regularization=values["reg_lambda"],
        min_child_weight=values["min_child_weight"],
        min_split_gain=max(values["min_split_loss"], _LEAST_GAIN),
        subsample=values["subsample"],
        colsample_per_tree=values["colsample_bytree"],
        colsample=values["colsample_bynode"],
        max_bins=min(values["max_bin"], 255),
        max_step=max_step(values) or None,
        by_depth=values["grow_policy"] == "depthwise",
        random_state=values["seed"] % 2**32,
        peer=rules,
    )
