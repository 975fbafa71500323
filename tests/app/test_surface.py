"""What a release has offered stays. New names may come."""

import json

import pytest

from app.main import create_api
from tests.app.surface import frozen, routes, surface

DOCUMENT = json.dumps(create_api().openapi())


def test_nothing_frozen_is_gone():
    assert len(frozen()) > 500
    assert sorted(frozen() - surface()) == []


def answer_fields(document):
    return document["components"]["schemas"]["Predictions"]["properties"]


@pytest.mark.parametrize(
    "remove",
    [
        lambda document: document["paths"]["/aliases/{alias}"].pop("delete"),
        lambda document: document["paths"]["/models"]["get"]["parameters"].pop(0),
        lambda document: answer_fields(document).pop("offsets"),
        lambda document: answer_fields(document)["link"]["enum"].remove("logit"),
        lambda document: answer_fields(document)["model_id"].update(type="integer"),
    ],
)
def test_a_removal_is_noticed_and_an_addition_is_not(remove):
    document = json.loads(DOCUMENT)
    promised = frozen() & set(routes(document))
    answer_fields(document)["new"] = {"type": "string"}
    assert promised <= set(routes(document))
    remove(document)
    assert not promised <= set(routes(document))
