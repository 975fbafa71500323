"""The table of LightGBM's keywords, and what they mean for the trees.

`scripts/write_keywords.py` writes the manual's list from this table.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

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
from gbdt_core.errors import GBDTError
from gbdt_core.params import MAX_LEAVES, BoostingParams, PeerRules, Share

_OWN_DRAWS = "The random numbers are our own."

KEYWORDS = Keywords(
    "LightGBM",
    [
        honoured("objective objective_type app application loss", Any, "regression"),
        honoured(
            "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
            "num_boost_round n_estimators max_iter",
            int,
        ),
        honoured("learning_rate shrinkage_rate eta", Positive, 0.1),
        honoured(
            "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
            AtLeastTwo,
            31,
            f"More than {MAX_LEAVES:,} count as that many.",
        ),
        honoured("max_depth", int, -1),
        honoured(
            "min_data_in_leaf min_data_per_leaf min_data min_child_samples min_samples_leaf",
            Count,
            20,
        ),
        honoured(
            "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian "
            "min_child_weight",
            Amount,
            1e-3,
        ),
        honoured("min_gain_to_split min_split_gain", Amount, 0.0),
        honoured("lambda_l1 reg_alpha l1_regularization", Amount, 0.0),
        honoured("lambda_l2 reg_lambda lambda l2_regularization", Amount, 0.0),
        honoured("max_delta_step max_tree_output max_leaf_output", float, 0.0),
        honoured("path_smooth", Amount, 0.0),
        honoured("bagging_fraction sub_row subsample bagging", Share, 1.0),
        honoured("bagging_freq subsample_freq", int, 0),
        honoured("feature_fraction sub_feature colsample_bytree", Share, 1.0),
        honoured("feature_fraction_bynode sub_feature_bynode colsample_bynode", Share, 1.0),
        honoured("seed random_seed random_state", Seed, 0, _OWN_DRAWS),
        honoured("bagging_seed bagging_fraction_seed", Seed, 0, _OWN_DRAWS),
        honoured("feature_fraction_seed", Seed, 0, _OWN_DRAWS),
        honoured("max_bin max_bins", AtLeastTwo, 255, "More than 255 count as 255."),
        honoured(
            "categorical_feature cat_feature categorical_column cat_column categorical_features",
            Any,
        ),
        honoured("max_cat_to_onehot", AtLeastOne, 4),
        honoured("max_cat_threshold", AtLeastOne, 32),
        honoured("min_data_per_group", AtLeastOne, 100),
        honoured("cat_smooth", Amount, 10.0),
        honoured("cat_l2", Amount, 10.0),
        honoured("monotone_constraints mc monotone_constraint monotonic_cst", Directions, ()),
        honoured("interaction_constraints", ColumnSets, (), "At most 64 sets."),
        honoured("num_class num_classes", AtLeastOne, 1),
        honoured("is_unbalance unbalance unbalanced_sets", bool, False),
        honoured("scale_pos_weight", Positive, 1.0),
        honoured("boost_from_average", bool, True),
        honoured("alpha", Positive, 0.9),
        honoured("fair_c", Positive, 1.0),
        honoured("poisson_max_delta_step", Positive, 0.7),
        honoured("tweedie_variance_power", TweediePower, 1.5, "Above 1, and below 2."),
        honoured("label_gain", Annotated[list[Amount], Listed], (), "The gains may not fall."),
        honoured("lambdarank_truncation_level", AtLeastOne, 30),
        honoured("metric metrics metric_types", Any),
        honoured(
            "eval_at ndcg_eval_at ndcg_at map_eval_at map_at",
            Annotated[list[AtLeastOne], Listed],
            (1, 2, 3, 4, 5),
        ),
        honoured(
            "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change", int, 0
        ),
        honoured("early_stopping_min_delta", Amount, 0.0),
        honoured("first_metric_only", bool, False),
        honoured("num_threads num_thread nthread nthreads n_jobs", int, 0),
        honoured("verbosity verbose", int, 1, "Only early stopping has anything to say."),
        ignored(
            "device_type device gpu_platform_id gpu_device_id gpu_use_dp num_gpu force_col_wise "
            "force_row_wise deterministic histogram_pool_size is_enable_sparse enable_bundle "
            "two_round",
            "They steer hardware and memory.",
        ),
        ignored(
            "silent metric_freq output_freq is_provide_training_metric training_metric "
            "is_training_metric train_metric task save_binary",
            "They steer logging, or LightGBM's command line.",
        ),
        ignored(
            "bin_construct_sample_cnt subsample_for_bin min_data_in_bin feature_pre_filter "
            "data_random_seed data_seed",
            "The bins are our own.",
        ),
        ignored(
            "drop_rate max_drop skip_drop drop_seed uniform_drop xgboost_dart_mode top_rate "
            "other_rate linear_lambda extra_seed objective_seed",
            "They steer only what is refused.",
        ),
        refused(
            "boosting boosting_type boost",
            "gbdt",
            "gbrt",
            note="There is no DART, GOSS or random forest.",
        ),
        refused("data_sample_strategy", "bagging", note="There is no GOSS."),
        refused("linear_tree linear_trees", False, note="There are no linear trees."),
        refused("extra_trees extra_tree", False),
        refused("pos_bagging_fraction pos_sub_row pos_subsample pos_bagging", 1.0),
        refused("neg_bagging_fraction neg_sub_row neg_subsample neg_bagging", 1.0),
        refused("bagging_by_query", False),
        refused("monotone_constraints_method monotone_constraining_method mc_method", "basic"),
        refused("monotone_penalty monotone_splits_penalty ms_penalty mc_penalty", 0.0),
        refused("use_missing", True),
        refused("zero_as_missing", False),
        refused("use_quantized_grad", False),
        refused("sigmoid", 1.0),
        refused("reg_sqrt", False),
        refused("lambdarank_norm", True),
        refused("multi_error_top_k", 1),
        refused("tree_learner tree tree_type tree_learner_type", "serial"),
    ],
)

# These may change between the rounds of a training.
RESETTABLE = (
    *("learning_rate", "num_leaves", "max_depth", "min_data_in_leaf", "min_sum_hessian_in_leaf"),
    *("min_gain_to_split", "lambda_l1", "lambda_l2", "max_delta_step", "path_smooth"),
    *("bagging_fraction", "bagging_freq", "feature_fraction", "feature_fraction_bynode"),
    *("max_cat_to_onehot", "max_cat_threshold", "min_data_per_group", "cat_smooth", "cat_l2"),
)


def settings_of(values: Values, names: Sequence[str], n_outputs: int) -> Settings:
    """Return what the keywords mean for trees on columns with these names."""
    directions = values["monotone_constraints"]
    if len(directions) not in (0, len(names)):
        message = f"monotone_constraints needs {len(names)} entries. Give one for each column."
        raise GBDTError("invalid_option", message)
    sets = values["interaction_constraints"]
    interactions = [positions_of("interaction_constraints", each, names) for each in sets]
    params = _boosting_params(values, n_outputs)
    n_threads = thread_count(values["num_threads"])
    return Settings(params, dict(enumerate(directions)), interactions, n_threads)


def _boosting_params(values: Values, n_outputs: int) -> BoostingParams:
    is_bagging = values["bagging_freq"] > 0
    rules = PeerRules(
        "lightgbm",
        one_hot_below=values["max_cat_to_onehot"],  # it counts a bin for missing values too
        max_levels_moved=values["max_cat_threshold"],
        level_smoothing=values["cat_smooth"],
        level_l2=values["cat_l2"],
        min_group_rows=values["min_data_per_group"],
        trees_per_subsample=values["bagging_freq"] * n_outputs if is_bagging else 1,
    )
    max_depth = values["max_depth"] if values["max_depth"] > 0 else None
    least_rows = 2 if values["path_smooth"] else 0
    seeds = [values[name] % 2**32 for name in ("seed", "bagging_seed", "feature_fraction_seed")]
    return BoostingParams(
        ENDLESS,
        learning_rate=values["learning_rate"],
        max_leaves=min(values["num_leaves"], 2 ** min(max_depth or 99, 99), MAX_LEAVES),
        max_depth=max_depth,
        min_samples_leaf=max(values["min_data_in_leaf"], least_rows),
        l1_regularization=values["lambda_l1"],
        l2_regularization=values["lambda_l2"],
        min_child_weight=values["min_sum_hessian_in_leaf"],
        min_split_gain=values["min_gain_to_split"],
        subsample=values["bagging_fraction"] if is_bagging else 1.0,
        colsample_per_tree=values["feature_fraction"],
        colsample=values["feature_fraction_bynode"],
        max_bins=min(values["max_bin"], 255),
        max_step=values["max_delta_step"] if values["max_delta_step"] > 0 else None,
        path_smoothing=values["path_smooth"],
        random_state=int(np.random.SeedSequence(seeds).generate_state(1)[0]),
        peer=rules,
    )
