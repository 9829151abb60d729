"""Prometheus metrics. Experiment counts come from the store, so all servers report the same."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bothworlds.experiments import Store, StoreUnavailable

EXPERIMENT_METRICS = {
    "decisions": (CounterMetricFamily, "Decisions made."),
    "settled": (CounterMetricFamily, "Decisions settled and learned."),
    "rewarded": (CounterMetricFamily, "Rewards accepted."),
    "defaulted": (CounterMetricFamily, "Outcomes assigned the default reward."),
    "late": (CounterMetricFamily, "Decisions whose reward arrived after the attribution window."),
    "events": (CounterMetricFamily, "Events accepted."),
    "conflicts": (CounterMetricFamily, "Outcomes that contradicted an earlier report."),
    "pending": (GaugeMetricFamily, "Decisions that are not yet settled."),
}


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.commit_seconds = Histogram(
            "bothworlds_commit_seconds",
            "Duration of a group commit, including the lock wait.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5),
            registry=self.registry,
        )
        self.errors = Counter(
            "bothworlds_errors", "Error responses.", ["code"], registry=self.registry
        )

    def collect(self) -> Iterator[Metric]:
        try:
            experiments, up = self._store.list_experiments(), True
        except StoreUnavailable:
            experiments, up = [], False
        yield GaugeMetricFamily("bothworlds_store_up", "Whether the store can be read.", value=up)
        for field, (family_type, description) in EXPERIMENT_METRICS.items():
            family = family_type(f"bothworlds_{field}", description, labels=["experiment"])
            for experiment in experiments:
                family.add_metric([experiment["name"]], experiment[field])
            yield family
