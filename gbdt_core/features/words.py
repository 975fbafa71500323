"""Text as a number: a linear score of its words, pairs of words and character n-grams."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from gbdt_core.compute.arrays import Floats, Ints, StoredFloats
from gbdt_core.data import Column
from gbdt_core.data.text import Corpus, Terms, Texts
from gbdt_core.features.base import Count
from gbdt_core.features.target_statistics import LevelLookup

_GRAM_SIZES = (2, 3, 4, 5)
_LARGEST_WEIGHT = 1e290  # no text is long enough for a sum of these to overflow


class Vocabulary:
    """The weights of terms, and those of character n-grams, which score the words that are new."""

    def __init__(self, terms: Mapping[str, float], grams: Mapping[str, float]) -> None:
        self.terms, self.grams = terms, grams

    def weight(self, term: str) -> float:
        """Return the weight of a word, or of two words with a space between them."""
        if (known := self.terms.get(term)) is not None:
            return known
        if " " in term:
            return 0.0
        return sum(self.grams.get(gram, 0.0) for gram in grams_of(term))

    def score(self, texts: Texts) -> Floats:
        """Return the score of each row's text, or NaN if it has none."""
        terms = texts.corpus.terms
        has_text = texts.positions >= 0
        wanted, by_row = np.unique(texts.positions[has_text], return_inverse=True)
        matrix = term_matrix(terms, wanted)
        used = np.flatnonzero(np.bincount(matrix.indices))
        weights = np.zeros(matrix.shape[1])
        for part in np.array_split(used, len(used) // 100_000 + 1):  # few strings at a time
            weights[part] = list(map(self.weight, terms.spelt(part)))
        scores = np.full(len(has_text), np.nan)
        scores[has_text] = (matrix @ weights)[by_row]
        return scores

    def word_weights(self, texts: Texts, row: int) -> dict[str, float]:
        """Return what each word adds to one row's score, up to a factor. A pair's words share."""
        terms = texts.corpus.terms
        position = texts.positions[row]
        weights: dict[str, float] = {}
        if position >= 0:
            found = terms.found[terms.starts[position] : terms.starts[position + 1]]
            for term in terms.spelt(found.astype(np.int64)):
                words = term.split(" ")
                for word in words:
                    weights[word] = weights.get(word, 0.0) + self.weight(term) / len(words)
        return weights


class WordScore(LevelLookup):
    """The score of a text, or of a category whose levels are phrases, for one output.

    `transform` gives what is known without any text: the score of a known level, and NaN for all
    else. `stored_position` says where a stored background keeps the score of each of its rows.
    """

    kinds = ("words",)
    label = "words"
    reads_text = True

    def __init__(
        self, source: int, lookup: Floats, vocabulary: Vocabulary, output: int, stored_position: int
    ) -> None:
        super().__init__(source, lookup)
        self.vocabulary = vocabulary
        self.output = output
        self.stored_position = stored_position

    @classmethod
    def of_column(
        cls, source: int, levels: Corpus, vocabulary: Vocabulary, output: int, stored_position: int
    ) -> Self:
        """Return the score of a column with these `levels`, of which a text column has none."""
        positions = np.append(np.arange(len(levels.texts)), -1)
        lookup = vocabulary.score(Texts(levels, positions))
        return cls(source, lookup, vocabulary, output, stored_position)

    def transform_texts(self, cells: Floats, texts: Texts) -> Floats:
        return np.where(texts.positions < 0, self.transform(cells), self.vocabulary.score(texts))

    def word_weights(self, texts: Texts, row: int, output: int) -> dict[str, float]:
        return self.vocabulary.word_weights(texts, row) if output == self.output else {}

    def fits(self, *columns: Column) -> bool:
        return super().fits(*columns) or (columns[0].type == "text" and len(self.lookup) == 1)

    def name(self, *names: str) -> str:
        return f"word score of {names[0]}" + (f" for output {self.output}" if self.output else "")

    def to_stored(self) -> dict[str, Any]:
        terms, grams = self.vocabulary.terms, self.vocabulary.grams
        return {
            "source": self.sources[0],
            "kind": "words",
            "output": self.output,
            "column": self.stored_position,
            "lookup": self.lookup,
            "terms": list(terms),
            "term_weights": np.array(list(terms.values()), float),
            "grams": list(grams),
            "gram_weights": np.array(list(grams.values()), float),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        entry = _StoredWordScore.model_validate(stored)
        weights = np.concatenate([entry.term_weights, entry.gram_weights])
        if not (len(entry.lookup) and (np.abs(weights) < _LARGEST_WEIGHT).all()):
            raise ValueError("the weights of its words are not all numbers")
        vocabulary = Vocabulary(
            dict(zip(entry.terms, entry.term_weights.tolist(), strict=True)),
            dict(zip(entry.grams, entry.gram_weights.tolist(), strict=True)),
        )
        return cls(entry.source, entry.lookup, vocabulary, entry.output, entry.column)


class _StoredWordScore(BaseModel):
    source: Count
    output: Count
    column: Count
    lookup: StoredFloats
    terms: list[str]
    term_weights: StoredFloats
    grams: list[str]
    gram_weights: StoredFloats


def grams_of(word: str) -> list[str]:
    """Return the character n-grams of a word, in which a space marks either end."""
    padded = f" {word} "
    return [padded[i : i + n] for n in _GRAM_SIZES for i in range(len(padded) - n + 1)]


def term_matrix(terms: Terms, texts: Ints) -> csr_array:
    """Return which terms the texts at these positions contain, as a sparse matrix [text, term].

    Each row is divided by the root of its number of words, so that long texts do not dominate.
    """
    shape = len(terms.n_words), len(terms.words) + len(terms.pairs)
    starts = terms.starts.astype(np.int32) if len(terms.found) < 2**31 else terms.starts
    present = csr_array((np.ones(len(terms.found), bool), terms.found, starts), shape)[texts]
    scales = np.repeat(1 / np.sqrt(terms.n_words[texts].clip(1)), np.diff(present.indptr))
    return csr_array((scales, present.indices, present.indptr), present.shape)
