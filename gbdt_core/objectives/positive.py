"""Choose which of two classes precision, recall, average precision and lift speak of."""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gbdt_core.compute.arrays import Floats
from gbdt_core.data.schema import Label, Target, TargetPart
from gbdt_core.data.table.cells import text_of
from gbdt_core.data.table.names import fold

OneTarget = TypeVar("OneTarget", Target, TargetPart)

# The words for yes, each with the words for no that it is paired with.
_NO_FOR_YES = {
    "1": ("0", "-1"),
    "+1": ("0", "-1"),
    "+": ("-",),
    "true": ("false",),
    "t": ("f",),
    "yes": ("no", "n"),
    "y": ("no", "n"),
    "positive": ("negative",),
    "pos": ("neg",),
    "present": ("absent",),
    "ja": ("nein", "nee", "nej", "nei"),
    "j": ("n",),
    "wahr": ("falsch",),
    "oui": ("non",),
    "vrai": ("faux",),
    "si": ("no",),
    "sí": ("no",),
    "sì": ("no",),
    "sim": ("não", "nao"),
    "tak": ("nie",),
    "да": ("нет",),
    "是": ("否",),
    "はい": ("いいえ",),
}
_NEGATIONS = ("no", "not", "non")
_SEPARATORS = re.compile(r"[ _.-]")


def with_positive_class(target: Target, labels: Floats, weight: Floats | None) -> Target:
    """Return a target in which every pair of classes has its `positive_class`.

    `labels` and `weight` are those of the training rows, as in `Targets`.
    """
    if not target.parts:
        return _with_choice(target, labels, weight)
    parts = [_with_choice(part, labels[:, k], weight) for k, part in enumerate(target.parts)]
    return replace(target, parts=tuple(parts))


def choose_positive_class(classes: tuple[Label, ...], share_of_last: float) -> Label:
    """Return the one of two classes that means yes, or else the rarer one, or else the last."""
    first, last = classes
    if _means_yes(last, first):
        return last
    if _means_yes(first, last):
        return first
    # Sums of weights are rounded, and that must not break a tie.
    return first if share_of_last > 0.5 + 1e-9 else last


def _with_choice(target: OneTarget, labels: Floats, weight: Floats | None) -> OneTarget:
    if target.classes is None or len(target.classes) != 2 or target.positive_class is not None:
        return target
    is_known = ~np.isnan(labels)
    if weight is None or not weight[is_known].any():
        weight = np.ones(len(labels))
    share_of_last = float(np.average(labels[is_known], weights=weight[is_known]))
    return replace(target, positive_class=choose_positive_class(target.classes, share_of_last))


def _means_yes(label: Label, other: Label) -> bool:
    """Say whether a label affirms what the other denies, as "spam" does beside "not spam"."""
    yes, no = fold(text_of(label)), fold(text_of(other))
    if no in _NO_FOR_YES.get(yes, ()):
        return True
    denials = [negation + _SEPARATORS.sub("", yes) for negation in _NEGATIONS]
    return _SEPARATORS.sub("", no) in denials
