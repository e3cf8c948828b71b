"""What `hushrec compare` says, in a terminal and on a page."""

import math
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from hushrec.evaluation.bench import LEAST_SCORED
from hushrec.models.census import roughly
from hushrec.reports.sections import Section, figure_text, percent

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
_GROUPINGS = {"history": "length of history", "item": "items' popularity", "attribute": "attributes"}
_SPLITS = {
    "person": "a fifth of their items, given the rest",
    "next": "their last item, given the earlier ones",
    "time": "the latest fifth of the rows",
}


def title_of(n: int | None) -> str:
    return "RMSE" if n is None else f"Recall@{n}"


def sections(found: Comparison, *, charts: bool = False) -> list[Section]:
    advice, writer = found.recommendation, _Writer(found, charts)
    cut_short = ["The run was interrupted, and these are the figures that it had."] * found.interrupted
    failed = [f"{len(found.failures)} of the runs failed; they are listed at the end."] * bool(found.failures)
    lead = Section("Recommendation", [advice.text, *advice.reasons, *cut_short, *failed], command=advice.command or "")
    rest = writer.accuracy(), writer.spending(), writer.trust(), writer.payers(), writer.odds(), writer.missing()
    return [lead, *(section for section in rest if section is not None)]


def report(found: Comparison, name: str) -> str:
    from hushrec.reports.page import page

    return page(f"What does privacy cost on {PurePath(name).name}?", found.note, sections(found, charts=True))


class _Writer:
    def __init__(self, found: Comparison, charts: bool) -> None:
        self._found, self._charts, self._title = found, charts, title_of(found.n)
        self._axis = f"{self._title} ({'higher' if found.n else 'lower'} is better)"
        self._baselines = {"popularity": "popularity" if found.n else "item's mean", "own_mean": "own mean"}
        self._plain = self._baselines["popularity" if found.n else "own_mean"]
        self._series: dict[tuple[str, str, bool], list[Row]] = {}
        for row in found.results:
            if row["epsilon"] < math.inf:
                self._series.setdefault((row["model"], row["trust"], row["items"] == "borrowed"), []).append(row)
        studied = found.studied or {"model": None, "epsilon": found.epsilons[-1]}
        self._model, self._epsilon = studied["model"], studied["epsilon"]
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
        runs = max(row["runs"] for row in found.results)
        method = (
            f"Each model was trained on {found.people_training:,} of the {found.people:,} people, at delta"
            f" {found.delta:g}. It was scored for {found.people_scored:,} people on {_SPLITS[found.split]}. "
            + (
                f"Figures are means of up to {runs} runs. An error bar, or ±, is two standard errors, from both the"
                " noise and the choice of people."
                if runs > 1
                else "An error bar, or ±, is two standard errors from the choice of people. With one run of each, it"
                " leaves out how much the noise differs between runs."
            )
            + " All models are scored on the same people, so a gap between two is surer than their bars suggest."
        )
        section = self._curves("Accuracy against epsilon", [method], "model", lines, "each model")
        tops = {row["model"]: self._cell(row) for row in found.results if row["epsilon"] == math.inf}
        table = [{**row, "no privacy": tops.get(row["model"], "")} for row in section.table]
        blank = dict.fromkeys(table[0], "")
        for name, label in self._baselines.items():
            if name in found.baselines:
                table.append(blank | {"model": f"baseline: {label}", "no privacy": self._cell(found.baselines[name])})
        return section._replace(table=table)

    def spending(self) -> Section | None:
        lines, chosen = {}, self._model
        own = [rows for (_, trust, _), rows in self._series.items() if trust == self._lead["trust"]]
        for way in _SPENDING:
            if rivals := [rows for rows in own if rows[0]["spent_on"] == way]:
                rows = min(rivals, key=lambda rows: (rows[0]["model"] != chosen, rows[0]["items"] == "borrowed"))
                lines[f"the {way}: {_marked(rows[0]['model'], rows)}"] = rows
        if len(lines) < 2:
            return None
        ways = [rows[0]["spent_on"] for rows in lines.values()]
        shares = self._shares(lines)
        text = " ".join(f"Spending on the {way} {_SPENDING[way]}." for way in ways)
        text += f" Here what is trained on it is {self._lead['model']}." * ("generator" in ways)
        text += " There is no sketch here, since a sketch gives only lists." * (self._found.n is None)
        for rows in own:  # no other table has the generators
            if rows[0]["spent_on"] == "generator":
                lines.setdefault(f"the generator: {_marked(rows[0]['model'], rows)}", rows)
        return self._curves("Where to spend it", [shares, text], "spent on", lines, "each way to spend")

    def trust(self) -> Section | None:
        own = {trust: rows for (model, trust, _), rows in self._series.items() if model == self._lead["model"]}
        if len(own) < 2:
            return None
        lines = {_marked(trust, own[trust]): own[trust] for trust in _TRUSTED if trust in own}
        text = f"All are {self._lead['model']}. " + " ".join(
            f"{t.title()} {_TRUSTED[t]}." for t in _TRUSTED if t in own
        )
        if "local" in own:
            row = self._at_studied(own["local"]) or own["local"][-1]
            text += f" At epsilon {row['epsilon']:g} local needs about {roughly(row['people_needed'])} people, and here"
            text += f" {self._found.people_training:,} train."
        section = self._curves("Whom to trust", [self._shares(lines), text], "trust", lines, "each trust setting")
        rest = {
            _marked(f"{trust} {model}", rows): rows
            for (model, trust, _), rows in self._series.items()
            if trust != self._lead["trust"] and model != self._lead["model"]
        }
        return section._replace(table=self._table("trust", {**lines, **rest}))

    def payers(self) -> Section | None:
        rows = [(row, own) for row in self._found.who_pays if (own := self._at_studied(row["private"]))]
        if not rows:
            return None
        label = f"epsilon {self._epsilon:g}"
        table = [
            {"group": row["group"], "people scored": f"{row['people']:,}", self._plain: self._text(row["baseline"])}
            | {"no privacy": self._text(row["no_privacy"]), label: self._cell(own)}
            | {f"cost at {each['epsilon']:g}": _cost(each, with_error=each is own) for each in row["private"]}
            for row, own in rows
        ]
        chart = None
        if self._charts:
            from hushrec.reports.charts import dot_chart

            series = {
                f"{self._model}, {label}": tuple(
                    [own[key] for _, own in rows] for key in (self._found.figure, "error")
                ),
                "no privacy": ([row["no_privacy"] for row, _ in rows],),
                self._plain: ([row["baseline"] for row, _ in rows],),
            }
            chart = dot_chart([row["group"] for row, _ in rows], self._axis, series)
        about = f"{self._title} of each group, with privacy and without"
        return Section("Who pays", self._who_pays(rows), chart, about, table)

    def _who_pays(self, rows: list[tuple[Row, Row]]) -> list[str]:
        text = f"The cost of privacy is how much worse the {self._title} of {self._model} is than with none."
        if overall := _cost(rows[0][1]):
            text += f" At epsilon {self._epsilon:g} it is {overall} in all."
        lengths = [_cost(own, with_error=True) for row, own in rows if row["by"] == "history"]
        if len(lengths) > 1 and all(lengths):
            text += f" It is {lengths[0]} for the shortest histories, and {lengths[-1]} for the longest."
        for kind, words in _GROUPINGS.items():
            group = [(row, own) for row, own in rows if row["by"] == kind]
            dearer = sorted((each for each in group if each[1]["pays_more"]), key=lambda each: -each[1]["cost"])
            named = [f"{row['group']} ({_cost(own)})" for row, own in dearer[:3]]
            text += (
                f" By {words}, it is clearly higher for {'; '.join(named)}."
                if named
                else f" By {words}, no group is clearly above the average." * bool(group)
            )
        notes = (
            "Items are grouped by how many people had them in training. Small groups are measured only roughly, so a"
            " real difference may not show."
        )
        if any(own["cost"] is None for _, own in rows):
            notes += " A cost is blank where next to nothing is found even with no privacy."
        if all(row["by"] != "attribute" for row, _ in rows):
            notes += f" With --people, groups by attributes are shown too, if {LEAST_SCORED} of a group are scored."
        return [text, notes]

    def odds(self) -> Section:
        paragraphs = [
            "Take an attacker who has the model, knows every other history and the target's too, and has only to tell"
            " whether the target's was used. The table has the most that any such attacker can do with one model."
            " Real ones do less, and `hushrec audit` tries some.",
            "The factor bounds how far the model can move their odds, apart from a probability of delta. From even"
            f" odds, they guess right at most so often. If they may be wrong about {FALSE_ALARMS:.0%} of outsiders,"
            " they find at most that share of members. The last two columns are for local runs and perturbed, which"
            " have no delta.",
            "Federated and local runs do not hide from the server who took part. There the attacker has to tell the"
            " target's history from an empty one, or under local trust from any other.",
        ]
        table = [
            {
                "epsilon": f"{row['epsilon']:g}",
                "factor": f"{row['factor']:,.1f}" if row["factor"] < 1e9 else f"e^{row['epsilon']:g}",
                "right guesses": percent(row["sums"]["right"]),
                "members found": percent(row["sums"]["found"]),
                "local: right": percent(row["randomised"]["right"]),
                "local: found": percent(row["randomised"]["found"]),
            }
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
            names = {"no_privacy": "no privacy"} | self._baselines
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

    def _shares(self, lines: Lines) -> str:
        rows = {name: row for name, own in lines.items() if (row := self._at_studied(own)) and row["kept"] is not None}
        shares = [
            (f"{row['kept']:.0%} ± {row['kept_error']:.0%}" if row["kept"] > 0 else "none")
            + f" for {name.split(':')[0].rstrip('*')}"
            for name, row in rows.items()
        ]
        listed = " and with a public list of items" * all(name.endswith("*") for name in rows)
        return (
            f"At epsilon {self._epsilon:g}{listed}, the share of the gain that is kept is {', '.join(shares)}."
            * bool(rows)
        )

    def _at_studied(self, rows: Iterable[Row]) -> Row | None:
        return next((row for row in rows if row["epsilon"] == self._epsilon), None)

    def _cell(self, row: Row) -> str:
        return f"{self._text(row[self._found.figure])} ± {self._text(row['error'])}"

    def _text(self, value: float) -> str:
        return figure_text(value, self._found.baselines["popularity"][self._found.figure])


def _marked(name: str, rows: list[Row]) -> str:
    return name + "*" * (rows[0]["items"] == "borrowed")


def _cost(row: Row, *, with_error: bool = False) -> str:
    if row["cost"] is None:
        return ""
    shown = "z.1%" if abs(row["cost"]) < 0.1 else ".0%"
    return f"{row['cost']:{shown}}" + f" ± {row['cost_error']:{shown}}" * with_error
