"""Trainings that build on a model which is damaged, gone or too large."""

from gbdt_core.limits import DEFAULT_LIMITS
from tests.app.samples import QUICK, refusal


def test_continuing_from_a_model_whose_file_is_gone(server, client, train):
    base = train(**QUICK)["id"]
    (server.data_dir / "models" / f"{base}.joblib").unlink()
    response = client.post("/models", json=QUICK | {"continue_from": base})
    assert refusal(response, 409)["code"] == "model_damaged"
    client.delete(f"/models/{base}")


def test_too_many_added_trees_are_refused_before_the_queue(client, train):
    more = {"continue_from": train(**QUICK)["id"], "n_estimators": DEFAULT_LIMITS.max_trees}
    response = client.post("/models", json=QUICK | more | {"wait": False})
    assert "max_trees" in refusal(response, 413)["detail"]


def test_retraining_a_model_whose_base_is_deleted_says_so(client, train):
    base = train(**QUICK)["id"]
    continued = train(**QUICK, continue_from=base)["id"]
    client.delete(f"/models/{base}").raise_for_status()
    response = client.post(f"/models/{continued}/retrain", json={"data": QUICK["data"]})
    assert f"{base}, which has been deleted" in refusal(response, 409)["detail"]
