"""With an exposure, the deciles and the Gini index speak of rates."""

import numpy as np
import pytest

from gbdt_core.data import as_table
from gbdt_core.model.evaluate import evaluate
from tests.core.fitting import fit


def test_deciles_are_tenths_of_the_exposure_in_the_order_of_the_rate():
    # The risky half of the exposure comes in short spells, so its rows expect the fewest claims.
    risky = np.repeat([1.0, 0.0], [400, 40])
    years = np.where(risky, 1.0, 10.0)
    claims = np.random.default_rng(0).poisson(np.where(risky, 2.0, 0.5) * years)
    columns = {"risky": risky, "log_years": np.log(years)}
    model = fit(columns, claims, task="regression", offset="log_years", loss="poisson")
    table = as_table(columns | {model.schema.target.name: claims})
    metrics = evaluate(model, table)["metrics"]
    rates = [claims[:400].sum() / 400] * 5 + [claims[400:].sum() / 400] * 5
    assert [row["actual"] for row in metrics["lift"]] == pytest.approx(rates)
    assert metrics["gini"] > 0
