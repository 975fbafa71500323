"""Wide tables and times in parts, as files and queries give them to a forecast."""

import numpy as np
import pandas as pd
import pytest

from gbdt_core.limits import Limits
from tests.app.samples import refusal

MONTHS = pd.date_range("2017-01-01", periods=36, freq="MS")
SALES = 50.5 + np.arange(36) % 12
CSV = {"content-type": "text/csv"}


def trained(server, query, table):
    address = f"/models?task=forecast&horizon=2&n_estimators=2&{query}"
    response = server.client.post(address, content=table.to_csv(index=False), headers=CSV)
    assert response.status_code == 201, response.text
    return f"/models/{response.json()['id']}"


def test_a_repeated_time_names_its_parts(server):
    table = pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "sales": SALES})
    model = trained(server, "target=sales&time=year&time=month", table)
    answer = server.client.post(f"{model}/forecast", json={"data": [{"year": 2020, "month": 2}]})
    assert answer.json()["times"] == ["2020-02-01"]
    address = "/models?target=sales&time=year&time=month"
    other = server.client.post(address, content=table.to_csv(index=False), headers=CSV)
    assert "Only a forecast" in refusal(other, 422)["detail"]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y%m", "%d.%m.%Y"])
def test_a_header_of_dates_is_no_row_of_values(server, form):
    table = pd.DataFrame([SALES, 2 * SALES], ["a", "b"], MONTHS.strftime(form))
    model = trained(server, "time_in=header&date_order=dmy", table.reset_index(names="shop"))
    newer = f"shop,{pd.Timestamp('2020-01-01').strftime(form)}\nb,101\n"
    answer = server.client.post(f"{model}/forecast", content=newer, headers=CSV).json()
    assert (answer["series"], answer["times"]) == (["b", "b"], ["2020-02-01", "2020-03-01"])


def test_an_answer_past_the_limit_is_refused_as_json_and_given_as_a_table(start_app):
    server = start_app(limits=Limits(max_json_values=100))
    wide = pd.DataFrame({f"s{k}": SALES + k for k in range(20)}).assign(date=MONTHS)
    model = trained(server, "time=date&" + "&".join(f"targets=s{k}" for k in range(20)), wide)
    assert "160 values" in refusal(server.client.post(f"{model}/forecast"), 413)["detail"]
    table = server.client.post(f"{model}/forecast", headers={"accept": "text/csv"})
    assert len(table.text.splitlines()) == 41


def test_a_history_longer_than_any_series(server):
    model = trained(server, "time=date&targets=a", pd.DataFrame({"date": MONTHS, "a": SALES}))
    answer = server.client.post(f"{model}/forecast?history={2**63}")
    assert answer.json()["history"]["values"] == SALES.tolist()
