import io
import json
import subprocess
import sys

import lightgbm
import onnx
import polars as pl
import pytest

from app.cli import main
from tests.app.samples import QUICK


@pytest.fixture
def gbdt(server, tmp_path, monkeypatch, capfd):
    """Runs a command line in a folder that holds homes.csv, and returns what it printed."""
    rows = [f"{i},{20 + i},{'ab'[i % 2]},{i // 10 + 3 * (i % 2) + 0.5}" for i in range(60)]
    (tmp_path / "homes.csv").write_text("\n".join(["id,area,city,price", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GBDT_URL", server.url)

    def run(line):
        main(line.split())
        return capfd.readouterr()

    return run


def test_from_a_file_to_a_released_model(gbdt, client):
    *_, city, price = map(str.split, gbdt("inspect homes.csv --target price").out.splitlines())
    assert (city[:5], price[2]) == (["city", "category", "feature", "0", "2"], "target")

    trained = gbdt(
        "train --n-estimators 9 homes.csv --target price --ignore id --trace --folds=2 "
        "--monotone area:1 --tags cli --tags b --name homes"
    )
    assert "validation  rmse" in trained.err
    model = trained.out.strip()
    shown = json.loads(gbdt(f"show {model}").out)
    assert shown["params"] == {"n_estimators": 9, "folds": 2, "monotone": {"area": 1}}
    assert (shown["has_trace"], sorted(shown["tags"])) == (True, ["b", "cli"])

    gbdt(f"alias cli-homes {model}")
    header, row = gbdt("models --tag cli").out.splitlines()
    listed = dict(zip(header.split(), row.split(), strict=True))
    assert (listed["ID"], listed["STATUS"], listed["ALIASES"]) == (model, "ready", "cli-homes")

    scored = pl.read_csv(io.StringIO(gbdt("predict cli-homes homes.csv --keep id").out))
    direct = client.post(f"/models/{model}/predict", json={"data": {"area": 20, "city": "a"}})
    assert scored["id"].to_list() == list(range(60))
    assert scored["prediction"][0] == direct.json()["predictions"][0]
    gbdt("explain cli-homes homes.csv -o why.parquet")
    assert {"effect_area", "effect_city"} < set(pl.read_parquet("why.parquet").columns)
    assert json.loads(gbdt("evaluate cli-homes homes.csv").out)["n_rows"] == 60

    gbdt("export cli-homes homes.onnx")
    assert [each.name for each in onnx.load("homes.onnx").graph.input] == ["area", "city"]
    for arguments in ("homes.lightgbm", "homes.txt --format lightgbm"):
        gbdt(f"export cli-homes {arguments}")
        assert lightgbm.Booster(model_file=arguments.split()[0]).feature_name() == ["area", "city"]
    gbdt("export cli-homes homes.json")
    copy = gbdt("import homes.json --name copied").out.strip()
    assert client.get(f"/models/{copy}").json()["name"] == "copied"
    gbdt(f"delete {copy}")
    assert client.get(f"/models/{copy}").status_code == 404


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train homes.csv --target prize", "prize"),
        ("train homes.csv --target price --num-leaves 3", "max_leaves"),
        ("train homes.csv --target \x1b[2J", r"\\x1b\[2J"),
        ("train absent.csv --target price", "absent.csv"),
        ("predict nothing homes.csv", "nothing"),
        ("import homes.csv --format lightgbm", "LightGBM"),
        ("models --url nonsense", "GBDT_URL"),
        ("models --url http://127.0.0.1:port", "GBDT_URL"),
    ],
)
def test_a_refusal_is_one_line(gbdt, line, message):
    with pytest.raises(SystemExit, match=f"^gbdt: .*{message}"):
        gbdt(line)


def test_a_bad_setting_is_named(gbdt, capfd):
    with pytest.raises(SystemExit, match="2"):
        gbdt("serve --workers 0")
    assert "GBDT_WORKERS" in capfd.readouterr().err


def test_it_starts_without_the_heavy_libraries():
    code = "import sys, app.cli, gbdt_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numba", "numpy", "polars", "fastapi", "sklearn"}.isdisjoint(loaded)


def test_json_is_printed_in_ascii(server, train, capsys):
    name = "é \x7f\x9b \N{DECIDUOUS TREE}"
    main(["show", train(**QUICK, name=name)["id"], "--url", server.url])
    assert f'\n  "name": {json.dumps(name)},\n' in capsys.readouterr().out


def test_a_planners_forecast(gbdt, tmp_path):
    rows = [f"{2020 + i // 12},{i % 12 + 1},{i * 7 % 3},{i % 5},{9 + i * 7 % 3}" for i in range(48)]
    (tmp_path / "sales.csv").write_text("\n".join(["year,month,promo,visits,sales", *rows]))
    (tmp_path / "plans.csv").write_text("year,month,promo\n2024,1,2\n2024,2,0")
    options = "--task forecast --target sales --time year --time month --known-ahead promo"
    assert "Known ahead: promo.\nPast only: visits." in gbdt(f"inspect sales.csv {options}").err

    trained = gbdt(f"train sales.csv {options} --horizon 2 --n-estimators 3 --holidays US")
    assert "wape" in trained.err
    model = trained.out.strip()
    forecast = gbdt(f"forecast {model} plans.csv --quantiles 0.1,0.9").out
    header, first, _ = forecast.splitlines()
    assert header == "time,prediction,quantile_0.1,quantile_0.9"
    assert first.startswith("2024-01-01,")
    by_step = json.loads(gbdt(f"evaluate {model} sales.csv --by step").out)["by"]
    assert [segment["value"] for segment in by_step] == ["1", "2"]
    gbdt(f"report {model} report.html")
    assert "past_only" in (tmp_path / "report.html").read_text()
