"""Learn word scores: a ridge regression of the Newton steps on tf-idf vectors, out of fold."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from gbdt_core.compute.arrays import Bools, Floats, Ints
from gbdt_core.data.folds import assign_folds
from gbdt_core.data.text import Corpus, Terms, Texts, are_phrases
from gbdt_core.features.base import Fitted, TrainingRows
from gbdt_core.features.pooling import MIN_SHARING_ROWS
from gbdt_core.features.target_statistics import MANY_LEVELS, gradients_at_base
from gbdt_core.features.words import Vocabulary, WordScore, grams_of, term_matrix

_FOLDS = 5
_MOST_LEARNT = 100_000  # of words, and as many pairs: the commonest
_MOST_KEPT = 50_000  # of terms, and as many n-grams: those that weigh most
_PENALTY = 0.5  # of the ridge, where an average text has a squared length of 1
_MAX_STEPS = 150  # of conjugate gradients
_PATIENCE = 8  # steps, over which the gain is judged
# These two are shares of the loss that perfect scores would save.
_LEAST_GAIN = 2e-4  # a smaller fall of the held-out loss earns no more steps
_OVERFITTING = 1e-2  # a rise of the held-out loss by this much ends the search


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
    """Offer those scores that predict held-out rows better than the trees could without them."""
    if not by_column:
        return
    data, columns = rows.data, rows.data.schema.columns
    by_output = gradients_at_base(rows)
    folds = assign_folds(np.zeros(len(data)), rows.fold_groups, _FOLDS, rows.seed)
    for rank, (source, texts) in enumerate(by_column.items()):
        known = np.flatnonzero(texts.positions >= 0)
        distinct, by_row = np.unique(texts.positions[known], return_inverse=True)
        if len(distinct) < 2 or rows.monotone[source]:
            continue
        groups = known if rows.fold_groups is None else rows.fold_groups[known]
        tf_idf = _TfIdf(texts.corpus.terms, distinct, _count_groups(by_row, groups))
        levels = Corpus(columns[source].levels)
        for k, (output, (gradients, hessians)) in enumerate(by_output.items()):
            ridge = _Ridge(by_row, folds[known], gradients[known], hessians[known])
            fit = ridge.solve(tf_idf)
            # A category's own statistics serve well enough, unless its words clearly do better.
            is_useful = ridge.beats_means(fit.out_of_fold) if levels.texts else fit.weights.any()
            if is_useful:
                out_of_fold = np.full(len(data), np.nan)
                out_of_fold[known] = fit.out_of_fold
                vocabulary = tf_idf.vocabulary(fit.weights)
                stored_position = len(columns) + rank * len(by_output) + k
                score = WordScore.of_column(source, levels, vocabulary, output, stored_position)
                yield score, out_of_fold


def _count_groups(texts: Ints, groups: Ints) -> Ints:
    """Return how many distinct groups [text] have each text, given both for each row."""
    n_texts = texts.max() + 1
    pairs = np.unique(groups.astype(np.int64) * n_texts + texts)
    return np.bincount(pairs % n_texts)


class _TfIdf:
    """The tf-idf vectors of some texts, with an axis for each word, pair of words and n-gram.

    The matrix [text, axis] is never built. It is the product of [text, term] and
    [term, axis], which together are several times smaller, since a word's n-grams are listed once.

    A rare term or n-gram may be somebody's name or number, so it has no weight. A rare word still
    counts through its common n-grams. `repeats` [text] says how often each text counts toward that.
    """

    def __init__(self, terms: Terms, texts: Ints, repeats: Ints) -> None:
        matrix = term_matrix(terms, texts)
        n_words = len(terms.words)
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        is_common = _are_common(matrix, repeats)
        words = _largest(counts[:n_words], _MOST_LEARNT)
        pairs = n_words + _largest((counts * is_common)[n_words:], _MOST_LEARNT)
        chosen = np.concatenate([words, pairs])
        self._texts = matrix[:, chosen]
        del matrix
        self._terms = terms.spelt(chosen)
        self._counts = counts[chosen]
        self._is_common = is_common[chosen]
        self._grams, grams = _gram_matrix(self._terms[: len(words)], len(chosen))
        self._gram_counts = np.minimum(grams.T @ self._counts, len(texts))

        rare = np.flatnonzero(~self._is_common)
        is_common_gram = _are_common(self._texts[:, rare] @ grams[rare], repeats)
        is_common_gram |= grams.T @ self._is_common > 0
        term_idf = _idf(self._counts, len(texts)) * self._is_common
        gram_idf = _idf(self._gram_counts, len(texts)) * is_common_gram

        # Terms and n-grams each make half of the average text's squared length.
        squares = np.bincount(self._texts.indices, self._texts.data**2, len(chosen)) / len(texts)
        term_idf /= np.sqrt(2 * (squares * term_idf**2).sum() or 1)
        gram_idf /= np.sqrt(2 * (squares * (grams.power(2) @ gram_idf**2)).sum() or 1)
        self._gram_idf = gram_idf
        self._term_vectors = hstack([diags_array(term_idf), grams @ diags_array(gram_idf)], "csr")

    def scores(self, weights: Floats) -> Floats:
        """Return the texts' scores [text, fit], given the weights [axis, fit]."""
        return np.asarray(self._texts @ (self._term_vectors @ weights))

    def sums(self, by_text: Floats) -> Floats:
        """Return the sums [axis, fit] of each text's vector times some numbers [text, fit]."""
        return np.asarray(self._term_vectors.T @ (self._texts.T @ by_text))

    def vocabulary(self, weights: Floats) -> Vocabulary:
        """Return what scores any text, given the weights [axis]."""
        of_terms = (self._term_vectors @ weights) * self._is_common
        of_grams = weights[len(self._terms) :] * self._gram_idf
        return Vocabulary(
            _most_influential(self._terms, of_terms, self._counts),
            _most_influential(self._grams, of_grams, self._gram_counts),
        )


def _are_common(matrix: csr_array, repeats: Ints) -> Bools:
    """Say of each column of a matrix [text, column] whether enough texts have an entry there."""
    by_entry = np.repeat(repeats, np.diff(matrix.indptr))
    return np.bincount(matrix.indices, by_entry, matrix.shape[1]) >= MIN_SHARING_ROWS


class _Fit(NamedTuple):
    weights: Floats  # [axis], of the fit on all rows; all 0 if no step gained on held-out rows
    out_of_fold: Floats  # [row]


class _Ridge:
    """The ridge regressions of one output: one without each fold, and lastly one on all rows.

    Each row has the position of its text, its fold, and its weighted gradient and hessian.
    """

    def __init__(self, texts: Ints, folds: Ints, gradients: Floats, hessians: Floats) -> None:
        self._places = texts, folds  # of each row, in a matrix [text, fit]
        unit = hessians.mean() or 1.0
        self._gradients = gradients / unit
        self._hessians = hessians / unit
        self._g, self._h = self._sums(self._gradients), self._sums(self._hessians)

    def solve(self, tf_idf: _TfIdf) -> _Fit:
        """Return the step of conjugate gradients with the least held-out loss.

        Stopping early adds to the penalty where the text says little, so no search for one is run.
        """
        attainable = _ratio(self._gradients**2, self._hessians).sum() / 2
        fits = self._steps(tf_idf)
        best = next(fits)
        least = [0.0]  # the least held-out loss so far, after each step
        for fit in islice(fits, _MAX_STEPS):
            loss = self._losses(fit.out_of_fold).sum()
            if loss < least[-1]:
                best = fit
            least.append(min(loss, least[-1]))
            if loss - least[-1] > _OVERFITTING * attainable:
                break
            recent_gain = least[-_PATIENCE - 1] - least[-1] if len(least) > _PATIENCE else np.inf
            if recent_gain <= _LEAST_GAIN * attainable:
                break
        return best

    def beats_means(self, out_of_fold: Floats) -> bool:
        """Say whether held-out scores [row] clearly beat the shrunken means of equal texts."""
        means = (-self._g / (self._h + prior) for prior in (1, 5, 25, 100))
        rival = min((self._losses(each[self._places]) for each in means), key=np.sum)
        gains = rival - self._losses(out_of_fold)
        standard_error = np.sqrt(len(gains)) * gains.std()
        return bool(gains.sum() > 2 * standard_error)

    def _steps(self, tf_idf: _TfIdf) -> Iterator[_Fit]:
        """Yield the fit before the first step of conjugate gradients, and after each.

        With X the tf-idf vectors and H the hessians, this solves (X'HX + penalty) w = -X'g for all
        fits at once. In this form every step lowers the penalised loss, however many texts there
        are. It calls no BLAS, whose sums depend on the number of threads.
        """
        residual = tf_idf.sums(-self._g)
        direction = residual
        size = (residual**2).sum(axis=0)
        weights = np.zeros_like(residual)
        scores = np.zeros_like(self._g)
        while True:
            yield _Fit(weights[:, -1], scores[self._places])
            moved = tf_idf.scores(direction)
            product = tf_idf.sums(self._h * moved) + _PENALTY * direction
            step = _ratio(size, (direction * product).sum(axis=0))
            weights = weights + step * direction
            scores = scores + step * moved
            residual = residual - step * product
            previous_size = size
            size = (residual**2).sum(axis=0)
            direction = residual + _ratio(size, previous_size) * direction

    def _sums(self, by_row: Floats) -> Floats:
        """Return the sums [text, fit] over the rows that each fit learns from."""
        texts, _ = self._places
        held_out = np.zeros((texts.max() + 1, _FOLDS + 1))
        np.add.at(held_out, self._places, by_row)
        sums: Floats = held_out.sum(axis=1, keepdims=True) - held_out
        return sums

    def _losses(self, scores: Floats) -> Floats:
        """Return how adding these scores changes each row's loss, to the second order."""
        return scores * (self._gradients + self._hessians * scores / 2)


def _gram_matrix(words: list[str], n_terms: int) -> tuple[list[str], csr_array]:
    """Return the n-grams of the words, which are the first terms, and counts [term, n-gram]."""
    positions: dict[str, int] = {}
    found = []
    starts = [0]
    for word in words:
        found += [positions.setdefault(gram, len(positions)) for gram in grams_of(word)]
        starts.append(len(found))
    starts += [len(found)] * (n_terms - len(words))
    matrix = csr_array((np.ones(len(found)), found, starts), (n_terms, len(positions)))
    matrix.sum_duplicates()
    return list(positions), matrix


def _most_influential(names: list[str], weights: Floats, counts: Ints) -> dict[str, float]:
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
