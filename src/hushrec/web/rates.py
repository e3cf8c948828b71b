"""Limit how often, and how many times at once, each caller is served."""

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from hushrec.web.calling import Refusal


class RateLimit:
    def __init__(self, a_minute: int, at_once: int) -> None:
        self._a_minute, self._at_once, self._since = a_minute, at_once, time.monotonic()
        self._lately: Counter[Hashable] = Counter()
        self._now: Counter[Hashable] = Counter()

    @contextmanager
    def admitting(self, caller: Hashable) -> Iterator[None]:
        if time.monotonic() >= self._since + 60:
            self._since, self._lately, self._now = time.monotonic(), Counter(), +self._now
        if self._lately[caller] >= self._a_minute or self._now[caller] >= self._at_once:
            raise Refusal(429, "There have been too many requests. Try again in a minute.")
        self._lately[caller] += 1
        self._now[caller] += 1
        try:
            yield
        finally:
            self._now[caller] -= 1
