"""`hushrec compare` on the real sets: its time, its memory and its advice. It can draw the README's chart."""

import argparse
import base64
import json
import re
import tempfile
from pathlib import Path

from metering import metered
from tables import heading, row

RUNS = [
    ("ml-1m/ratings.dat", "--items movies.dat --encoding latin-1"),
    ("ml-1m/ratings.dat", ""),
    ("ml-1m/ratings.dat", "--scale 1 5"),
    ("ml-1m/ratings.dat", "--split next"),
    ("ml-100k/u.data", ""),
    ("ml-100k/u.data", "--scale 1 5"),
    ("ml-latest-small/ratings.csv", ""),
    ("movietweetings-100k/ratings.dat", "--scale 0 10"),
    ("goodreads-5pct/interactions.parquet", "--unrated 0"),
]


def main(raw, chart):
    heading("log", "options", "advice", "gain kept", "runs", "command")
    for name, options in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "movies.dat").symlink_to((raw / "ml-1m/movies.dat").absolute())
            out, seconds, peak, *_ = metered(
                f"compare {(raw / name).absolute()} -o page.html --json {options}", Path(folder)
            )
            if chart is not None and (name, options) == RUNS[0]:
                chart.write_bytes(
                    base64.b64decode(re.findall(r'base64,(.*?)"', Path(folder, "page.html").read_text())[1])
                )
        found = json.loads(out)
        model, epsilon = (found["recommendation"][key] for key in ("model", "epsilon"))
        kept = next(
            (own["kept"] for own in found["results"] if (own["model"], own["epsilon"]) == (model, epsilon)), None
        )
        advice, runs = f"`{model}` at {epsilon:g}" if model else "none", sum(own["runs"] for own in found["results"])
        row(
            Path(name).parent.name,
            options and f"`{options}`",
            advice,
            kept,
            str(runs),
            f"{seconds:.0f} s, {peak / 1e9:.1f} GB",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="the folder of the real data sets")
    parser.add_argument("--chart", type=Path, help="keep MovieLens 1M's chart of the ways to spend, as SVG")
    main(**vars(parser.parse_args()))
