"""A year in a generated shop: a new catalogue each week and a new model each month, served throughout, under one cap.

python examples/shop/year.py FOLDER
"""

import argparse
import json
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

import polars as pl
from shop import OPENING, Shop, mondays

import hushrec

YEAR, CAP, DELTA = 2026, 5, 1e-7
FIRST_RUN = {"event_weights": {"purchase": 3, "cart": 2, "view": 1}, "half_life": "26w", "allow_seen": True}


@dataclass
class Service:
    """`hushrec serve`, and an app that never stops asking it."""

    url: str
    answered: int = 0
    failures: list[Exception] = field(default_factory=list)

    def ask(self, path: str, body: dict | None = None) -> dict:
        with urlopen(self.url + path, body and json.dumps(body).encode(), timeout=60) as answer:
            return json.load(answer)

    def keep_asking(self, stop: threading.Event) -> None:
        while not stop.wait(0.05):
            try:
                assert len(self.ask("/recommend", {"history": [{"item": "sku-1", "event": "cart"}]})["items"]) == 10
                self.answered += 1
            except Exception as error:
                self.failures.append(error)

    def wait_for(self, model: hushrec.Model) -> None:
        give_up = time.monotonic() + 120
        while self.ask("/health")["model_sha256"] != model.sha256:
            assert time.monotonic() < give_up, "the service did not take up the new model"
            time.sleep(0.05)


@contextmanager
def serving(path: Path) -> Iterator[Service]:
    command = [sys.executable, "-m", "hushrec", "serve", str(path), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        stop = threading.Event()
        try:
            url = next(word for line in server.stderr for word in line.split() if word.startswith("http://"))
            app = threading.Thread(target=(service := Service(url.rstrip("/.,"))).keep_asking, args=[stop])
            app.start()
            yield service
            stop.set()
            app.join()
        finally:
            stop.set()
            server.terminate()


def hit_rate(model: hushrec.Model, shop: Shop, day: datetime, *, with_history: bool = True) -> float:
    """The share of the next four weeks' returning accounts whose list of 20 has something that they go on to choose."""
    later = shop.between(day, day + timedelta(weeks=4)).filter(pl.col("user").str.starts_with("account"))
    history = shop.between(OPENING, day).join(later, on="user", how="semi")
    lists = model.recommend(history if with_history else history.with_columns(item=pl.lit("unknown")), 20)
    return lists.join(later, on=["user", "item"])["user"].n_unique() / history["user"].n_unique()


def run_year(folder: Path, customers: int, products: int) -> Iterator[dict]:
    """Gives a row for each month."""
    shop, path, ledger = Shop.generated(customers, products), folder / "model.safetensors", folder / "shop.ledger"
    log, epsilons = hushrec.read(shop.events), hushrec.budget(ledger, new=True, cap=CAP, delta=DELTA, plan=12).plan

    def train(day: datetime, **options: object) -> hushrec.Model:
        on_sale = shop.on_sale(day)
        public = {"items": on_sale["item"], "item_features": on_sale, "epsilon": epsilons[day.month - 1]}
        return hushrec.train(log, until=day, identities=shop.identities, ledger=ledger, output=path, **public | options)

    model = train(datetime(YEAR, 1, 1), delta=DELTA, **FIRST_RUN)
    with serving(path) as service:
        for month in range(1, 13):
            if (day := datetime(YEAR, month, 1)).month > 1:
                model = train(day, from_=path)
            row = {"month": f"{day:%Y-%m}", "epsilon": model.privacy.epsilon, "spent": model.balance.epsilon_spent}
            row |= {"hits": hit_rate(model, shop, day), "popular": hit_rate(model, shop, day, with_history=False)}
            for monday in (monday for monday in mondays(YEAR) if monday.month == month):
                on_sale = shop.on_sale(monday)
                model = hushrec.catalogue(path, items=on_sale["item"], item_features=on_sale, output=path)
            service.wait_for(model)
            newest = on_sale.row(-1, named=True)
            alike = [entry["item"] for entry in service.ask("/similar", {"item": newest["item"], "n": 10})["items"]]
            listed = [entry["item"] for entry in service.ask("/recommend", {"history": [], "n": 1000})["items"]]
            yield row | {
                "alike": (on_sale.filter(pl.col("item").is_in(alike))["department"] == newest["department"]).sum(),
                "retired": len(set(listed) - set(on_sale["item"])),
                "answered": service.answered,
                "failed": len(service.failures),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new one, for the ledger and the model")
    parser.add_argument("--customers", type=int, default=300_000)
    parser.add_argument("--products", type=int, default=50_000)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    for row in run_year(**vars(options)):
        print(json.dumps({name: round(x, 4) if isinstance(x, float) else x for name, x in row.items()}), flush=True)
    print(hushrec.budget(options.folder / "shop.ledger"), file=sys.stderr)
