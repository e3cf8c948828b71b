"""What the report of `hushrec synth` says, in a terminal and on a page."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from hushrec.reports.sections import FIGURES, Section, percent
from hushrec.studies.resemblance import LEADERS, PERCENTILES

if TYPE_CHECKING:
    from hushrec.studies.fidelity import Fidelity

_SIDES = ("real", "synthetic")
_CORRELATED = {
    "popularity": "items' popularity",
    "co_occurrence": f"which of the {LEADERS} leading items go together",
    "ratings": "items' mean ratings",
    "order": "how early items come",
}


def sections(fidelity: Fidelity) -> list[Section]:
    alike = fidelity.resemblance
    ratings = [] if alike["ratings"] is None else [_ratings(alike["ratings"])]
    return [_utility(fidelity.utility), _alike(alike), _lengths(alike["lengths"]), *ratings, _linkage(fidelity.linkage)]


def report(fidelity: Fidelity, name: str) -> str:
    from hushrec.reports.charts import Panel, line_chart  # the plotting library is slow to load
    from hushrec.reports.page import page

    def panel(key: str, x: str, title: str, x_label: str) -> Panel:
        own = fidelity.resemblance[key]
        return Panel(title, x_label, {side: (own[x], [100 * y for y in own[side]]) for side in _SIDES}, "log")

    panels = [
        panel("popularity", "ranks", "rows on the leading items", "leading items, by real popularity"),
        panel("lengths", "sizes", "people with up to so many items", "items in a history"),
    ]
    first, alike, *rest = sections(fidelity)
    chart = line_chart(panels, "%", {}, y_range=(0, 100))
    alike = alike._replace(chart=chart, chart_text="Popularity and lengths of histories, real and synthetic")
    return page(
        f"How well does synthetic data stand in for {PurePath(name).name}?", fidelity.note, [first, alike, *rest]
    )


def _utility(rows: list[dict[str, Any]]) -> Section:
    text = (
        "Each model is trained with no noise of its own, and tested on real people who were left out. For this and for"
        " the attack, the synthetic people come from a twin generator that saw the other four fifths."
    )
    figures = {key: title for key, title in FIGURES.items() if any(key in row for row in rows)}
    table = [
        {"model": row["model"].replace("_", " "), "trained on": row["trained_on"]}
        | {title: f"{row[key]:.3f}" if key in row else "" for key, title in figures.items()}
        for row in rows
    ]
    return Section("Use", [text], table=table)


def _alike(alike: dict[str, Any]) -> Section:
    shared = alike["popularity"]["leaders_shared"]
    text = f"{percent(shared)} of the {LEADERS} leading synthetic items lead among real people too."
    found = {title: alike[key]["correlation"] for key, title in _CORRELATED.items() if alike[key] is not None}
    table = [
        {"real against synthetic": title, "correlation": "too few" if value is None else f"{value:.2f}"}
        for title, value in found.items()
    ]
    return Section("Resemblance", [text], table=table)


def _lengths(lengths: dict[str, Any]) -> Section:
    table = [
        {"percentile": side}
        | {str(p): f"{n:,.0f}" for p, n in zip(PERCENTILES, lengths["percentiles"][side], strict=True)}
        for side in _SIDES
    ]
    return Section("Lengths of histories", [], table=table)


def _ratings(ratings: dict[str, Any]) -> Section:
    table = [
        {"rating": side}
        | {f"{level:.4g}": percent(share) for level, share in zip(ratings["levels"], ratings[side], strict=True)}
        for side in _SIDES
    ]
    return Section("Ratings", [], table=table)


def _linkage(rows: list[dict[str, Any]]) -> Section:
    text = (
        "The attack of risk --against, on members, from whom the generator learnt, and on outsiders. Someone"
        " is singled out if it picks a record that is much like their whole history. They are mismatched if it picks"
        " some other record. Both happen by chance too, so what counts is that members fare no worse than outsiders."
    )
    table = [
        {"items known": str(row["known"])}
        | {f"{side} singled out": percent(row[side]["reidentified"]) for side in ("members", "outsiders")}
        | {f"{side} mismatched": percent(row[side]["false_matches"]) for side in ("members", "outsiders")}
        for row in rows
    ]
    return Section("Re-identification", [text], table=table)
