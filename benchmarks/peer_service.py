"""`/recommend` as it is usually built: FastAPI over `implicit`. As a script: `peer_service.py als|knn LOG PORT`."""

import sys

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI
from peers import fit_implicit, fit_implicit_knn, interactions, read
from pydantic import BaseModel
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits


class Event(BaseModel):
    item: str
    rating: float | None = None


class Asked(BaseModel):
    history: list[Event]
    n: int = 10


class Scored(BaseModel):
    item: str
    score: float


class Scores(BaseModel):
    items: list[Scored]


def application(name, log):
    likes = read(log).query("rating >= 4")
    model = {"als": fit_implicit, "knn": fit_implicit_knn}[name](interactions(likes))
    ids = pd.factorize(likes.item)[1].astype(str).tolist()
    positions, app = {item: position for position, item in enumerate(ids)}, FastAPI()

    @app.post("/recommend")
    async def recommend(asked: Asked) -> Scores:  # on the event loop, which is faster here than FastAPI's threads
        own = [positions[e.item] for e in asked.history if e.item in positions and (e.rating or 5) >= 4]
        row = csr_matrix(
            (np.ones(len(own), np.float32 if name == "als" else np.float64), own, [0, len(own)]), (1, len(ids))
        )
        items, scores = model.recommend(0, row, asked.n, recalculate_user=True)
        return Scores(
            items=[Scored(item=ids[i], score=s) for i, s in zip(items.tolist(), scores.tolist(), strict=True)]
        )

    return app


if __name__ == "__main__":
    with threadpool_limits(1):
        uvicorn.run(application(*sys.argv[1:3]), port=int(sys.argv[3]), log_level="critical", access_log=False)
