"""Charts, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<P>"
_GREY, _GRID = "#555555", "#eeeeee"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hushrec",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NUDGE = 0.006
_WIDTH, _LEGEND_LETTERS, _LABEL_LETTERS = 10, 125, 44


class Panel(NamedTuple):
    """Each line is its x values, its y values, and perhaps half the length of an error bar for each."""

    title: str
    x_label: str
    lines: Mapping[str, tuple[Sequence[float], ...]]
    x_scale: str = "linear"
    x_ticks: Sequence[float] = ()


def line_chart(
    panels: Sequence[Panel], y_label: str, levels: Mapping[str, float], y_range: tuple[float, float] | None = None
) -> bytes:
    """Panels side by side on one y axis, each with a grey line at every one of `levels`."""
    names = list(dict.fromkeys(name for panel in panels for name in panel.lines))
    with _drawing(3.9) as figure:
        row, handles = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], {}
        for axes, panel in zip(row, panels, strict=True):
            for name, (x, y, *errors) in panel.lines.items():
                look = _look(number := names.index(name)) | {"zorder": 3 - number / len(names)}  # the first is on top
                if errors and panel.x_scale == "log":  # so that bars at one x do not hide each other
                    x = [each * (max(x) / min(x)) ** (_NUDGE * (number - (len(names) - 1) / 2)) for each in x]
                (handles[name],) = axes.plot(x, y, markersize=4, clip_on=False, **look)
                if errors:
                    axes.errorbar(x, y, errors[0], fmt="none", ecolor=look["color"], elinewidth=1, capsize=3)
            for (name, level), dashes in zip(levels.items(), ("--", ":", "-."), strict=False):
                handles[name] = axes.axhline(level, color=_GREY, linestyle=dashes, linewidth=1)
            axes.set(title=panel.title, xlabel=panel.x_label, xscale=panel.x_scale)
            if panel.x_ticks:
                axes.set_xticks(panel.x_ticks)
                axes.minorticks_off()
            axes.xaxis.set_major_formatter("{x:,g}")
            axes.grid(color=_GRID)
        row[0].set(ylabel=y_label, ylim=y_range)
        return _finished(figure, {name: handles[name] for name in (*names, *levels)})


def dot_chart(rows: Sequence[str], x_label: str, series: Mapping[str, tuple[Sequence[float], ...]]) -> bytes:
    """Each series has a value for each row. The first stands out, and has error bars."""
    places = range(len(rows))
    handles: dict[str, Any] = {}
    with _drawing(1.2 + 0.27 * len(rows)) as figure:
        axes = figure.subplots()
        (lead, (x, errors)), *others = series.items()
        handles[lead] = axes.errorbar(
            x, places, xerr=errors, linestyle="", elinewidth=1, capsize=3, zorder=3, **_look(0)
        )
        for (name, (x, *_)), marker in zip(others, "Dx", strict=False):
            (handles[name],) = axes.plot(x, places, linestyle="", color=_GREY, marker=marker, markerfacecolor="white")
        axes.set_yticks(places, [_label(row) for row in rows])
        axes.set(xlabel=x_label, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(color=_GRID)
        return _finished(figure, handles)


def _label(text: str) -> str:
    """SVG cannot hold control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= _LABEL_LETTERS else f"{text[: _LABEL_LETTERS - 1]}…"


def _look(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


@contextmanager
def _drawing(height: float) -> Iterator[Figure]:
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser draws the text
        yield Figure((_WIDTH, height), layout="constrained")


def _finished(figure: Figure, handles: Mapping[str, Any]) -> bytes:
    lines = -(-sum(len(name) + 8 for name in handles) // _LEGEND_LETTERS)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=-(-len(handles) // lines), frameon=False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
