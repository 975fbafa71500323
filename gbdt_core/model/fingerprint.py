"""The digest by which two models can be told to predict the same."""

import hashlib
import json

import numpy as np

from gbdt_core.data import Schema
from gbdt_core.data.digest import schema_text
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.objectives import Objective


def fingerprint(schema: Schema, forest: Forest, objective: Objective) -> str:
    """Return a digest that two models share if they hold the same trees over the same columns."""
    arrays = []
    plain = []  # for each input, those of its stored values that are no arrays
    for stored in forest.features.to_stored():
        values = [value for value in stored.values() if value is not None]
        arrays += [value for value in values if isinstance(value, np.ndarray)]
        plain.append([value for value in values if not isinstance(value, np.ndarray)])
    # Released fingerprints depend on this text, down to the blanks that `json` writes.
    text = f'[{schema_text(schema)}, {json.dumps(plain)}, "{objective.link.name}"]'
    digest = hashlib.sha256(text.encode())
    fields = [forest.nodes[name] for name in NODE.names or ()]
    for array in (forest.base, forest.tree_starts, forest.category_bits, *arrays, *fields):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
