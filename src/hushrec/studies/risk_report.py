"""What `hushrec risk` says, in a terminal and on a page."""

import math
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from hushrec.attacks.linkage import ECCENTRICITY
from hushrec.reports.sections import FIGURES, Section, percent
from hushrec.studies.groups import FEW
from hushrec.studies.verdict import Verdict

if TYPE_CHECKING:
    from hushrec.studies.risk import Risk

Row = dict[str, Any]


def sections(risk: Risk) -> list[Section]:
    found = [_linkage(risk), _standing_out(risk.smallest_groups), _drowned(risk.smallest_groups["noise"])]
    return found if risk.verdict is None else [*found, _verdict(risk.verdict)]


def report(risk: Risk, log: str, release: str) -> str:
    from hushrec.reports.charts import Panel, line_chart  # the plotting library is slow to load
    from hushrec.reports.page import page

    lines: dict[str, tuple[list[float], list[float]]] = {}
    for when, row, share in _attackers(risk):
        known, shares = lines.setdefault(when, ([], []))
        known.append(row["known"])
        shares.append(100 * share)
    chart = line_chart([Panel("", "items known", lines)], "% of people singled out", {}, y_range=(0, 100))
    linkage, *rest = sections(risk)
    linkage = linkage._replace(
        paragraphs=linkage.paragraphs[1:],
        chart=chart,
        chart_text="The share singled out, by how much the attacker knows",
    )
    about = f"{PurePath(log).name} has {risk.people:,} people, {risk.items:,} items and {risk.rows:,} rows."
    about += f" The release is {PurePath(release).name}." * (risk.against is not None)
    summary = Section("Summary", [about, _headline(risk), *([] if risk.verdict is None else [risk.verdict.text])])
    return page("How exposed are the people in this log?", risk.note, [summary, linkage, *rest])


def _attackers(risk: Risk) -> list[tuple[str, Row, float]]:
    found = [(_when(row), row, row["reidentified"]) for row in risk.linkage]
    ordered = [row for row in risk.linkage if row["reidentified_with_order"] is not None]
    return found + [("order only", row, row["reidentified_with_order"]) for row in ordered]


def _when(row: Row) -> str:
    return "no dates" if row["days"] is None else f"dates to {row['days']} days"


def _headline(risk: Risk) -> str:
    """The published setting, unless an attacker who makes do with less finds more."""
    usual = (each for each in _attackers(risk) if each[1]["known"] == 8 and each[1]["days"] in (14, None))
    when, row, share = max(usual, key=lambda each: each[2])
    where = "With names removed" if risk.against is None else "In the release"
    return (
        f"{where}, {percent(share)} of people are singled out by someone who knows {row['known']} of their items, with"
        f" {row['wrong']} of those facts wrong and {when}."
    )


def _linkage(risk: Risk) -> Section:
    paragraphs = [
        _headline(risk),
        f"The attack was tried on {risk.targets:,} people. It knows ratings, if there are any, to a quarter of the"
        f" scale. A person is singled out if their record leads all others by {ECCENTRICITY} standard deviations. A"
        " false match is another record that leads so when theirs is absent. Better attacks would find more.",
    ]
    if risk.against is not None:
        by_id = "has their id, or failing that one that " * (risk.against["paired_by"] == "id")
        paragraphs.append(
            f"A person's record in the release is taken to be one that {by_id}is much like their whole history or lies"
            f" within it. {percent(risk.against['counterparts'])} of them have one, among its"
            f" {risk.against['people']:,} people."
        )
    table = [
        {
            "attacker has": _when(row),
            "items": str(row["known"]),
            "wrong": str(row["wrong"]),
            "singled out": percent(row["reidentified"]),
            "with their order": percent(row["reidentified_with_order"]),
            "ranked first": percent(row["ranked_first"]),
            "false matches": percent(row["false_matches"]),
        }
        for row in risk.linkage
    ]
    if not any(row["with their order"] for row in table):
        table = [{title: cell for title, cell in row.items() if title != "with their order"} for row in table]
    return Section("Re-identification", paragraphs, table=table)


def _standing_out(groups: Row) -> Section:
    paragraphs = [
        f"In the log, {percent(groups['unique_by_items'])} of people have a set of items that nobody else has, and"
        f" {percent(groups['items_of_one_person'])} of items belong to one person alone."
    ]
    if (attributes := groups["attributes"]) is not None:
        paragraphs.append(
            f"Of the {attributes['people']:,} people with attributes, {percent(attributes['unique'])} are unique by"
            f" those, and {percent(attributes['in_small_groups'])} are in a group of fewer than {FEW}."
        )
    table = [
        {
            "attribute": column["column"],
            "groups": f"{column['groups']:,}",
            "smallest": f"{column['smallest']:,}",
            "unique by it": percent(column["unique_by_it"]),
            "unique by the others": percent(column["unique_without_it"]),
            **{
                f"drowned at {row['epsilon']:g}": percent(row["people_in_smaller_groups"][column["column"]])
                for row in groups["noise"]
                if row["epsilon"] not in (0.5, 2, 10)
            },
        }
        for column in (attributes or {}).get("columns", [])
    ]
    if table:
        paragraphs[-1] += " People are drowned at an epsilon if their group is smaller than its least, below."
    return Section("Who stands out", paragraphs, table=table)


def _drowned(rows: list[Row]) -> Section:
    text = (
        "An item is drowned if its count would be within twice the noise, even with the whole budget spent on counting."
        " Without --items, a model can name only the commonest. Next to nothing is learnt of a group of people that is"
        " smaller than the least."
    )
    table = [
        {
            "epsilon": f"{row['epsilon']:g}",
            "items drowned": percent(row["items_drowned"]),
            "rows on them": percent(row["rows_on_them"]),
            "most items named": f"{row['items_named']:,}",
            "least group": f"{row['least_group']:,}",
        }
        for row in rows
    ]
    return Section("What noise would drown", [text], table=table)


def _verdict(verdict: Verdict) -> Section:
    table = [
        {"tried": row["model"].replace("_", " ") + " with --items" * bool(row["with_items"])}
        | {"epsilon": "no privacy" if row["epsilon"] == math.inf else f"{row['epsilon']:g}"}
        | {title: f"{row[key]:.4f}" for key, title in FIGURES.items() if key in row}
        for row in verdict.trials
    ]
    return Section("Verdict", [verdict.text], table=table)
