"""Give a trained forest the weight of the rows that reach each node, which SHAP values need."""

from dataclasses import replace

from gbdt_core.compute.arrays import Ints
from gbdt_core.data import Dataset
from gbdt_core.model.forest import Forest
from gbdt_core.model.leaf_weights import leaf_weights, node_weights
from gbdt_core.training.problem import TrainingProblem


def with_node_weights(problem: TrainingProblem, forest: Forest) -> Forest:
    """Return a forest with the weight of the training rows that reach each node.

    SHAP values need those weights. If every tree was grown on all rows, unweighted, the row counts
    that the nodes hold already are those weights, and the forest is returned as it is.
    """
    params = problem.params
    backend = problem.backend
    # A text's inputs are computed out of fold for training, but not for prediction. So a row may
    # now reach another leaf than the one that counted it.
    reads_text = bool(forest.features.text_columns)
    trees_saw_all_rows = params.mode == "plain" and params.subsample in (None, 1)
    if trees_saw_all_rows and not reads_text and problem.data.schema.weight is None:
        return forest

    def weights_of_leaves(data: Dataset, weight: Ints) -> Ints:
        return leaf_weights(forest, data.encoded, weight, backend.pool.size)

    weights = node_weights(forest, backend.leaf_weights(weights_of_leaves), backend.n_rows)
    return replace(forest, weights=weights)
