"""Slow routes never hold up a prediction."""

import asyncio
import threading
from contextlib import closing

import httpx

from app.main import create_app
from app.settings import Settings
from tests.app.samples import QUICK


def test_a_prediction_is_answered_while_many_reports_hang(client, train, tmp_path, monkeypatch):
    file = client.get(f"/models/{train(**QUICK)['id']}/export").json()
    may_end = threading.Event()

    def hanging_report(*_, **__):
        may_end.wait()
        return ""

    monkeypatch.setattr("app.routes.report.write_report", hanging_report)
    app = create_app(Settings(data_dir=tmp_path, trainers=0, access_log=False))
    service = app.state.service
    service.store.database.migrate()
    service.cache.kernels_warm.set()

    async def move_and_predict(own, model_id):
        await own.put("/aliases/live", json={"model_id": model_id})
        path = "/models/live/predict"
        as_json = await own.post(path, json={"data": {"x": 1}})
        as_csv = await own.post(
            f"{path}?row_id=id", content="id,x\n1,1\n", headers={"Accept": "text/csv"}
        )
        return [each.raise_for_status().headers["x-model-id"] for each in (as_json, as_csv)]

    async def use():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as own:
            old, new = [(await own.post("/models/import", json=file)).json()["id"] for _ in "12"]
            await move_and_predict(own, old)
            reports = asyncio.gather(*(own.get("/models/live/report") for _ in range(45)))
            try:
                await asyncio.sleep(0.2)
                assert await asyncio.wait_for(move_and_predict(own, new), 120) == [new, new]
            finally:
                may_end.set()
            assert all(report.is_success for report in await reports)

    with closing(service.store.database):
        asyncio.run(use())
