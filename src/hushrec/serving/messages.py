"""What the service takes and gives. These types check requests, and are the schemas of its OpenAPI document."""

from typing import Annotated

from msgspec import Meta, Struct

from hushrec import defaults
from hushrec.data.ids import MOST_ID_BYTES

MOST_BODY_BYTES = 2**20
MOST_ITEMS = 10_000  # in a history, a filter, or a request for predictions
LONGEST_LIST = 1000
_MOST_ATTRIBUTES = 100

Text = Annotated[str, Meta(min_length=1, max_length=MOST_ID_BYTES)]
Id = Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Ids = Annotated[list[Id], Meta(max_length=MOST_ITEMS)]
Length = Annotated[int, Meta(ge=1, le=LONGEST_LIST, description="How many items to list.")]
Words = Annotated[str, Meta(max_length=200)]
Value = Words | int | float | bool | None
Titles = Annotated[bool, Meta(description="Add each item's title, where the model has one.")]


class Event(Struct, forbid_unknown_fields=True, gc=False):
    """Ids match as text. A timestamp is a number, or an ISO date that is taken as UTC if it has no zone."""

    item: Id
    rating: Annotated[float, Meta(ge=-1e30, le=1e30)] | None = None
    timestamp: float | Annotated[str, Meta(max_length=64)] | None = None
    event: Annotated[
        Words | int | None, Meta(description="Its kind, for a model that was trained with event weights.")
    ] = None


class Person(Struct, forbid_unknown_fields=True, kw_only=True):
    history: Annotated[
        list[Event | Id], Meta(max_length=MOST_ITEMS, description="Events or bare ids. Without times, oldest first.")
    ]
    attributes: Annotated[
        Annotated[dict[Words, Value | Annotated[list[Value], Meta(max_length=100)]], Meta(max_length=_MOST_ATTRIBUTES)]
        | None,
        Meta(description="For a hybrid model: the person's row of --people."),
    ] = None
    titles: Titles = False


class Recommend(Person):
    n: Length = defaults.LIST_LENGTH
    only: Annotated[Ids | None, Meta(description="Keep to these items.")] = None
    exclude: Annotated[Ids | None, Meta(description="Leave out these items.")] = None
    explain: Annotated[bool, Meta(description="Add the person's own items that led to each result.")] = False
    allow_seen: Annotated[
        bool | None, Meta(description="Let the list hold items of the history. By default, as in training.")
    ] = None


class Predict(Person):
    items: Ids


class Similar(Struct, forbid_unknown_fields=True):
    item: Id
    n: Length = defaults.LIST_LENGTH
    titles: Titles = False


class Search(Struct, forbid_unknown_fields=True):
    query: Annotated[Words, Meta(description="Words of a title, or an id. With none, the popular items.")] = ""
    n: Length = defaults.LIST_LENGTH


class Item(Struct, omit_defaults=True, gc=False):
    item: str
    title: str | None = None


class Scored(Struct, omit_defaults=True, gc=False):
    item: str
    score: float
    title: str | None = None
    because: list[Item] | None = None


class Predicted(Struct, omit_defaults=True, gc=False):
    item: str
    prediction: float
    title: str | None = None


class Scores(Struct, omit_defaults=True):
    """Best first. `notes` say what may be amiss with the request."""

    items: list[Scored]
    notes: list[str] = []


class Predictions(Struct, omit_defaults=True):
    """In the order asked: ratings, or from a top-N model its scores for ranking."""

    items: list[Predicted]
    notes: list[str] = []


class Found(Struct):
    items: list[Item]


class Clause(Struct):
    label: str
    text: str


class Privacy(Struct):
    """`statement` is the text that `hushrec inspect` prints, and `clauses` are its labelled parts."""

    model: str
    private: bool
    unit: str
    trust: str
    epsilon: Annotated[float | str, Meta(description='For one unit. A number, or "inf".')]
    delta: float
    statement: str
    clauses: list[Clause]
    item_count: int
    has_titles: bool
    predicts_ratings: bool
    reads_order: bool
    scale: Annotated[list[float] | None, Meta(description="The lowest rating and the highest.")]


class Health(Struct):
    """The model is `stale` while the file is one that could not be taken up."""

    status: str
    model_sha256: str
    private: bool
    stale: bool


class Problem(Struct):
    error: str
