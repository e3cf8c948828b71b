"""Results for a terminal, for a program, or for a file."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

from hushrec.progress import Progress

if TYPE_CHECKING:
    import polars as pl

_MOST_SHOWN = 500


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def print_text(text: str, file: TextIO | None = None) -> None:
    print(printable(text), file=file)


def print_json(facts: dict[str, Any]) -> None:
    print(json.dumps(_without_infinity(facts), indent=2, allow_nan=False))


def print_findings(findings: Any, *, json: bool, page: str | None = None) -> None:
    """A study's dataclass, and the name of its page if it wrote one."""
    if json:
        print_json(asdict(findings))
    else:
        print_text(str(findings))
    if page is not None:
        print_text(f"Wrote {page}.", sys.stderr)


def _without_infinity(value: Any) -> Any:
    """JSON has no infinity, so it is the text "inf"."""
    if isinstance(value, dict):
        return {key: _without_infinity(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_infinity, value))
    return "inf" if value == math.inf else value


def check_output(output: str | None, *inputs: str | None) -> None:
    from hushrec.data.output import check_writable

    if output is not None:
        check_writable(output, filter(None, inputs))


def emit(parts: Iterable[pl.DataFrame], output: str | None) -> None:
    """CSV is for programs: ids are verbatim, and titles, which are free text, are left out."""
    from hushrec.data.exports import is_csv, write_csv, write_table

    untitled = (part.drop(name for name in part.columns if "title" in name) for part in parts)
    if output is not None:
        write_table(_with_progress(untitled if is_csv(output) else parts), output, ids=[r"^(user|item|because_\d+)$"])
    elif sys.stdout.isatty():
        _print_first(iter(parts))
    else:
        write_csv(_with_progress(untitled), sys.stdout.buffer)


def _with_progress(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    progress = Progress("Block of people")
    for part in parts:
        yield part
        progress()


def _print_first(parts: Iterator[pl.DataFrame]) -> None:
    shown = next(parts)
    while len(shown) <= _MOST_SHOWN and (part := next(parts, None)) is not None:
        shown = shown.vstack(part)
    print_table(shown.head(_MOST_SHOWN))
    if len(shown) > _MOST_SHOWN:
        print(f"These are the first {_MOST_SHOWN} rows. For all of them, add -o FILE or a pipe.", file=sys.stderr)


def print_table(frame: pl.DataFrame) -> None:
    """The reasons share one column, and show titles where there are any."""
    import polars as pl
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    if reasons := [name for name in frame.columns if re.fullmatch(r"because_\d+", name)]:
        labels = [pl.coalesce(pl.col(f"^{name}_title$"), pl.col(name).cast(pl.String)) for name in reasons]
        frame = frame.select(
            pl.exclude("^because_.*$"), because=pl.concat_str(labels, separator="; ", ignore_nulls=True)
        )
    columns = [Column(c.name, justify="right" if c.dtype.is_numeric() else "left", overflow="fold") for c in frame]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in frame.iter_rows():
        cells = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console(width=None if sys.stdout.isatty() else 120).print(table)
