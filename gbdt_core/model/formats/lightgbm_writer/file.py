"""Put the file together: a header, the trees, the params, and the categories' values."""

import json
import re
from collections.abc import Sequence

import numpy as np

from gbdt_core.data.reading import CategoryReading, readings_of
from gbdt_core.model import Model
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.model.formats.lightgbm_writer.categories import Codes
from gbdt_core.model.formats.lightgbm_writer.refusals import check_model
from gbdt_core.model.formats.lightgbm_writer.trees import Fields, TreeWriter
from gbdt_core.objectives import Objective

# Only the link bears on a prediction, so any other loss takes the usual objective of its link.
_BY_LOSS = {
    "absolute_error": "regression_l1",
    "huber": "huber",
    "quantile": "quantile",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "lambdarank": "lambdarank",
}
_BY_LINK = {"identity": "regression", "log": "poisson", "logit": "cross_entropy"}
_BY_TASK = {
    "binary": "binary",
    "multiclass": "multiclass",
    "multilabel": "multiclassova",
    "multioutput": "custom",  # LightGBM then answers with the raw scores
}
# Blanks part the names in the file, and LightGBM copies names into JSON without escaping them.
_NOT_IN_A_NAME = re.compile(r'[\x00-\x20"\\]')


def write_lightgbm(model: Model) -> bytes:
    """Return the text that `lightgbm.Booster` loads. Its features are the model's columns."""
    forest = _with_a_round(model.forest.without_unused_inputs())
    check_model(model, forest)
    columns = model.schema.columns
    codes = {
        j: Codes.of(reading)
        for j, reading in enumerate(readings_of(model.schema))
        if isinstance(reading, CategoryReading)
    }
    writer = TreeWriter(forest, codes)
    trees = [f"Tree={i}\n{_lines(writer.fields(i))}\n\n" for i in range(forest.n_trees)]

    objective = _objective_name(model.objective)
    header: Fields = {
        "version": "v4",
        "num_class": forest.n_outputs,
        "num_tree_per_iteration": forest.n_outputs,
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
    }
    if objective != "custom":
        header["objective"] = _with_settings(objective, forest.n_outputs)
    header["feature_names"] = " ".join(_feature_names([column.name for column in columns]))
    header["feature_infos"] = " ".join(_feature_info(codes.get(j)) for j in range(len(columns)))
    header["tree_sizes"] = list(map(len, trees))

    params = f"[boosting: gbdt]\n[objective: {objective}]\n[num_class: {forest.n_outputs}]\n"
    values = json.dumps([each.values for each in codes.values()])
    parts = [
        f"tree\n{_lines(header)}\n",
        *trees,
        "end of trees\n\n",
        f"parameters:\n{params}\nend of parameters\n\n",
        f"pandas_categorical:{values}\n",
    ]
    return "".join(parts).encode()


def _with_a_round(forest: Forest) -> Forest:
    """Give a forest without trees a round of lone leaves, which can hold its base value."""
    if forest.n_trees:
        return forest
    leaf = np.zeros(1, NODE)
    leaf["input"] = -1
    leaves = [leaf] * forest.n_outputs
    return Forest.from_trees(forest.features, forest.base, leaves, forest.category_bits)


def _lines(fields: Fields) -> str:
    """Return a `key=value` line for each field. Numbers get all the digits that they need."""
    lines = []
    for key, value in fields.items():
        words = [value] if isinstance(value, str) else map(str, np.ravel(value).tolist())
        lines.append(f"{key}={' '.join(words)}\n")
    return "".join(lines)


def _objective_name(objective: Objective) -> str:
    if objective.target.task in _BY_TASK:
        return _BY_TASK[objective.target.task]
    return _BY_LOSS.get(objective.loss) or _BY_LINK[objective.link.name]


def _with_settings(objective: str, n_outputs: int) -> str:
    """Return an objective's name with the settings that LightGBM wants after it."""
    words = [objective]
    if objective in ("multiclass", "multiclassova"):
        words.append(f"num_class:{n_outputs}")
    if objective in ("binary", "multiclassova"):
        words.append("sigmoid:1")
    return " ".join(words)


def _feature_names(names: Sequence[str]) -> list[str]:
    """Return the names with an underscore for each character that the format cannot hold."""
    taken = set(names)
    written = []
    for name in names:
        allowed = _NOT_IN_A_NAME.sub("_", name) or "_"
        while allowed != name and allowed in taken:
            allowed += "_"
        taken.add(allowed)
        written.append(allowed)
    return written


def _feature_info(codes: Codes | None) -> str:
    """Return a category's codes, or a number's range, which must not give its extremes away."""
    if codes is None:
        return "[-inf:inf]"
    return ":".join(map(str, range(-1, len(codes.values))))
