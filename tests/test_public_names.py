"""What a release made public stays. Anything may be added."""

from pathlib import Path
from typing import TypedDict

import pytest

import gbdt_client
from gbdt_client import Client
from gbdt_core.estimators.base import Estimator
from tests.public_names import public_names

RELEASES = Path(__file__).parent.glob("frozen_names/*.txt")
FROZEN = {line for release in RELEASES for line in release.read_text().splitlines()}


def test_no_public_name_is_lost():
    assert FROZEN
    assert sorted(FROZEN - public_names()) == []


def _set_but_forget(self, *arguments, original=Estimator._set_fitted_attributes):
    original(self, *arguments)
    del self.n_rounds_


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "lost"),
    [
        (gbdt_client, "__all__", ["Client"], "ServiceError"),
        (gbdt_client, "Predictions", TypedDict("Predictions", {}), 'Predictions["link"]'),
        (Estimator, "_set_fitted_attributes", _set_but_forget, "GBDTRegressor.n_rounds_"),
        (Client, "get", lambda self, id: None, "Client.get(model)"),
        (Client, "get", lambda self, *, model: None, "Client.get(model) at 0"),
        (
            Client,
            "models",
            lambda self, name: None,
            "gbdt_client.Client.models(name) may be left out",
        ),
    ],
)
def test_a_change_that_breaks_callers_is_seen(monkeypatch, owner, name, replacement, lost):
    monkeypatch.setattr(owner, name, replacement)
    assert any(line.endswith(lost) for line in FROZEN - public_names())


def test_a_removed_method_is_seen(monkeypatch):
    monkeypatch.delattr(Estimator, "shap_values")
    assert "gbdt_core.GBDTClassifier.shap_values" in FROZEN - public_names()


def test_additions_pass(monkeypatch):
    monkeypatch.setattr(Client, "get", lambda self, model, fields=None: None)
    monkeypatch.setattr(Client, "history", lambda self, model: None, raising=False)
    assert public_names() >= {*FROZEN, "gbdt_client.Client.history"}
