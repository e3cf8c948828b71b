"""`hushrec serve` under load from wrk on the same cores: beside the peers, by request, and over a million requests."""

import argparse
import json
import logging
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl
import psutil
from tables import heading, row

import hushrec

HERE = Path(__file__).absolute().parent
CONNECTIONS, SECONDS = 16, 8


@contextmanager
def serving(*arguments):
    """The last argument is to be the port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen([sys.executable, *map(str, (*arguments, port))], stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/openapi.json", trust_env=False)
                break
            time.sleep(0.2)
        yield process, f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def ours(model, workers=1):
    return serving("-m", "hushrec", "serve", model, "--workers", workers, "--port")


def load(url, bodies, connections=CONNECTIONS, seconds=SECONDS, path="recommend"):
    command = f"wrk -t1 -c{connections} -d{seconds}s -s".split()
    done = subprocess.run([*command, HERE / "load.lua", f"{url}/{path}", "--", bodies], capture_output=True, check=True)
    figures = json.loads(done.stdout.splitlines()[-1])
    assert not figures["failed"], figures
    return figures


def cell(figures):
    return f"{figures['requests'] / figures['seconds']:,.0f}, {figures['p99']:.1f} ms"


def write_bodies(path, histories, **fields):
    path.write_text("".join(json.dumps({"history": own, **fields}) + "\n" for own in histories))
    return path


def main(raw, folder):
    names = ["user", "", "item", " ", "rating", "  ", "timestamp"]
    log = pl.read_csv(raw / "ml-1m/ratings.dat", separator=":", has_header=False, new_columns=names)
    log = log.select(names[::2]).sort("timestamp")
    log.write_parquet(folder / "log.parquet")
    events = log.group_by("user", maintain_order=True).agg(pl.struct(pl.col("item").cast(pl.String), "rating"))
    histories = events.sample(fraction=1, shuffle=True, seed=0)["item"].to_list()
    whole, short = (
        write_bodies(folder / "whole", histories),
        write_bodies(folder / "short", [h[-20:] for h in histories]),
    )
    options = {"epsilon": 5, "items": raw / "ml-1m/movies.dat", "encoding": "latin-1", "ledger": folder / "ledger"}
    hushrec.budget(options["ledger"], new=True)
    hushrec.train(log, output=(topn := folder / "topn"), **options)

    heading("service", "last 20 items", "whole histories", "whole, 1 connection", "whole, 32 connections")
    services = {f"`topn`, {count} worker{'s' * (count > 1)}": ours(topn, count) for count in (1, 2)}
    services |= {
        f"FastAPI, `implicit` {n}": serving(HERE / "peer_service.py", n, folder / "log.parquet") for n in ("als", "knn")
    }
    for name, service in services.items():
        with service as (_, url):
            load(url, short, seconds=3)
            row(name, cell(load(url, short)), *(cell(load(url, whole, count)) for count in (CONNECTIONS, 1, 32)))

    heading("request", "whole histories")
    some = [str(item) for item in range(1, 4000, 20)]
    with ours(topn) as (process, url):
        for name, value in {"explain": True, "exclude": some, "only": some}.items():
            row(
                f"`topn`, `{name}`",
                cell(load(url, write_bodies(folder / "more", histories, **{name: value}), seconds=3)),
            )
        row(
            "`topn`, `/predict`",
            cell(load(url, write_bodies(folder / "more", histories, items=some[:10]), seconds=3, path="predict")),
        )
        (folder / "more").write_text("".join(json.dumps({"item": own[0]["item"]}) + "\n" for own in histories))
        row("`topn`, `/similar`", cell(load(url, folder / "more", seconds=3, path="similar")))
    for name, more in {"mf": {"scale": (1, 5)}, "knn": {}, "markov": {}}.items():
        hushrec.train(log, model=name, output=folder / name, **options, **more)
        with ours(folder / name) as (_, url):
            row(f"`{name}`", cell(load(url, whole, seconds=3)))

    heading("requests", "memory")
    with ours(topn) as (process, url):
        done = 0
        for mark in (10_000, 100_000, 500_000, 1_000_000):
            while done < mark:
                done += load(url, whole, seconds=4)["requests"]
            row(f"{done:,}", f"{process.memory_info().rss / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="the folder of the real data sets")
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().raw, Path(temporary))
