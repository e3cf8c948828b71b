"""Prometheus metrics. They count requests, and say nothing of what was in any."""

from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from hushrec.serving.editions import Editions

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    """Where several workers keep their counts in the folder `shared`, any of them reports the sums."""

    def __init__(self, editions: Editions, shared: Path | None) -> None:
        self._editions, self._registry = editions, CollectorRegistry()
        own = self._registry if shared is None else None
        self._requests = Counter("hushrec_requests", "Requests answered.", ["path", "status"], registry=own)
        self._seconds = Histogram(
            "hushrec_request_seconds", "Time to answer.", ["path"], registry=own, buckets=_BUCKETS
        )
        self._reloads = Counter("hushrec_reloads", "New model files, once for each worker.", ["outcome"], registry=own)
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        for outcome in ("taken", "refused"):
            self._reloads.labels(outcome)
        if shared is not None:
            MultiProcessCollector(self._registry, str(shared))  # type: ignore[no-untyped-call]
        self._registry.register(self)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        if (series := self._series.get((path, status))) is None:
            series = self._series[path, status] = self._requests.labels(path, status), self._seconds.labels(path)
        series[0].inc()
        series[1].observe(seconds)

    def count_reload(self, outcome: str) -> None:
        self._reloads.labels(outcome).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        edition = self._editions.current
        model = edition.model
        about = GaugeMetricFamily("hushrec_model_info", "The model in service.", labels=["model", "trust", "sha256"])
        about.add_metric([model.scorer.name, model.privacy.trust, edition.sha256], 1)
        yield about
        yield GaugeMetricFamily("hushrec_model_epsilon", "Its budget.", model.privacy.epsilon)
        yield GaugeMetricFamily("hushrec_model_items", "The items that it names.", len(model.catalogue))
        yield GaugeMetricFamily("hushrec_model_loaded_timestamp_seconds", "When it was taken up.", edition.since)
        yield GaugeMetricFamily(
            "hushrec_model_stale", "1 while its file is one that was refused.", self._editions.stale
        )
