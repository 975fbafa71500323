"""Learn word scores: a ridge regression of the Newton steps on tf-idf features, out of fold."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.folds import assign_folds
from gbdt_core.data.text import Corpus, Terms, Texts, are_phrases
from gbdt_core.features.base import Fitted, TrainingRows
from gbdt_core.features.target_statistics import MANY_LEVELS, gradients_at_base
from gbdt_core.features.words import Vocabulary, WordScore, grams_of, term_matrix

_FOLDS = 5
_MOST_LEARNT = 100_000  # of words, and as many pairs: the commonest
_MOST_KEPT = 50_000  # of terms, and as many n-grams: those that weigh most
_PENALTY = 0.5  # of the ridge, where an average text has a squared length of 1
_MAX_STEPS, _PATIENCE = 40, 4  # of conjugate gradients


def fit_text_scores(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer the word scores of each text column."""
    return _fit_scores(rows, rows.data.texts)


def fit_word_scores(rows: TrainingRows) -> Iterator[Fitted]:
    """Offer the word scores of each text column, and of each category of many phrases."""
    phrases = {
        j: Texts.of_levels(column.levels, rows.data.values[:, j])
        for j, column in enumerate(rows.data.schema.columns)
        if len(column.levels) > MANY_LEVELS and are_phrases(column.levels)
    }
    return _fit_scores(rows, rows.data.texts | phrases)


def _fit_scores(rows: TrainingRows, by_column: dict[int, Texts]) -> Iterator[Fitted]:
    """Offer those scores that predict held-out rows better than the whole cells do."""
    if not by_column:
        return
    data, columns = rows.data, rows.data.schema.columns
    by_output = gradients_at_base(rows)
    folds = assign_folds(np.zeros(len(data)), data.targets.group, _FOLDS, rows.seed)
    for rank, (source, texts) in enumerate(by_column.items()):
        known = np.flatnonzero(texts.positions >= 0)
        distinct, by_row = np.unique(texts.positions[known], return_inverse=True)
        if len(distinct) < 2 or rows.monotone[source]:
            continue
        features, levels = _TfIdf(texts.corpus.terms, distinct), Corpus(columns[source].levels)
        for k, (output, (gradients, hessians)) in enumerate(by_output.items()):
            problem = _Ridge(by_row, folds[known], gradients[known], hessians[known])
            fit = problem.solve(features)
            # A category's own statistics serve well enough, unless its words clearly do better.
            if problem.is_better(fit.out_of_fold, n_standard_errors=2 if levels.texts else 0):
                out_of_fold = np.full(len(data), np.nan)
                out_of_fold[known] = fit.out_of_fold
                vocabulary = features.vocabulary(fit.dual)
                column = len(columns) + rank * len(by_output) + k
                yield WordScore.of_column(source, levels, vocabulary, output, column), out_of_fold


class _TfIdf:
    """The tf-idf features of some texts: their words, pairs of words and character n-grams.

    The matrix [text, feature] is never built. It is the product of [text, term] and [term,
    feature], which together are several times smaller, since a word's n-grams are listed once.
    """

    def __init__(self, terms: Terms, texts: Ints) -> None:
        matrix, n_words = term_matrix(terms, texts), len(terms.words)
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        words = _largest(counts[:n_words], _MOST_LEARNT)
        pairs = n_words + _largest(counts[n_words:] - 1, _MOST_LEARNT)  # in two texts or more
        chosen = np.concatenate([words, pairs])
        self._texts = matrix[:, chosen]
        del matrix
        self._terms, self._counts = terms.spelt(chosen), counts[chosen]
        self._grams, grams = _gram_matrix(self._terms[: len(words)], len(chosen))
        self._gram_counts = np.minimum(grams.T @ self._counts, len(texts))

        # Terms and n-grams each make half of the average text's squared length.
        squares = np.bincount(self._texts.indices, self._texts.data**2, len(chosen)) / len(texts)
        term_idf, gram_idf = (_idf(n, len(texts)) for n in (self._counts, self._gram_counts))
        term_idf /= np.sqrt(2 * (squares * term_idf**2).sum() or 1)
        gram_idf /= np.sqrt(2 * (squares * (grams.power(2) @ gram_idf**2)).sum() or 1)
        self._gram_idf = gram_idf
        self._features = hstack([diags_array(term_idf), grams @ diags_array(gram_idf)], "csr")

    def scores(self, dual: Floats) -> Floats:
        """Return the texts' scores [text, fit], given dual coefficients [text, fit]."""
        return np.asarray(self._texts @ (self._features @ self._weights(dual)))

    def vocabulary(self, dual: Floats) -> Vocabulary:
        """Return the weights that score any text, given dual coefficients [text]."""
        weights = self._weights(dual)
        of_grams = weights[len(self._terms) :] * self._gram_idf
        return Vocabulary(
            _weightiest(self._terms, self._features @ weights, self._counts),
            _weightiest(self._grams, of_grams, self._gram_counts),
        )

    def _weights(self, dual: Floats) -> Floats:
        return np.asarray(self._features.T @ (self._texts.T @ dual))


class _Fit(NamedTuple):
    dual: Floats  # [text], of the fit on all rows
    out_of_fold: Floats  # [row]


class _Ridge:
    """The ridge regressions of one output: one without each fold, and lastly one on all rows.

    Each row has the position of its text, its fold, and its weighted gradient and hessian.
    """

    def __init__(self, texts: Ints, folds: Ints, gradients: Floats, hessians: Floats) -> None:
        unit, self._cells = hessians.mean() or 1.0, (texts, folds)
        self._gradients, self._hessians = gradients / unit, hessians / unit
        self._g, self._h = self._sums(self._gradients), self._sums(self._hessians)

    def solve(self, features: _TfIdf) -> _Fit:
        """Return the step of conjugate gradients with the least held-out loss.

        Stopping early adds to the penalty where the text says little, so no search for one is run.
        """
        best, least, waited = _Fit(np.zeros(len(self._g)), np.zeros(len(self._gradients))), 0.0, 0
        for dual, scores in islice(self._steps(features), _MAX_STEPS):
            out_of_fold, waited = scores[self._cells], waited + 1
            if (loss := self._losses(out_of_fold).sum()) < least:
                waited *= loss > least * 1.001  # a gain this small does not earn more steps
                best, least = _Fit(dual[:, -1], out_of_fold), loss
            if waited >= _PATIENCE + 4 * (least == 0):
                break
        return best

    def is_better(self, out_of_fold: Floats, n_standard_errors: float) -> bool:
        """Say whether held-out scores [row] beat the shrunken means of equal texts by a margin."""
        means = (-self._g / (self._h + prior) for prior in (1, 5, 25, 100))
        rival = min((self._losses(each[self._cells]) for each in means), key=np.sum)
        gains = rival - self._losses(out_of_fold)
        return bool(gains.sum() > n_standard_errors * np.sqrt(len(gains)) * gains.std())

    def _steps(self, features: _TfIdf) -> Iterator[tuple[Floats, Floats]]:
        """Yield the dual coefficients and the scores, both [text, fit], after each step.

        With S the roots of the hessians and K the texts' kernel, this solves (SKS + penalty) x =
        -g / S for all fits at once. It calls no BLAS, whose sums depend on the number of threads.
        """
        roots = np.sqrt(self._h)
        direction = residual = _ratio(-self._g, roots)
        solution, scores, size = np.zeros_like(roots), np.zeros_like(roots), (residual**2).sum(0)
        while True:
            moved = features.scores(roots * direction)
            product = roots * moved + _PENALTY * direction
            step = _ratio(size, (direction * product).sum(axis=0))
            solution, scores = solution + step * direction, scores + step * moved
            yield roots * solution, scores
            residual = residual - step * product
            before, size = size, (residual**2).sum(axis=0)
            direction = residual + _ratio(size, before) * direction

    def _sums(self, by_row: Floats) -> Floats:
        """Return the sums [text, fit] over the rows that each fit learns from."""
        texts, _ = self._cells
        held_out = np.zeros((texts.max() + 1, _FOLDS + 1))
        np.add.at(held_out, self._cells, by_row)
        sums: Floats = held_out.sum(axis=1, keepdims=True) - held_out
        return sums

    def _losses(self, scores: Floats) -> Floats:
        """Return how adding these scores changes each row's loss, to the second order."""
        return scores * (self._gradients + self._hessians * scores / 2)


def _gram_matrix(words: list[str], n_terms: int) -> tuple[list[str], csr_array]:
    """Return the n-grams of the words, which are the first terms, and counts [term, n-gram]."""
    positions: dict[str, int] = {}
    found, starts = [], [0]
    for word in words:
        found += [positions.setdefault(gram, len(positions)) for gram in grams_of(word)]
        starts.append(len(found))
    starts += [len(found)] * (n_terms - len(words))
    matrix = csr_array((np.ones(len(found)), found, starts), (n_terms, len(positions)))
    matrix.sum_duplicates()
    return list(positions), matrix


def _weightiest(names: list[str], weights: Floats, counts: Ints) -> dict[str, float]:
    """Return the weights that move the training texts' scores most, by name."""
    kept = _largest(np.abs(weights) * np.sqrt(counts), _MOST_KEPT)
    return dict(zip((names[i] for i in kept.tolist()), weights[kept].tolist(), strict=True))


def _largest(amounts: Floats | Ints, most: int) -> Ints:
    """Return the ascending positions of at most so many of the largest amounts above zero."""
    positive = np.flatnonzero(amounts > 0)
    return np.sort(positive[np.argsort(-amounts[positive], kind="stable")[:most]])


def _idf(counts: Ints, n_texts: int) -> Floats:
    return np.log((1 + n_texts) / (1 + counts)) + 1


def _ratio(a: Floats, b: Floats) -> Floats:
    return np.divide(a, b, out=np.zeros_like(a), where=b > 0)
