"""What columns are usually called."""

import re
from functools import lru_cache

ROLES = ("user", "item", "rating", "timestamp")
EVENT = "event"  # its kind, such as a view or a purchase. It is read only where it may be weighed
ALL_ROLES = (*ROLES, EVENT)
ID_KEYS = ROLES[:2]
OTHER_HALF = "the rest of the time"  # where the date and the time of day have a column each
TITLE_NAMES = ("title", "movietitle", "booktitle", "name", "productname", "itemname")
ROW_NUMBERS = ("", "unnamed0")  # the plain names under which pandas saves and reads back its index
_USUAL_NAMES = {
    "user": r"(user|person|customer|visitor|member|reviewer|account)(id)?|uid",
    "item": r"(item|movie|film|book|product|article|artist|track|song)(id)?|iid|asin|isbn|sku",
    "rating": r"(book|user)?ratings?|ratingvalue|stars?|score|overall",
    "timestamp": r"timestamp|time|date|datetime|ts|unixreviewtime",
}
_OTHER_TIMES = (
    r"(event|click|order|purchase|rating|review)(time|date|timestamp)|(created|occurred|rated|clicked|viewed)at"
)
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _USUAL_NAMES.items()))


def plain(name: str) -> str:
    """`User-ID`, `userId` and `user_id:token` are one name."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", name).lower()


@lru_cache(1024)
def usual_role(name: str) -> str | None:
    match = _ROLE.fullmatch(plain(name))
    return match and match.lastgroup


def is_surely_id(name: str) -> bool:
    """Whether it names a column of ids, and is not also a word that an id might hold, as `book` is."""
    return bool(
        re.fullmatch("id|user|item|isbn|asin|sku", plain(name)) or (usual_role(name) and plain(name).endswith("id"))
    )


def may_be_event(name: str) -> bool:
    return bool(re.fullmatch("(event|action|behaviou?r|interaction|activity)(type|name|kind)?|type|kind", plain(name)))


def may_be_time(name: str) -> bool:
    """Such a column is taken only where none has a usual name for the time."""
    return bool(re.fullmatch(_OTHER_TIMES, plain(name)))
