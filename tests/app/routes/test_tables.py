"""Tables and options through the real service, in every form that it takes."""

import gzip
import io
import json

import pandas as pd
import polars as pl
import pytest

from gbdt_core.limits import Limits
from tests.app.samples import WAVE

FRAME = pd.DataFrame(
    {
        "x": WAVE["x"],
        "city": ["Oslo", "Oslo", "Bergen", "Tromsø"] * 50,
        "zip": ["01234", "1234"] * 100,
        "code": ["1", "2", "A", "2", "1"] * 40,
    }
).assign(y=lambda f: (WAVE["y"] + 3 * (f.zip == "1234") + (f.code == "2")).round(6))
CSV = FRAME.to_csv(index=False).encode()
ROW = {"x": 7, "city": "Oslo", "zip": "1234", "code": "2"}
TRAIN = "/models?target=y&n_estimators=20"


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def body(content, media_type, **headers):
    return {"content": content, "headers": {"content-type": media_type, **headers}}


def forms():
    records, xlsx = FRAME.to_dict("records"), saved(lambda f: FRAME.to_excel(f, index=False))
    features = FRAME.drop(columns="y")
    matrix = {"X": features.to_numpy().tolist(), "y": FRAME.y.tolist()}
    lines, curl = "\n".join(map(json.dumps, records)), "application/x-www-form-urlencoded"
    form = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n%s\r\n--b--\r\n'
    )
    packed = {"content-encoding": "gzip"}
    return {
        "records": {"json": {"data": records}},
        "bare list": {"json": records},
        "columns": {"json": {"data": FRAME.to_dict("list")}},
        "matrix": {"json": matrix | {"feature_names": list(features)}},
        "curl's JSON": body(json.dumps(records), curl),
        "curl's CSV": body(CSV, curl),
        "TSV": body(CSV.replace(b",", b"\t"), "text/tab-separated-values"),
        "charset": body(CSV.decode().encode("cp1252"), "text/csv; charset=cp1252"),
        "JSON Lines": body(lines, "application/x-ndjson"),
        "Parquet": body(saved(FRAME.to_parquet), "application/vnd.apache.parquet"),
        "xlsx": {"files": {"file": ("t.xlsx", xlsx)}},
        "JSON upload": {"files": {"file": ("t.json", json.dumps(records).encode("utf-8-sig"))}},
        "gzip body": body(
            gzip.compress(json.dumps(records).encode()), "application/json", **packed
        ),
        "gzip upload": {"files": {"file": ("t.csv.gz", gzip.compress(CSV))}},
        "gzip form": body(gzip.compress(form % CSV), "multipart/form-data; boundary=b", **packed),
    }


FORMS = forms()


@pytest.fixture(scope="module")
def model(client):
    return client.post(TRAIN, **body(CSV, "text/csv")).raise_for_status().json()


@pytest.fixture(scope="module")
def predict(client, model):
    return lambda query="", **request: client.post(
        f"/models/{model['id']}/predict{query}", **request
    )


def refusal(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_answers(client, model, predict, form):
    again = client.post(TRAIN, **FORMS[form]).json()
    assert again["provenance"] == model["provenance"]
    assert predict(**FORMS[form]).json() == predict(**body(CSV, "text/csv")).json()


def test_columns_are_read_by_name_and_by_the_stored_types(predict):
    alone = predict(json={"data": ROW}).json()["predictions"]
    csv = "extra,CODE,zip,city ,x\nq,2,1234,Oslo,7\nq,1,01234,Bergen,7\nq,2,01234,Oslo,7\n"
    batch = predict(**body(csv, "text/csv")).json()["predictions"]
    assert batch[:1] == alone
    assert batch[0] - batch[2] > 2
    assert predict(json={"X": [7, "Oslo", 1234, 2.0]}).json()["predictions"] == alone
    assert '"code"' in refusal(predict(**body("x,city,zip\n7,Oslo,1234\n", "text/csv")), 422)


def test_a_row_of_nulls_gets_its_own_answer(predict):
    alone = predict(json=[dict.fromkeys(ROW)]).json()
    batch = predict(**body("x,city,zip,code\n7,Oslo,1234,2\n\n,,,\n", "text/csv")).json()
    assert batch["predictions"][1:] == alone["predictions"]
    assert {warning["code"] for warning in alone["warnings"]} == {"unexpected_missing"}


def test_an_unseen_level_is_missing_and_a_new_null_follows_most_rows(client, train, predict):
    unseen, null = (predict(json=[ROW | {"code": code}]).json() for code in ("Z", None))
    assert unseen["predictions"] == null["predictions"]
    assert '"code", row 1: "Z"' in unseen["warnings"][0]["message"]
    for y in ([0.5] * 2 + [9.5] * 8, [9.5] * 8 + [0.5] * 2):
        stump = train(X=list(range(10)), y=y, n_estimators=1, learning_rate=1, max_depth=1)
        answer = client.post(f"/models/{stump['id']}/predict", json={"X": [[None]]}).json()
        assert answer["predictions"] == pytest.approx([9.5])


def test_odd_names_come_back_unchanged(client):
    names = ["a b", "a_b", "x[0]", '"q":', "价格"]
    csv = pd.DataFrame(dict.fromkeys([*names, "y"], (1, 0, 1))).to_csv(index=False)
    model = client.post(TRAIN, **body(csv, "text/csv")).json()
    assert [feature["name"] for feature in model["features"]] == names
    assert repr(model["classes"]) == "[0, 1]"


def test_json_beyond_the_standard(predict):
    def send(x):
        return predict(content=json.dumps([ROW | {"x": "@"}]).replace('"@"', x))

    assert send("NaN").json()["predictions"] == send("null").json()["predictions"]
    assert send("1e999").json()["predictions"] == send("200").json()["predictions"]
    assert "max_nesting" in refusal(send("[" * 100_000), 413)
    assert "max_nesting" in refusal(send("[" * 40 + "]" * 40), 413)
    assert "line 1" in refusal(send('"\\ud800"'), 400)
    assert "duplicate key" in refusal(send('1, "x": 2'), 422)


def test_options_may_stand_anywhere(client):
    options = {"monotone": {"x": 1}, "n_estimators": 3}
    document = {"target": "y", "ignore": ["zip", "city"], "types": {"code": "category"}}
    query = "target=y&ignore=zip&ignore=city&types=code:category&monotone=x:1&n_estimators=3"
    fields = {"ignore": ["zip", "city"], "types.code": "category", "params": json.dumps(options)}
    models = [
        client.post(
            "/models?n_estimators=3", json=FORMS["columns"]["json"] | document | {"params": options}
        ),
        client.post(f"/models?{query}", content=CSV),
        client.post("/models?target=y", files={"file": CSV}, data=fields | {"name": ""}),
    ]
    for model in models:
        assert model.json()["provenance"]["options"] == document | {"params": options}


def test_validation_as_a_file_or_in_the_json(client):
    columns = FRAME[:50].to_dict("list")
    as_file = client.post(
        TRAIN, files={"file": CSV, "validation": FRAME[:50].to_csv(index=False).encode()}
    )
    assert as_file.json()["metrics"]["validation"]["n_rows"] == 50
    for validation in (columns, {"data": columns}):
        inline = client.post(TRAIN, json=FORMS["columns"]["json"] | {"validation": validation})
        assert inline.json()["metrics"] == as_file.json()["metrics"]


@pytest.mark.heavy
def test_a_large_json_body_keeps_its_options(client):
    text = json.dumps({"data": WAVE, "name": "large"}) + " " * 5_000_000
    assert client.post(TRAIN, content=text).json()["name"] == "large"


@pytest.mark.parametrize(
    ("query", "request_", "status", "words"),
    [
        ("&num_leaves=3", {"content": CSV}, 422, 'Did you mean "max_leaves"'),
        ("", {"json": {"instances": [[1]]}}, 422, 'Did you mean "data"? A working JSON body'),
        ("", {"json": {"data": WAVE, "params": {"n_estimators": 9}}}, 422, "given twice"),
        ("&target=x", {"content": CSV}, 422, "given twice"),
        ("&max_depth=deep", {"content": CSV}, 422, 'max_depth is "deep"'),
        ("&monotone=x", {"content": CSV}, 422, "COLUMN:VALUE"),
        ("&encoding=rot13", {"content": CSV}, 422, "cp1252"),
        ("", {"content": CSV.replace(b"\n", b"")}, 422, "--data-binary"),
        ("", {"content": b""}, 400, "no table"),
        ("", {"content": gzip.compress(CSV)[:-20]}, 400, "gzip"),
        ("", body(CSV, "application/xml"), 415, "Send CSV"),
        ("", body(CSV, "multipart/form-data; boundary=b"), 400, "form"),
        ("", {"files": {"table": CSV}}, 422, "as file"),
    ],
)
def test_refusals_give_the_remedy(client, query, request_, status, words):
    assert words in refusal(client.post(TRAIN + query, **request_), status)


def test_the_body_limit_counts_unpacked_bytes(start_app):
    client = start_app(limits=Limits(max_body_bytes=100_000)).client
    packed = gzip.compress(CSV + b"\n" * 100_000)
    for request in ({"content": packed}, {"files": {"file": packed}}):
        assert "GBDT_MAX_BODY_BYTES" in refusal(client.post("/tables/inspect", **request), 413)


def test_inspect_shows_every_column_even_past_a_bad_one(client):
    rows = [
        f"u{i};{i},5;{'forty' if i == 3 else i};03/04/2024;{'NA' if i % 2 else ''};{i % 2}"
        for i in range(40)
    ]
    csv = "\n".join(["id;area;age;day;country;y", *rows])
    answer = client.post("/tables/inspect?target=y", content=csv).json()
    _, area, age, day, _, _ = columns = answer["columns"]
    assert [(column["type"], column["role"]) for column in columns] == [
        ("category", "unused"),
        ("number", "feature"),
        ("number", "unused"),
        ("datetime", "unused"),
        ("category", "unused"),
        ("number", "target"),
    ]
    assert (area["n_distinct"], area["range"], area["samples"][:2]) == (40, [0.5, 39.5], [0.5, 1.5])
    assert 'row 5: "forty"' in age["error"]["message"]
    assert age["missing_share"] == 1 / 40
    assert "date_order" in day["error"]["message"]
    assert (answer["decimal"], answer["target"]["task"]) == (",", "binary")
    assert answer["warnings"][0]["code"] == "id_column"


READERS = {
    "text/csv": lambda content: pl.read_csv(content, schema_overrides={"id": pl.String}),
    "application/x-ndjson": lambda content: pl.read_ndjson(content, infer_schema_length=None),
    "application/vnd.apache.parquet": pl.read_parquet,
}


@pytest.mark.parametrize("media_type", READERS)
def test_a_file_of_several_blocks_is_scored_row_for_row(predict, media_type):
    n_rows = 50_000
    ids = [f"{i:07}" for i in range(n_rows)]
    frame = pl.from_pandas(FRAME).sample(n_rows, with_replacement=True, seed=0)
    frame = frame.with_columns(id=pl.Series(ids), note=pl.lit("n" * 80))
    frame[n_rows - 1, "city"], frame[n_rows - 1, "x"] = "Rome", None
    response = predict("?keep=id", content=frame.write_csv(), headers={"accept": media_type})
    scored = READERS[media_type](response.content)
    assert scored.columns == ["id", "prediction", "warnings"]
    assert scored["id"].to_list() == ids
    assert (
        scored["prediction"][-9:].to_list()
        == predict(json=frame[-9:].to_dicts()).json()["predictions"]
    )
    assert scored["warnings"].null_count() == n_rows - 1
    assert scored["warnings"][-1] == "unseen_category: city; unexpected_missing: x"


def test_a_bad_last_row_is_a_refusal_and_not_half_an_answer(predict):
    csv = "x,city,zip,code,note\n" + f"7,Oslo,1234,2,{'n' * 99}\n" * 50_000 + "oops,Oslo,1234,2,\n"
    assert "row 50002" in refusal(predict(content=csv, headers={"accept": "text/csv"}), 422)


def test_text_in_a_csv_never_becomes_a_formula(predict):
    notes = ["=1+1", " @SUM(A1)", "-2+3", "+x", "\t=1", "-5.5", "plain"]
    rows = [ROW | {"=note": note} for note in notes]
    answer = predict("?keep==note", json=rows, headers={"accept": "text/csv"})
    kept = pd.read_csv(io.BytesIO(answer.content))["'=note"].tolist()
    assert kept == ["'" + note for note in notes[:5]] + notes[5:]
    assert predict("?keep==note", json=rows).json()["kept"] == {"=note": notes}


@pytest.mark.parametrize("media_type", ["application/json", *READERS])
def test_any_json_value_can_be_kept(predict, media_type):
    rows = [ROW | {"id": cell} for cell in (1, "a", None, 2**70, True, [1], {"k": 1})]
    assert predict("?keep=id", json=rows, headers={"accept": media_type}).status_code == 200
    assert '"idd"' in refusal(predict("?keep=idd", json=rows, headers={"accept": media_type}), 422)
