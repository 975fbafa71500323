"""The peer that teams write themselves: FastAPI around LightGBM, with no log.

`async def` saves a thread hop, but lets one large request stall all others. `def` is the usual way.
"""

import os

import lightgbm
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from gbdt_core.compute.threads import available_threads

app = FastAPI()
booster = lightgbm.Booster(model_file=os.environ["LIGHTGBM_MODEL"])
NAMES = booster.feature_name()


class Matrix(BaseModel):
    X: list[list[float]]


class Records(BaseModel):
    data: list[dict[str, float]]


class Answer(BaseModel):
    predictions: list[float]


def score(rows: list[list[float]]) -> Answer:
    threads = 1 if len(rows) == 1 else available_threads()
    return Answer(predictions=booster.predict(np.array(rows), num_threads=threads).tolist())


@app.post("/matrix")
async def matrix(body: Matrix) -> Answer:
    return score(body.X)


@app.post("/matrix-in-thread")
def matrix_in_thread(body: Matrix) -> Answer:
    return score(body.X)


@app.post("/records")
async def records(body: Records) -> Answer:
    return score([[record[name] for name in NAMES] for record in body.data])
