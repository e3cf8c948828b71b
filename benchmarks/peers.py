"""The peers, each with its default settings. As a script: `peers.py NAME LOG MODEL`, or with `recommend` as NAME."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd


def read(path):
    frame = pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)
    return frame.iloc[:, :3].set_axis(["user", "item", "rating"], axis=1)


def interactions(frame):
    from scipy.sparse import csr_matrix

    users, items = pd.factorize(frame.user)[0], pd.factorize(frame.item)[0]
    return csr_matrix((np.ones(len(frame), np.float32), (users, items)))


def fit_implicit(matrix):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # as its documentation asks
        model = AlternatingLeastSquares()
        model.fit(matrix, show_progress=False)
    return model


def fit_implicit_knn(matrix):
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender()
    with warnings.catch_warnings(action="ignore"):  # about a conversion that it makes itself
        model.fit(matrix, show_progress=False)
    return model


def unary_encoding(chosen, items, epsilon):
    from multi_freq_ldpy.estimators.Histogram_estimator import MI
    from multi_freq_ldpy.pure_frequency_oracles.UE import UE_Client

    total = sum(UE_Client(item, items, epsilon) for item in chosen)  # its own aggregator would hold every report
    return MI(total, len(chosen), 0.5, 1 / (np.exp(epsilon) + 1))


def cmfrec_frame(frame):
    return frame.set_axis(["UserId", "ItemId", "Rating"], axis=1)


def fit_cmfrec(frame):
    from cmfrec import CMF

    return CMF().fit(frame)


def surprise_set(frame):
    from surprise import Dataset, Reader

    return Dataset.load_from_df(frame, Reader(rating_scale=(1, 5))).build_full_trainset()


def fit_surprise(trainset):
    from surprise import SVD

    return SVD().fit(trainset)


PEERS = {
    "implicit": (interactions, fit_implicit),
    "implicit-knn": (interactions, fit_implicit_knn),
    "cmfrec": (cmfrec_frame, fit_cmfrec),
    "surprise": (surprise_set, fit_surprise),
}


def recommend(log, saved):
    """Ten items for everyone in the log that the saved model was fitted to, as CSV."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    matrix = interactions(frame := read(log))
    with threadpool_limits(1, "blas"):
        items, scores = AlternatingLeastSquares.load(saved).recommend(np.arange(matrix.shape[0]), matrix, N=10)
    lists = {
        "user": frame.user.unique().repeat(10),
        "item": frame.item.unique()[items.ravel()],
        "score": scores.ravel(),
    }
    pd.DataFrame(lists).to_csv(f"{saved}.csv", index=False)


def train(name, log, output):
    prepare, fit = PEERS[name]
    fitted = fit(prepare(read(log)))
    with open(output, "wb") as file:
        fitted.save(file) if name == "implicit" else pickle.dump(fitted, file)


if __name__ == "__main__":
    recommend(*sys.argv[2:]) if sys.argv[1] == "recommend" else train(*sys.argv[1:])
