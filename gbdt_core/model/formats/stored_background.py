"""A model's background rows as one stored matrix.

The matrix has the schema's columns and, after them, one for each word score. It holds the scores of
the rows' texts so that it need not hold the texts.
"""

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data import Encoded
from gbdt_core.errors import malformed
from gbdt_core.features import Features
from gbdt_core.features.target_statistics import MAX_OUTPUTS
from gbdt_core.features.words import WordScore
from gbdt_core.limits import BACKGROUND_ROWS


def store_background(background: Encoded | None, features: Features) -> Floats | None:
    """Return the stored matrix of a background, or None if the model has none."""
    if background is None:
        return None
    scores = _word_scores(features)
    n_rows, n_columns = background.values.shape
    matrix = np.full((n_rows, _width(scores, n_columns)), np.nan)
    matrix[:, :n_columns] = background.values
    positions = [score.stored_position for score in scores]
    matrix[:, positions] = Features(scores).transform(background)
    return matrix


def restore_background(matrix: Floats | None, features: Features, n_columns: int) -> Encoded | None:
    """Undo `store_background` for a schema of `n_columns` columns, or refuse what does not fit."""
    scores = _word_scores(features)
    spare = range(n_columns, n_columns * (1 + MAX_OUTPUTS))
    if not all(score.stored_position in spare for score in scores):
        raise malformed("a word score has no column of its own")
    if matrix is None:
        return None
    if not 0 < len(matrix) <= BACKGROUND_ROWS or matrix.shape[1] != _width(scores, n_columns):
        raise malformed("its background rows do not fit its columns")
    return Encoded(
        np.ascontiguousarray(matrix[:, :n_columns]),
        text_inputs={score: matrix[:, score.stored_position] for score in scores},
    )


def _word_scores(features: Features) -> list[WordScore]:
    return [each for each in features.transforms if isinstance(each, WordScore)]


def _width(scores: list[WordScore], n_columns: int) -> int:
    return max((score.stored_position + 1 for score in scores), default=n_columns)
