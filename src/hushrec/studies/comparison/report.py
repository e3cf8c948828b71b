"""What `hushrec compare` says, in a terminal and on a page."""

import math
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from hushrec.models.census import roughly
from hushrec.reports.sections import Section, percent

if TYPE_CHECKING:
    from hushrec.studies.comparison.study import Comparison

Row = dict[str, Any]
Lines = Mapping[str, list[Row]]

FALSE_ALARMS = 0.01
_BORROWED = (
    "* With a public list of items. There was no --items, so the log's own stood in. A real list must not be made from"
    " the log."
)
_SPENDING = {
    "data": "randomises each history before any training",
    "training": "adds noise to the sums that training needs",
    "sketch": "trains on Bloom filters of the histories",
    "generator": "makes up a log, on which anything can then be trained for free",
}
_TRUSTED = {
    "central": "trusts a curator with the log",
    "federated": "keeps histories on devices, and trusts that the server and the mergers do not collude",
    "local": "trusts nobody",
}
_SPLITS = {
    "person": "a fifth of their items, given the rest",
    "next": "their last item, given the earlier ones",
    "time": "the latest fifth of the rows",
}


def title_of(n: int | None) -> str:
    return "RMSE" if n is None else f"Recall@{n}"


def sections(found: "Comparison", *, charts: bool = False) -> list[Section]:
    advice, writer = found.recommendation, _Writer(found, charts)
    cut_short = ["The run was interrupted, and these are the figures that it had."] * found.interrupted
    failed = [f"{len(found.failures)} of the runs failed; they are listed at the end."] * bool(found.failures)
    lead = Section("Recommendation", [advice.text, *advice.reasons, *cut_short, *failed], command=advice.command or "")
    rest = writer.accuracy(), writer.spending(), writer.trust(), writer.payers(), writer.odds(), writer.missing()
    return [lead, *(section for section in rest if section is not None)]


def report(found: "Comparison", name: str) -> str:
    from hushrec.reports.page import page

    return page(f"What does privacy cost on {PurePath(name).name}?", found.note, sections(found, charts=True))


class _Writer:
    def __init__(self, found: "Comparison", charts: bool) -> None:
        self._found, self._charts, self._title = found, charts, title_of(found.n)
        self._axis = f"{self._title} ({'higher' if found.n else 'lower'} is better)"
        self._plain = "popularity" if found.n else "own mean"
        self._series: dict[tuple[str, str, bool], list[Row]] = {}
        for row in found.results:
            if row["epsilon"] < math.inf:
                self._series.setdefault((row["model"], row["trust"], row["items"] == "borrowed"), []).append(row)
        self._lead = found.results[0] if found.results else {"model": None, "trust": None}

    def accuracy(self) -> Section | None:
        found, trust = self._found, self._lead["trust"]
        lines = {
            model: rows
            for (model, own, borrows), rows in self._series.items()
            if own == trust and not borrows and rows[0]["spent_on"] != "generator"
        }
        if not lines:
            return None
        method = (
            f"Each model was trained on {found.people_training:,} of the {found.people:,} people, and scored on what"
            f" was hidden of {found.people_scored:,}: {_SPLITS[found.split]}. Training on all of the log does a little"
            f" better. Figures are means of up to {max(row['runs'] for row in found.results)} runs, at delta"
            f" {found.delta:g}. An error bar, or ±, is two standard errors, from both the noise and the choice of"
            " people. All models are scored on the same people, so a gap between two is surer than their bars suggest."
        )
        section = self._curves("Accuracy against epsilon", [method], "model", lines, "each model")
        tops = {row["model"]: self._cell(row) for row in found.results if row["epsilon"] == math.inf}
        table = [{**row, "no privacy": tops.get(row["model"], "")} for row in section.table]
        blank = dict.fromkeys(table[0], "")
        for name, label in (("popularity", "popularity" if found.n else "item's mean"), ("own_mean", "own mean")):
            if name in found.baselines:
                table.append(blank | {"model": f"baseline: {label}", "no privacy": self._cell(found.baselines[name])})
        return section._replace(table=table)

    def spending(self) -> Section | None:
        lines, chosen = {}, self._found.recommendation.model
        own = [rows for (_, trust, _), rows in self._series.items() if trust == self._lead["trust"]]
        for way in _SPENDING:
            if rivals := [rows for rows in own if rows[0]["spent_on"] == way]:
                rows = min(rivals, key=lambda rows: (rows[0]["model"] != chosen, rows[0]["items"] == "borrowed"))
                lines[f"the {way}: {_marked(rows[0]['model'], rows)}"] = rows
        if len(lines) < 2:
            return None
        ways = [rows[0]["spent_on"] for rows in lines.values()]
        text = " ".join(f"Spending on the {way} {_SPENDING[way]}." for way in ways)
        text += f" Here what is trained on it is {self._lead['model']}." * ("generator" in ways)
        text += " A sketch gives lists, and no ratings." * (self._found.n is None)
        return self._curves("Where to spend it", [self._ranking(lines), text], "spent on", lines, "each way to spend")

    def trust(self) -> Section | None:
        own = {trust: rows for (model, trust, _), rows in self._series.items() if model == self._lead["model"]}
        if len(own) < 2:
            return None
        lines = {_marked(trust, own[trust]): own[trust] for trust in _TRUSTED if trust in own}
        text = f"All are {self._lead['model']}. " + " ".join(
            f"{t.title()} {_TRUSTED[t]}." for t in _TRUSTED if t in own
        )
        if "local" in own:
            row = self._at_chosen(own["local"]) or own["local"][-1]
            text += f" At epsilon {row['epsilon']:g} local needs about {roughly(row['people_needed'])} people, and here"
            text += f" {self._found.people_training:,} train."
        section = self._curves("Whom to trust", [self._ranking(lines), text], "trust", lines, "each trust setting")
        rest = {
            _marked(f"{trust} {model}", rows): rows
            for (model, trust, _), rows in self._series.items()
            if trust != self._lead["trust"] and model != self._lead["model"]
        }
        return section._replace(table=self._table("trust", {**lines, **rest}))

    def payers(self) -> Section | None:
        found, figure, advice = self._found, self._found.figure, self._found.recommendation
        rows = [(row, own) for row in found.who_pays if (own := self._at_chosen(row["private"]))]
        if not rows:
            return None
        kinds = {"history": "by length of history", "item": "by popularity", "attribute": "by attributes"}
        dearest = []
        for kind, words in kinds.items():
            if (
                len(
                    costs := [
                        (own["cost"], row["group"])
                        for row, own in rows
                        if row["by"] == kind and own["cost"] is not None
                    ]
                )
                > 1
            ):
                (most, worst), (least, best) = max(costs), min(costs)
                dearest.append(
                    f"{words.capitalize()}, it ranges from {_share(least)} ({best}) to {_share(most)} ({worst})."
                )
        has_no_attributes = all(row["by"] != "attribute" for row, _ in rows)
        paragraphs = [
            f"The cost of privacy is how much worse the {self._title} of {advice.model} is than with none. Take epsilon"
            f" {advice.epsilon:g}. {' '.join(dearest)}",
            "Items are grouped by how many people had them in training. A small group's figures are rough: see its"
            " error bar." + " With --people, groups by attributes are shown too." * has_no_attributes,
        ]
        table = [
            {"group": row["group"], "people scored": f"{row['people']:,}", self._plain: f"{row['baseline']:.3f}"}
            | {"no privacy": f"{row['no_privacy']:.3f}", f"epsilon {advice.epsilon:g}": self._cell(own)}
            | {f"cost at {each['epsilon']:g}": _share(each["cost"]) for each in row["private"]}
            for row, own in rows
        ]
        chart = None
        if self._charts:
            from hushrec.reports.charts import dot_chart

            series = {
                f"{advice.model}, epsilon {advice.epsilon:g}": tuple(
                    [own[key] for _, own in rows] for key in (figure, "error")
                ),
                "no privacy": ([row["no_privacy"] for row, _ in rows],),
                self._plain: ([row["baseline"] for row, _ in rows],),
            }
            chart = dot_chart([row["group"] for row, _ in rows], self._axis, series)
        return Section("Who pays", paragraphs, chart, f"{self._title} of each group, with privacy and without", table)

    def odds(self) -> Section:
        paragraphs = [
            "Take an attacker who has the model, knows every other history and the target's too, and has only to tell"
            " whether the target is in the log. The table has the most that any such attacker can do with one model."
            " Real ones do less, and `hushrec audit` tries some.",
            "The factor bounds how far the model can move their odds. From even odds, they guess right at most so"
            f" often. If they may wrongly accuse {FALSE_ALARMS:.0%} of outsiders, they find at most that share of"
            " members. The last two columns are for local runs and perturbed, whose noise is of another kind.",
        ]
        table = [
            {
                "epsilon": f"{row['epsilon']:g}",
                "factor": f"{row['factor']:,.1f}" if row["factor"] < 1e9 else f"e^{row['epsilon']:g}",
            }
            | {"right guesses": percent(row["sums"]["right"]), "members found": percent(row["sums"]["found"])}
            | {"local: right": percent(row["randomised"]["right"]), "local: found": percent(row["randomised"]["found"])}
            for row in self._found.odds
        ]
        return Section("An attacker's odds", paragraphs, table=table)

    def missing(self) -> Section | None:
        reasons: dict[tuple[str, str], list[str]] = {}
        for row in self._found.failures:
            reasons.setdefault((row["trust"], f"Failed: {row['reason']}"), []).append(
                f"{row['model']} at {row['epsilon']:g}"
            )
        for row in self._found.not_run:
            reasons.setdefault((row["trust"], row["reason"]), []).append(row["model"])
        lines = [f"{', '.join(models)} ({trust}). {reason}" for (trust, reason), models in reasons.items()]
        return Section("Not measured", lines) if lines else None

    def _curves(self, title: str, paragraphs: list[str], by: str, lines: Lines, what: str) -> Section:
        found, chart = self._found, None
        if self._charts:
            from hushrec.reports.charts import Panel, line_chart  # the plotting library is slow to load

            points = {
                name: tuple([row[key] for row in rows] for key in ("epsilon", found.figure, "error"))
                for name, rows in lines.items()
            }
            names = {
                "no_privacy": "no privacy",
                "popularity": "popularity" if found.n else "item's mean",
                "own_mean": "own mean",
            }
            levels = {
                label: found.baselines[name][found.figure] for name, label in names.items() if name in found.baselines
            }
            chart = line_chart(
                [Panel("", "epsilon (smaller is more private)", points, "log", found.epsilons)], self._axis, levels
            )
        paragraphs = [*filter(None, paragraphs), *[_BORROWED] * any(name.endswith("*") for name in lines)]
        return Section(title, paragraphs, chart, f"{self._title} against epsilon, for {what}", self._table(by, lines))

    def _table(self, by: str, lines: Lines) -> list[dict[str, str]]:
        blank = {f"epsilon {epsilon:g}": "" for epsilon in self._found.epsilons}
        return [
            {by: name} | blank | {f"epsilon {row['epsilon']:g}": self._cell(row) for row in rows}
            for name, rows in lines.items()
        ]

    def _ranking(self, lines: Lines) -> str:
        kept = {
            name: row["kept"]
            for name, rows in lines.items()
            if (row := self._at_chosen(rows)) and row["kept"] is not None
        }
        shares = [
            f"{f'{min(share, 1):.0%}' if share > 0 else 'none'} for {name.split(':')[0].rstrip('*')}"
            for name, share in sorted(kept.items(), key=lambda each: -each[1])
        ]
        if not shares:
            return ""
        epsilon = self._found.recommendation.epsilon
        return f"At epsilon {epsilon:g}, the share of the gain that is kept is {', '.join(shares)}."

    def _at_chosen(self, rows: Iterable[Row]) -> Row | None:
        return next((row for row in rows if row["epsilon"] == self._found.recommendation.epsilon), None)

    def _cell(self, row: Row) -> str:
        return f"{row[self._found.figure]:.3f} ± {row['error']:.3f}"


def _marked(name: str, rows: list[Row]) -> str:
    return name + "*" * (rows[0]["items"] == "borrowed")


def _share(cost: float | None) -> str:
    return "" if cost is None else f"{cost:z.1%}" if abs(cost) < 0.1 else f"{cost:.0%}"
