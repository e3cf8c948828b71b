"""`train` and `recommend` on up to 200 million generated rows: in memory, with `--memory`, and on Dask."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import crowds
from metering import metered
from tables import heading, row

import hushrec

ITEMS, ROWS_A_PERSON = 200_000, 20
MODELS = {"topn": "", "mf": "--scale 1 5"}
MEMORY, DASK = "--memory 1.5GB", "--scheduler local"
RUNS = {1: [""], 10: ["", MEMORY, DASK], 100: ["", MEMORY, DASK], 200: [MEMORY]}


def cell(run):
    sent = f"; {run.network_bytes / 1e9:.2f} GB sent" * (run.network_bytes > 10**7)
    return f"{run.seconds:.1f} s ({run.cpu_seconds:.0f}), {run.peak / 1e9:.2f} GB{sent}"


def main(most, folder):
    os.environ["HUSHREC_LEDGER"] = hushrec.budget(folder / "ledger", new=True).ledger
    heading("million rows", "options", *(f"`train`, `{model}`" for model in MODELS), "`recommend`, `topn`")
    for millions in (size for size in RUNS if size <= most):
        rows = millions * 10**6
        log = crowds.write_parts(folder / f"log-{millions}", rows, rows // ROWS_A_PERSON, ITEMS)
        for where in RUNS[millions]:
            train = f"train {log} --epsilon 5 --json {where}"
            commands = [f"{train} --model {model} {more} -o {model}" for model, more in MODELS.items()]
            commands.append(f"recommend topn {log} -o lists.parquet {where}")
            for command in commands if millions == 1 else ():  # so that nothing is left to compile
                metered(command, folder)
            runs = [metered(command, folder) for command in commands]
            row(str(millions), where and f"`{where}`", *map(cell, runs))
    for run in runs[: len(MODELS)]:
        facts = json.loads(run.out)
        print(f"\nThe last {facts['model']} has {facts['items_with_factors']:,} items of rank {facts['rank']}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=200, help="millions of rows")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().most, Path(temporary))
