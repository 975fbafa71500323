"""The client, with one method for each thing that people do with the service."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeAlias, cast
from urllib.parse import quote

import httpx
import jiter
from tqdm import tqdm

from gbdt_client.answers import Alias, Explanations, Forecasts, ModelInfo, Predictions
from gbdt_client.bodies import Table, as_fields, table_body
from gbdt_client.errors import ServiceError

File: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = str | ModelInfo  # an id, an alias, or what `train` returned

DEFAULT_URL = "http://127.0.0.1:8000"
_TABLE_TYPES = {
    ".csv": "text/csv",
    ".jsonl": "application/x-ndjson",
    ".parquet": "application/vnd.apache.parquet",
}
_OTHER_FORMATS = {".gz", ".json", ".tsv", ".xls", ".xlsx", ".zip"}  # names that CSV would belie
_BAR = "{desc:<12} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


class Client:
    """A connection to the service. `url` and `api_key` default to GBDT_URL and GBDT_API_KEY.

    Further keywords of a method are the options of its route, such as `max_depth=3`. A refusal
    raises ServiceError.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float = 600
    ) -> None:
        self.url = url or os.environ.get("GBDT_URL") or DEFAULT_URL
        key = api_key or os.environ.get("GBDT_API_KEY")
        self._http = httpx.Client(
            base_url=_checked(self.url),
            headers={"Authorization": f"Bearer {key.strip()}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def inspect(self, data: Table, target: str | None = None, **options: Any) -> dict[str, Any]:
        """Return how a training would read each column of a table."""
        options |= {"target": target}
        return cast(dict[str, Any], self._post_table("/tables/inspect", data, options))

    def train(
        self,
        data: Table = None,
        target: str | None = None,
        *,
        validation: Table = None,
        wait: bool = True,
        progress: bool = True,
        **options: Any,
    ) -> ModelInfo:
        """Train on a table, and return the model. An interrupt while waiting cancels it."""
        if not isinstance(target, str | None):
            detail = "target is the name of a column of the table. With a matrix, give y."
            raise ServiceError({"code": "invalid_option", "detail": detail})
        tables = {"file": data, "validation": validation}
        return self._train("/models", tables, options | {"target": target}, wait, progress)

    def retrain(
        self,
        model: Model,
        data: Table = None,
        *,
        validation: Table = None,
        wait: bool = True,
        progress: bool = True,
        **options: Any,
    ) -> ModelInfo:
        """Train a new model with another's options. `search=False` repeats its choices too."""
        tables = {"file": data, "validation": validation}
        return self._train(f"{_model_path(model)}/retrain", tables, options, wait, progress)

    def _train(
        self,
        path: str,
        tables: dict[str, Table],
        options: dict[str, Any],
        wait: bool,
        progress: bool,
    ) -> ModelInfo:
        if earlier := options.get("continue_from"):
            options["continue_from"] = _id(earlier)
        with table_body(tables, options | {"wait": False}) as body:
            model = cast(ModelInfo, self._json("POST", path, **body))
        if not wait:
            return model
        try:
            return self.wait(model, progress=progress)
        except KeyboardInterrupt:
            self.cancel(model)
            raise
        except ServiceError as error:
            if error.status in (400, 413, 422):  # the caller learns why, so keep no failed record
                self.delete(model)
            raise

    def wait(self, model: Model, *, progress: bool = True) -> ModelInfo:
        """Return the model once it is ready, or raise the reason why it never will be."""
        pause = 0.02
        disable = None if progress else True  # with None, tqdm draws only on a terminal
        with tqdm(total=100, bar_format=_BAR, disable=disable, leave=False) as bar:
            while (info := self.get(model))["status"] in ("queued", "training"):
                state = info["progress"] or {}
                left = state.get("seconds_left")
                bar.n = 100 * state.get("fraction", 0)
                bar.set_postfix_str("" if left is None else f"about {left:.0f} s left", False)
                bar.set_description_str(state.get("stage") or info["status"])
                time.sleep(pause)
                pause = min(1.5 * pause, 0.5)
        if info["status"] != "ready":
            cancelled = {"status": 409, "code": "cancelled", "detail": "Training was cancelled."}
            raise ServiceError(info["error"] or cancelled)
        return info

    def cancel(self, model: Model) -> ModelInfo:
        """Stop a queued or running training, and return its model."""
        return cast(ModelInfo, self._json("POST", f"{_model_path(model)}/cancel"))

    def predict(self, model: Model, data: Table, **options: Any) -> Predictions:
        """Score a table. Each tree's part is left out, unless you pass `contributions="trees"`."""
        options = {"contributions": "none"} | options
        return cast(Predictions, self._post_table(f"{_model_path(model)}/predict", data, options))

    def forecast(self, model: Model, data: Table = None, **options: Any) -> Forecasts:
        """Continue a forecast model's series.

        A table holds newer history, or the steps to forecast with what is known ahead of them.
        """
        options = {"contributions": "none"} | options
        return cast(Forecasts, self._post_table(f"{_model_path(model)}/forecast", data, options))

    def explain(self, model: Model, data: Table = None, **options: Any) -> Explanations:
        """Score a table, and return each column's SHAP value for each row."""
        return cast(Explanations, self._post_table(f"{_model_path(model)}/explain", data, options))

    def evaluate(
        self, model: Model, data: Table, *, against: Model | None = None, **options: Any
    ) -> dict[str, Any]:
        """Return metrics on a labelled table, and the paired difference from `against`."""
        options |= {"against": against and _id(against)}
        return cast(
            dict[str, Any], self._post_table(f"{_model_path(model)}/evaluate", data, options)
        )

    def importance(self, model: Model) -> list[dict[str, Any]]:
        """Return the importance of the model's columns, the most important first."""
        answer = self._json("GET", f"{_model_path(model)}/importance")
        return cast(list[dict[str, Any]], answer["importance"])

    def drift(self, model: Model, data: Table, **options: Any) -> dict[str, Any]:
        """Compare a table with the model's training data."""
        return cast(dict[str, Any], self._post_table(f"{_model_path(model)}/drift", data, options))

    def monitor(
        self,
        model: Model,
        *,
        period: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> dict[str, Any]:
        """Return the drift and the live metrics of what a model or an alias has served.

        They are also given for each `period`, which is `day`, `week` or `month`.
        """
        days = {"since": since and str(since), "until": until and str(until)}
        query = as_fields({"period": period} | days)
        return cast(
            dict[str, Any], self._json("GET", f"{_model_path(model)}/monitor", params=query)
        )

    def outcomes(self, model: Model, data: Table, **options: Any) -> dict[str, Any]:
        """Send the true targets of rows that were predicted with `row_id`, and count matches."""
        return cast(
            dict[str, Any], self._post_table(f"{_model_path(model)}/outcomes", data, options)
        )

    def report(
        self,
        model: Model,
        output: File | IO[bytes],
        data: Table = None,
        *,
        against: Model | None = None,
        **options: Any,
    ) -> None:
        """Write a model's report, which is one HTML file.

        With a labelled table as `data`, it has the figures on that too, and takes `by` and `notes`.
        """
        path = f"{_model_path(model)}/report"
        options |= {"against": against and _id(against)}
        if data is None and not as_fields(options):
            self._download(output, "GET", path)
            return
        if _are_one_file(data, output):
            detail = "The report would overwrite its test table. Name another file."
            raise ServiceError({"code": "invalid_output", "detail": detail})
        with table_body({"file": data}, options) as body:
            self._download(output, "POST", path, **body)

    def trace(self, data: Table, target: str | None = None, **options: Any) -> dict[str, Any]:
        """Return every round of a small plain fit, which is not stored."""
        return cast(dict[str, Any], self._post_table("/trace", data, options | {"target": target}))

    def score_to_file(
        self,
        model: Model,
        data: Table,
        output: File | IO[bytes],
        *,
        explain: bool = False,
        forecast: bool = False,
        **options: Any,
    ) -> None:
        """Write the answers for a table of any size: Parquet or JSON Lines by suffix, else CSV."""
        if (suffix := _suffix(output)) in _OTHER_FORMATS:
            detail = f"Scores are not written as {suffix}. Use {', '.join(_TABLE_TYPES)}."
            raise ServiceError({"code": "invalid_output", "detail": detail})
        if _are_one_file(data, output):
            detail = "The scores would overwrite the table that is scored. Name another file."
            raise ServiceError({"code": "invalid_output", "detail": detail})
        if explain:
            path = f"{_model_path(model)}/explain"
        elif forecast:
            path = f"{_model_path(model)}/forecast"
        else:
            path = f"{_model_path(model)}/predict"
        with table_body({"file": data}, options) as body:
            accept = {"Accept": _TABLE_TYPES.get(suffix, "text/csv")}
            body["headers"] = body.get("headers", {}) | accept
            self._download(output, "POST", path, **body)

    def get(self, model: Model) -> ModelInfo:
        """Return a model, whatever its status."""
        return cast(ModelInfo, self._json("GET", _model_path(model)))

    def models(
        self,
        *,
        name: str | None = None,
        tag: str | None = None,
        q: str | None = None,
        task: str | None = None,
    ) -> Iterator[ModelInfo]:
        """Yield the models, newest first. `q` searches their names, tags and targets."""
        cursor = None
        while True:
            query = as_fields({"name": name, "tag": tag, "q": q, "task": task, "cursor": cursor})
            page = self._json("GET", "/models", params=query)
            yield from page["items"]
            if (cursor := page["next_cursor"]) is None:
                return

    def update(self, model: Model, **changes: Any) -> ModelInfo:
        """Change a model's `name`, its `tags`, or both."""
        return cast(ModelInfo, self._json("PATCH", _model_path(model), json=changes))

    def copy(self, model: Model, data: Table = None, **options: Any) -> ModelInfo:
        """Make a new model with the same trees, and another `threshold` or a table's profile."""
        return cast(ModelInfo, self._post_table(f"{_model_path(model)}/copy", data, options))

    def delete(self, model: Model, *, force: bool = False) -> None:
        """Delete a model, and stop its training. `force` allows one that a rollback needs."""
        self._json("DELETE", _model_path(model), params={"force": force})

    def export_model(
        self,
        model: Model,
        output: File | IO[bytes],
        format: Literal["json", "onnx", "sql", "lightgbm"] | None = None,
        **options: Any,
    ) -> None:
        """Write a model to a file: in `format`, in the one that its suffix names, or as JSON."""
        by_suffix = {".onnx": "onnx", ".sql": "sql", ".lightgbm": "lightgbm"}
        named = by_suffix.get(_suffix(output), "json")
        query = as_fields({"format": format or named, **options})
        self._download(output, "GET", f"{_model_path(model)}/export", params=query)

    def import_model(
        self, path: File, format: Literal["json", "lightgbm", "xgboost"] = "json", **options: Any
    ) -> ModelInfo:
        """Import a model file of ours, LightGBM's or XGBoost's, and return the model."""
        query = as_fields({"format": format, **options})
        with Path(path).open("rb") as file:
            return cast(ModelInfo, self._json("POST", "/models/import", params=query, content=file))

    def aliases(self) -> list[Alias]:
        """Return every alias, ordered by name."""
        return cast(list[Alias], self._json("GET", "/aliases")["items"])

    def set_alias(self, alias: str, model: Model, *, force: bool = False) -> Alias:
        """Create or move an alias. `force` allows a model that may break its callers."""
        body = {"model_id": _id(model), "force": force}
        return cast(Alias, self._json("PUT", f"/aliases/{_segment(alias)}", json=body))

    def roll_back_alias(
        self, alias: str, *, from_: Model | None = None, force: bool = False
    ) -> Alias:
        """Move an alias back to the model that it pointed at before its last move.

        `from_` is the model that you take to be live. If another is, the call is refused, so it is
        safe to repeat.
        """
        path = f"/aliases/{_segment(alias)}/rollback"
        options = {"from": None if from_ is None else _id(from_), "force": force}
        return cast(Alias, self._json("POST", path, json=options))

    def delete_alias(self, alias: str) -> None:
        """Delete an alias. The model that it points at stays."""
        self._json("DELETE", f"/aliases/{_segment(alias)}")

    def _post_table(self, path: str, data: Table, options: dict[str, Any]) -> Any:
        with table_body({"file": data}, options) as body:
            return self._json("POST", path, **body)

    def _json(self, method: str, path: str, **arguments: Any) -> Any:
        with self._request(method, path, **arguments) as response:
            return jiter.from_json(response.read() or b"null")

    def _download(self, output: File | IO[bytes], method: str, path: str, **arguments: Any) -> None:
        # The file is opened second, so that a refusal leaves what it held.
        with self._request(method, path, **arguments) as response, _opened(output) as file:
            file.writelines(response.iter_bytes())
        for warning in response.headers.get_list("x-warning"):
            warnings.warn(warning.partition(": ")[2], stacklevel=3)

    @contextmanager
    def _request(self, method: str, path: str, **arguments: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **arguments) as response:
                if not response.is_success:
                    raise ServiceError(_problem(response))
                yield response
        except httpx.TransportError as error:
            detail = (
                f"No answer from {self._http.base_url.copy_with(userinfo=b'')} ({error}). "
                "Start the service with `gbdt serve`, or give its address as url or GBDT_URL."
            )
            raise ServiceError({"code": "no_answer", "detail": detail}) from error


def _checked(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed
    detail = f"The address is not a URL. Give url or GBDT_URL one such as {DEFAULT_URL}."
    raise ServiceError({"code": "invalid_url", "detail": detail})


def _problem(response: httpx.Response) -> Any:
    """Return an answer's problem document, or make one if a proxy answered in its own form."""
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem = jiter.from_json(response.read())
        if {"code", "detail"} <= problem.keys():
            return problem
    status = response.status_code
    detail = (
        f"The answer was {status} {response.reason_phrase}, and not the service's. Check the url."
    )
    return {"status": status, "code": "http_error", "detail": detail}


def _suffix(output: File | IO[bytes]) -> str:
    return Path(output).suffix.lower() if isinstance(output, str | os.PathLike) else ""


def _are_one_file(data: Table, output: File | IO[bytes]) -> bool:
    """Return whether both are paths that lead to one file, perhaps through links."""
    if not isinstance(data, str | os.PathLike) or not isinstance(output, str | os.PathLike):
        return False
    return Path(output).is_file() and Path(output).samefile(data)


def _opened(output: File | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    return Path(output).open("wb") if isinstance(output, str | os.PathLike) else nullcontext(output)


def _id(model: Model) -> str:
    return model if isinstance(model, str) else model["id"]


def _model_path(model: Model) -> str:
    return f"/models/{_segment(_id(model))}"


def _segment(name: str) -> str:
    """Escape a name for a path. Dots are escaped too, or ".." would climb the path."""
    return quote(name, safe="").replace(".", "%2E")
