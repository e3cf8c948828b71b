"""When a round closes, and what else federated and local runs keep alike."""

import math
from dataclasses import dataclass

from hushrec.errors import InputError
from hushrec.fed.roster import Roster

SPOOL_BYTES = 2**26
SECONDS_BETWEEN_NOTES = 10.0


@dataclass(frozen=True)
class Pace:
    """A round closes once every device has reported, or its deadline has passed and a quorum has."""

    roster: Roster
    deadline: float
    min_devices: int | None

    def quorum(self) -> int:
        return self.min_devices or max(math.ceil(self.roster.size() / 2), 1)

    def is_due(self, reports: int, seconds: float) -> bool:
        return reports >= self.quorum() and (seconds >= self.deadline or reports >= self.roster.size())


def another_version() -> InputError:
    return InputError(
        "This run was begun by a hushrec whose model asks other rounds. Finish it with that version, or begin a new"
        " run with --run NAME."
    )
