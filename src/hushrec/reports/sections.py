"""What a report says, for a page or for a terminal."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

Table = Sequence[Mapping[str, str]]

FIGURES = {"recall": "recall", "ndcg": "NDCG", "rmse": "RMSE", "mae": "MAE"}
_WIDTH = 100


class Section(NamedTuple):
    """`chart` is SVG, which `chart_text` describes. Each row of `table` maps column titles to text.

    `command` follows the first paragraph.
    """

    title: str
    paragraphs: Sequence[str]
    chart: bytes | None = None
    chart_text: str = ""
    table: Table = ()
    command: str = ""


def as_text(sections: Iterable[Section], note: str) -> str:
    """Without the charts."""
    blocks = []
    for section in sections:
        parts = [textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in section.paragraphs]
        parts[1:1] = [f"  {section.command}"] * bool(section.command)
        blocks.append(f"{section.title}\n" + "\n\n".join([*parts, *filter(None, [_aligned(section.table)])]))
    return "\n\n".join([*blocks, note])


def percent(share: float | None) -> str:
    """Rounding does not turn some into none, or most into all."""
    if share is None:
        return ""
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def figure_text(value: float, beside: float) -> str:
    """With a place more where it stands `beside` a small figure."""
    return f"{value:.{4 if beside < 0.1 else 3}f}"


def word_columns(table: Table) -> list[bool]:
    """Which are set to the left: the first, and any with words in most of its rows."""
    columns = zip(*(row.values() for row in table), strict=True)
    return [
        not n or 2 * sum(bool(re.search(r"[^\W\d]{2}", c)) for c in own) > len(own) for n, own in enumerate(columns)
    ]


def _aligned(table: Table) -> str:
    rows = [list(titles) for titles in table[:1]] + [list(row.values()) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        f"  {first:<{widths[0]}}" + "".join(cell.rjust(width + 2) for cell, width in zip(rest, widths[1:], strict=True))
        for first, *rest in rows
    )
