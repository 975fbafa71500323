"""The refusal of an unknown option, which suggests the option that was probably meant."""

import difflib
from collections.abc import Collection

from gbdt_core.data.table.cells import shown
from gbdt_core.errors import GBDTError

# For each of our options, the names that other tools give it.
_OTHER_WORDS = {
    "data": "instances inputs records rows dataframe_records dataframe_split dataset table",
    "X": "x features",
    "y": "Y labels",
    "target": "label label_column target_column response",
    "validation": "eval_set valid valid_sets validation_data",
    "weight": "sample_weight weights weight_column",
    "offset": "base_margin init_score",
    "ignore": "drop exclude ignore_column ignored_features",
    "types": "dtype dtypes cat_features categorical_feature categorical_features",
    "params": "parameters hyperparameters",
    "n_estimators": "num_iterations num_boost_round num_round nrounds iterations n_trees max_iter",
    "learning_rate": "eta lr shrinkage shrinkage_rate",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "min_samples_leaf": "min_data_in_leaf min_child_samples",
    "l1_regularization": "lambda_l1 reg_alpha l1",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "gamma min_gain_to_split min_split_loss",
    "interactions": "interaction_constraints interaction_cst",
    "metric": "eval_metric",
    "continue_from": "init_model xgb_model warm_start",
    "group": "qid query",
    "l2_regularization": "lambda lambda_l2 reg_lambda l2_leaf_reg l2",
    "subsample": "bagging_fraction",
    "colsample": "feature_fraction colsample_bytree colsample_bynode max_features rsm",
    "max_bins": "max_bin border_count",
    "random_state": "seed random_seed",
    "monotone": "monotone_constraints monotonic_cst",
    "class_weight": "scale_pos_weight is_unbalance",
    "quantiles": "alpha",
    "folds": "cv nfold n_splits",
    "loss": "objective loss_function",
    "n_rounds": "num_iteration ntree_limit iteration_range",
    "contributions": "pred_contrib pred_contribs",
    "delimiter": "sep separator",
    "skip_rows": "skiprows",
    "header": "has_header",
    "missing_values": "na_values null_values missing",
    "timezone": "tz time_zone",
    "level_order": "levels categories",
    "sheet": "sheet_name",
    "date_order": "dayfirst date_format",
}
_MOST_LISTED = 8  # a route with more options than this names only the nearest one
_OUR_WORD = {word: ours for ours, words in _OTHER_WORDS.items() for word in words.split()}


def unknown_option(name: str, options: Collection[str]) -> GBDTError:
    """Return the error for an option that is not among a route's `options`, with a suggestion."""
    known = [*options, "data", "X", "y"]
    if "n_estimators" in options:
        known += ["params", "validation"]
    hint = _hint(name, known)
    if 0 < len(options) <= _MOST_LISTED:
        hint += f"The options are: {', '.join(options)}. "
    target = ', "target": "price"' if "target" in known else ""
    example = '{"data": [{"x": 1, "price": 5.5}, {"x": 2, "price": 7.0}]' + target + "}"
    message = f"{shown(name)} is not an option here. {hint}A working JSON body is {example}."
    return GBDTError("unknown_option", f"{message} /docs describes every option.")


def _hint(name: str, known: list[str]) -> str:
    """Return a sentence that says what was probably meant, or nothing."""
    if name in known:
        return "It goes at the top of the JSON body; in a form, the table is the field file. "
    if _OUR_WORD.get(name) in known:
        return f"Did you mean {shown(_OUR_WORD[name])}? "
    if close := difflib.get_close_matches(name[:100].lower(), known, 1):
        return f"Did you mean {shown(close[0])}? "
    return ""
