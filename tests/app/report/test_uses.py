"""The sentences on a model's uses name the right rows beside each figure."""

import pytest

from app.report.uses import use_sentences
from gbdt_core.training.problem import VALIDATION_TABLE


def figures(rmse, method="5 folds"):
    return {"mae": 0.1, "rmse": rmse, "baseline": {"rmse": 9.0}, "method": method}


def sentences(found=(), given=(), params=(), **metrics):
    return use_sentences(
        {
            "task": "regression",
            "chosen": dict(found),
            "params": dict(params),
            "provenance": {"options": dict(given)},
            "metrics": {"validation": figures(1.5), **metrics},
        }
    )


def test_each_use_that_differs_has_its_figure():
    uses = {"familiar": figures(1.0), "new_entities": figures(3.0)}
    assert sentences(found={"time": "day", "group": "shop"}, uses=uses) == [
        '"day" was found to be the column of time.',
        '"shop" was found to be the column of entities.',
        "On rows like those of training, the RMSE is 1, against 9 for a constant answer.",
        'On new values of "shop", the RMSE is 3, against 9 for a constant answer.',
        'Rows with later dates in "day" were not found to be harder, so they have no figure of '
        "their own.",
    ]


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ({"group": "shop"}, 'new values of "shop"'),
        ({"time": "day"}, 'later dates in "day"'),
        ({"time": "day", "group": "shop"}, 'later dates in "day" with new values of "shop"'),
    ],
)
def test_the_only_figure_of_given_columns_is_not_called_familiar(given, rows):
    *origins, quality = sentences(given=given)
    assert ["was given" in origin for origin in origins] == [True] * len(given)
    assert quality.startswith(f"On {rows}, the RMSE is 1.5,")


def test_nothing_is_claimed_of_uses_that_were_not_measured():
    assert sentences() == []
    assert sentences(given={"time": "day"}, validation=None) == []
    assert sentences(given={"time": "day"}, validation=figures(1.0, VALIDATION_TABLE)) == []
    [sentence] = sentences(params={"holdout": "random"})
    assert "shuffled rows" in sentence
