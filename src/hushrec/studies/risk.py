"""How exposed the people in a log are, and whether private training would work for them."""

from dataclasses import dataclass
from typing import Any, Unpack

from hushrec import defaults
from hushrec.data.log import read_log
from hushrec.data.output import check_writable, replacing
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.people import read_attributes
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.privacy.accounting import Cost, check_epsilon
from hushrec.recipe import Recipe
from hushrec.reports.sections import as_text
from hushrec.scope import Moment
from hushrec.studies import risk_report
from hushrec.studies.groups import smallest_groups
from hushrec.studies.linking import check_same_items, link
from hushrec.studies.verdict import Verdict, judge

_EPSILONS = (0.5, 1, 2, 5, 10)


@dataclass(frozen=True)
class Risk:
    """Counts and shares, which name no person and no item. With `against`, `linkage` is that of the release."""

    people: int
    items: int
    rows: int
    targets: int
    against: dict[str, Any] | None
    linkage: list[dict[str, Any]]
    smallest_groups: dict[str, Any]
    verdict: Verdict | None
    note: str = defaults.RAW_FIGURES

    def __str__(self) -> str:
        return as_text(risk_report.sections(self), self.note)


def risk(
    data: Source,
    *,
    people: Source = None,
    against: Source = None,
    epsilon: float | None = None,
    delta: float = defaults.DELTA,
    items: Source = None,
    scale: tuple[float, float] | None = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    verdict: bool = True,
    output: Place | None = None,
    since: Moment = None,
    until: Moment = None,
    identities: Source = None,
    **reading: Unpack[ReadingOptions],
) -> Risk:
    """Link people to their records in `data`, or in the release `against`; find the smallest groups; and try training.

    The `verdict` is for `topn`, or with a `scale` for `mf`. No model leaves, so nothing is charged. `output` is a page.
    """
    if epsilon is not None:
        check_epsilon(epsilon)
    costs = [Cost.gaussian(each, delta, needs_slack=True) for each in sorted({*_EPSILONS, epsilon or 1})]
    model = "mf" if scale is not None and min_rating is None else "topn"
    recipe = Recipe.checked(
        epsilon=1,
        model=model,
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        since=since,
        until=until,
        identities=identities,
        reading=Reading(**reading),
    )
    if output is not None:
        check_writable(output, filter(is_path, (data, people, against, items, identities)))
    log = recipe.read(data) if verdict else recipe.scope.whole(read_log(data, recipe.reading))
    release = log if against is None else read_log(against, recipe.reading, is_second=True)
    check_same_items(log, release)
    attributes = None if people is None else read_attributes(people, recipe.reading, log.person_header)
    groups, linkage = smallest_groups(log, attributes, costs), link(log, release, recipe.unrated)
    pairing = {"people": len(release.users), "paired_by": linkage.paired_by, "counterparts": linkage.counterparts}
    result = Risk(
        people=len(log.users),
        items=len(log.items),
        rows=len(log),
        targets=linkage.targets,
        against=None if against is None else pairing,
        linkage=linkage.rows,
        smallest_groups=groups,
        verdict=judge(recipe, log) if verdict else None,
    )
    if output is not None:
        with replacing(output) as file:
            file.write(risk_report.report(result, log.name, release.name).encode())
    return result
