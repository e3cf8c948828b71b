"""The peers, each with its default settings. As a script: `peers.py NAME LOG OUTPUT`, from file to saved model."""

import pickle
import sys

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
    "cmfrec": (cmfrec_frame, fit_cmfrec),
    "surprise": (surprise_set, fit_surprise),
}

if __name__ == "__main__":
    name, log, output = sys.argv[1:]
    prepare, fit = PEERS[name]
    fitted = fit(prepare(read(log)))
    with open(output, "wb") as file:
        fitted.save(file) if name == "implicit" else pickle.dump(fitted, file)
