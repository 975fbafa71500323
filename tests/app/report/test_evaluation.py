"""The report with a test table, segments and notes."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from app.cli import main
from tests.app.samples import refusal

MARKUP = '</p><script>alert("x")</script>{{ 7 * 7 }}'


def people(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=200)
    region = ["Ann Smith", *random.choice(["north", MARKUP], 199)]
    amount = np.exp(x / 2 + random.normal(size=200) / 4)
    return pd.DataFrame({"x": x, "region": region, "amount": amount, "late": amount > 1})


TEST = people(1)


def fitted(train, target, **options):
    data = people(0).to_dict("list")
    return train(data=data, target=target, columns=["x"], **{"n_estimators": 5} | options)["id"]


def post(client, model, **options):
    return client.post(f"/models/{model}/report", json={"data": TEST.to_dict("list"), **options})


def rows_of(page, name):
    rows = [re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>.*?</tr>", page)]
    return [row[1:] for row in rows if row and html.unescape(row[0]) == name]


def figure(cell):
    value, low, high = map(float, re.fullmatch(r"(\S+) \((\S+) to (\S+)\)", cell).groups())
    assert low <= value <= high
    return pytest.approx(value, rel=1e-3)


def test_segments_have_the_tables_own_means_and_rates(client, train):
    model = fitted(train, "late")
    page = post(client, model, by=["region", "x"], threshold=0.55).raise_for_status().text
    scored = client.post(f"/models/{model}/predict", json={"data": {"x": TEST.x.tolist()}}).json()
    north = TEST.assign(p=np.array(scored["probabilities"])[:, 1]).query("region == 'north'")
    means, rates, _ = rows_of(page, "north")
    assert [len(north), north.late.mean(), north.p.mean()] == [
        int(means[0]),
        *map(figure, means[1:]),
    ]
    selected = north.p > 0.55
    expected = [selected.mean(), selected[~north.late].mean(), 1 - selected[north.late].mean()]
    assert expected == [*map(figure, rates[1:])]
    assert "<h2>By x</h2>" in page
    assert "Ann Smith" not in page


def test_notes_and_levels_stay_text(client, train):
    notes = f"{MARKUP}\n\n  {'word ' * 2000}end"
    answer = post(client, fitted(train, "amount"), by="region", notes=notes)
    assert "<script" not in answer.text
    assert notes in html.unescape(answer.text)
    assert len(rows_of(answer.text, MARKUP)) == 2
    assert "Actual against predicted, by decile" in answer.text
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_comparison_says_which_model_is_better(client, train):
    weak = fitted(train, "amount", n_estimators=1)
    page = post(client, fitted(train, "amount", n_estimators=30), against=weak).text
    assert rows_of(page.partition("Against another model")[2], "rmse")[0][-1] == "This model"


def test_an_unknown_column_is_refused(client, train):
    assert refusal(post(client, fitted(train, "late"), by=["town"]), 422)["column"] == "town"


def test_the_command_line_sends_a_table_columns_and_notes(server, train, tmp_path):
    TEST.to_csv(table := tmp_path / "test.csv", index=False)
    output = tmp_path / "report.html"
    command = ["report", fitted(train, "amount"), str(output), "--url", server.url]
    main([*command, "--data", str(table), "--by", "region", "--by", "late", "--notes", '["a", 1]'])
    page = html.unescape(output.read_text())
    assert all(part in page for part in ("By region", "By late", '["a", 1]', "on 200 rows"))
    main(command)
    assert "The test table" not in output.read_text()
