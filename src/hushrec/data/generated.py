"""Ratings by people who do not exist, for the demo and for tests."""

import numpy as np
import polars as pl

GENRES = ("Western", "Comedy", "Horror", "Romance", "Musical", "Mystery", "Fantasy", "Documentary")


def film_catalogue(items: int) -> pl.DataFrame:
    titles = [f"{GENRES[item % len(GENRES)]} no. {item // len(GENRES) + 1}" for item in range(items)]
    return pl.DataFrame({"item": np.arange(items), "title": titles})


def film_ratings(people: int, items: int, mean_length: float = 40, seed: int = 0) -> pl.DataFrame:
    """Ratings of 1 to 5 with a long tail. Each person has two favourite genres, seen more and rated higher."""
    random, genres = np.random.default_rng(seed), len(GENRES)
    user = np.repeat(np.arange(people), random.geometric(1 / mean_length, people))
    favourites = random.integers(genres, size=(people, 2))[user]
    chosen = favourites[np.arange(len(user)), random.integers(2, size=len(user))]
    genre = np.where(random.random(len(user)) < 0.6, chosen, random.integers(genres, size=len(user)))
    appeal = 1 / (np.arange(items // genres) + 5)
    item = random.choice(len(appeal), len(user), p=appeal / appeal.sum()) * genres + genre
    mood = random.normal(2.9, 0.4, people)[user] + random.normal(0, 0.4, items)[item] + random.normal(0, 0.6, len(user))
    rating = np.rint(mood + 1.2 * (favourites == genre[:, None]).any(axis=1)).clip(1, 5).astype(np.int64)
    timestamp = 1_700_000_000 + random.integers(365 * 86_400, size=len(user))
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating, "timestamp": timestamp})
    return rows.unique(["user", "item"], keep="first", maintain_order=True)
