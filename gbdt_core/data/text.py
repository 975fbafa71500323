"""Free text: how a column of it is recognised and held, and how it is cut into words."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gbdt_core.compute.arrays import Floats, Ints
from gbdt_core.data.table.cells import NEVER_A_LEVEL, Cells, distinct_texts

# These scripts put no spaces between words, so each character stands for one. Polars matches the
# patterns, since Python's own `\w` would break an Indic word at each vowel sign.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[\w--[{_UNSPACED}]]{{1,40}}|\S"
_PHRASE = rf"[\p{{L}}\p{{M}}]\W*\s\W*\p{{L}}|(?:\p{{L}}\w*\W*\s){{2}}\p{{L}}|[{_UNSPACED}]{{2}}"
_PHRASE_SHARE = 1 / 3
_PHRASE_SAMPLE = 1_000


class Terms(NamedTuple):
    """The terms that some texts contain: first their words, and then the pairs of adjacent words.

    Words are sorted, so a text's terms are in one order whichever texts it comes with.
    """

    words: list[str]
    pairs: NDArray[np.int32]  # [pair, 2]: positions in `words`
    starts: Ints  # where each text's terms begin in `found`, and lastly `len(found)`
    found: NDArray[np.int32]  # each text's distinct terms, in order
    n_words: Ints  # [text]: how many of its terms are words

    def spelt(self, terms: Ints) -> list[str]:
        """Return the terms at these ascending positions. A pair has a space between its words."""
        words = self.words
        n_words = len(self.words)
        pairs = self.pairs[terms[terms >= n_words] - n_words].T.tolist()
        singles = [words[term] for term in terms[terms < n_words].tolist()]
        return singles + [f"{words[a]} {words[b]}" for a, b in zip(*pairs, strict=True)]


@dataclass(frozen=True, eq=False)
class Corpus:
    """The distinct texts of a column. All folds share it, so they are cut into words only once."""

    texts: Sequence[str]

    @cached_property
    def terms(self) -> Terms:
        """The terms of each text, without regard to letter case."""
        words, sequence, lengths = _words(self.texts)
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        follows = owners[1:] == owners[:-1]
        keys = sequence[:-1][follows].astype(np.int64) * len(words) + sequence[1:][follows]
        keys, pair_sequence = np.unique(keys, return_inverse=True)
        pairs = np.column_stack(np.divmod(keys, len(words) or 1)).astype(np.int32)

        # One sort of (text, term) puts each text's terms in order, and shows those that repeat.
        entries = np.concatenate([owners, owners[1:][follows]], dtype=np.int64) << 32
        entries[: len(sequence)] += sequence
        entries[len(sequence) :] += len(words) + pair_sequence
        del keys, pair_sequence
        entries.sort()
        entries = entries[np.append(True, entries[1:] != entries[:-1])[: len(entries)]]
        firsts = np.arange(len(lengths) + 1) << 32
        starts = np.searchsorted(entries, firsts)
        n_words = np.searchsorted(entries, firsts[:-1] + len(words)) - starts[:-1]
        return Terms(words, pairs, starts, entries.astype(np.int32), n_words)


@dataclass(frozen=True, eq=False)
class Texts:
    """The text of each row of one column."""

    corpus: Corpus
    positions: Ints  # [row]: in the corpus, or -1 if the row has no text

    @classmethod
    def of_cells(cls, cells: Cells) -> Self:
        """Return the texts of a column's cells. An empty cell is missing."""
        found, codes = distinct_texts(cells)
        texts = sorted({text for text in found if text[:9].lower() not in NEVER_A_LEVEL})
        position = {text: i for i, text in enumerate(texts)}
        positions = np.array([position.get(text, -1) for text in found], np.int64)
        return cls(Corpus(texts), positions[codes])

    @classmethod
    def of_levels(cls, levels: Sequence[str], values: Floats) -> Self:
        """Return the texts of a category, given its encoded `values` [row]."""
        return cls(Corpus(levels), np.nan_to_num(values, nan=-1).astype(np.int64))

    def __getitem__(self, row: int) -> str | None:
        return None if self.positions[row] < 0 else self.corpus.texts[self.positions[row]]

    def take(self, rows: Ints | slice) -> Self:
        """Return the texts of the rows at these positions."""
        return type(self)(self.corpus, self.positions[rows])

    def values(self) -> Floats:
        """Return what stands for each text in an encoded matrix, or NaN if it is missing.

        The whole part is its length. The fraction is its checksum, so that digests and the search
        for duplicate rows can tell texts apart.
        """
        texts = self.corpus.texts
        numbers = [len(t) + zlib.crc32(t.encode(errors="replace")) / 2**32 for t in texts]
        return np.append(numbers, np.nan)[self.positions]


def are_phrases(texts: Sequence[str]) -> bool:
    """Say whether these distinct texts are prose, titles or names, rather than codes."""
    sample = pl.Series(texts[:: len(texts) // _PHRASE_SAMPLE + 1], dtype=pl.String)
    return bool(sample.str.contains(_PHRASE).sum() > _PHRASE_SHARE * len(sample))


def _words(texts: Sequence[str]) -> tuple[list[str], NDArray[np.int32], Ints]:
    """Return the distinct words, all the texts' words as positions there, and each text's count."""
    folded = pl.Series(texts, dtype=pl.String).str.normalize("NFKC").str.to_lowercase()
    by_text = folded.str.extract_all(_WORD)
    lengths = by_text.list.len().to_numpy().astype(np.int64)
    sequence = by_text.filter(lengths > 0).explode(empty_as_null=False)
    words = sequence.unique().sort()
    positions = sequence.cast(pl.Enum(words)).to_physical().to_numpy()
    return words.to_list(), positions.astype(np.int32), lengths
