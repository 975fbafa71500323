"""What identifies a model: the release that made it, and a digest of its trees."""

import hashlib
import json
from importlib.metadata import version

import numpy as np

from gbdt_core.data import Schema
from gbdt_core.data.digest import schema_text
from gbdt_core.model.forest import NODE, Forest
from gbdt_core.objectives import Objective

VERSION = version("gbdt-service")


def fingerprint(schema: Schema, forest: Forest, objective: Objective) -> str:
    """Return a digest that two models share if they hold the same trees over the same columns."""
    inputs = [[v for v in each.values() if v is not None] for each in forest.features.to_stored()]
    arrays = [value for each in inputs for value in each if isinstance(value, np.ndarray)]
    plain = [[value for value in each if not isinstance(value, np.ndarray)] for each in inputs]
    text = f'[{schema_text(schema)}, {json.dumps(plain)}, "{objective.link.name}"]'
    digest = hashlib.sha256(text.encode())
    fields = [forest.nodes[name] for name in NODE.names or ()]
    for array in (forest.base, forest.tree_starts, forest.category_bits, *arrays, *fields):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
