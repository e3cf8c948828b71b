"""What a server asks of one group of devices."""

from typing import Annotated, Literal

from msgspec import Meta

from hushrec.errors import ProtocolError
from hushrec.privacy.accounting import EPSILON_RANGE
from hushrec.privacy.randomisers import BitFlips, PrivUnit, Randomiser
from hushrec.privacy.terms import MOST_VALUES, Bytes32, Name
from hushrec.trust.messages import Message

SIZES = tuple(2**power for power in range(11))
Count = Annotated[int, Meta(ge=1, le=MOST_VALUES)]


class Question(Message, frozen=True):
    """One sum of a query. It names no run, so that a device knows it again in any.

    The `form` says what is reported: the person's cells as a `vector`, their rows as a `set` of `members`, or which of
    `SIZES` is the least that holds that set.
    """

    query: Name
    public: bytes
    table: Name
    rows: Count
    columns: Count
    epsilon: Annotated[float, Meta(ge=EPSILON_RANGE[0] / 2, le=EPSILON_RANGE[1])]
    form: Literal["vector", "set", "size"]
    members: Annotated[int, Meta(ge=1, le=SIZES[-1])] = 1

    def __post_init__(self) -> None:
        if self.rows * self.columns > MOST_VALUES:
            raise ProtocolError(f"The question is refused: it has more than {MOST_VALUES:,} values.")

    @property
    def randomiser(self) -> Randomiser:
        if self.form == "size":
            return BitFlips(self.epsilon, len(SIZES))
        shape = self.epsilon, self.rows, self.columns
        return PrivUnit(*shape) if self.form == "vector" else BitFlips(*shape, self.members)


class Poll(Message, frozen=True):
    """Server to device: this is your group's question in this run. The answer is the report's bytes."""

    run: Bytes32
    question: Question
