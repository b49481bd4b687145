"""Prometheus metrics and the health check."""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_lscd.analysis.status import get_live_status
from stream_lscd.domain.rows import Row
from stream_lscd.storage.store import Store


def render_metrics(store: Store) -> bytes:
    return generate_latest(SimpleNamespace(collect=lambda: _collect_metrics(store)))


def list_health_problems(store: Store) -> list[str]:
    """The messages name no source, because /health requires no token."""
    live_status = get_live_status(store)
    if live_status is None:
        return []
    if not live_status["is_running"]:
        return [f"the writer has been silent since {live_status['seen_at']}"]
    disconnected_count = sum(source["state"] == "disconnected" for source in live_status["sources"])
    return [f"sources that cannot be reached: {disconnected_count}"] if disconnected_count else []


def _collect_metrics(store: Store) -> Iterator[Metric]:
    records = CounterMetricFamily("lscd_records", "Records read, by outcome.", labels=["outcome"])
    for outcome, count in store.records.count_outcomes().items():
        if outcome != "read":
            records.add_metric([outcome], count)
    yield records
    yield CounterMetricFamily("lscd_alerts", "Alerts published.", store.scores.count_alerts())
    period_counts = {"open": 0, "sealed": 0, "closed": 0} | store.periods.count_by_state()
    yield _build_gauge("lscd_periods", "Periods in each state.", "state", period_counts.items())
    yield from _collect_live_metrics(get_live_status(store) or {})

    scores = store.scores.get_changes_by_word(store.periods.get_last_closed_name())
    changes = [(word, score.change) for word, score in scores.items()]
    yield _build_gauge("lscd_word_change", "Each word's change in the latest closed period.", "word", changes)
    alerts = [(word, score.alert) for word, score in scores.items()]
    yield _build_gauge("lscd_word_alert", "Each word's alert in the latest closed period.", "word", alerts)


def _collect_live_metrics(live_status: Row) -> Iterator[Metric]:
    is_running = live_status.get("is_running", False)
    yield GaugeMetricFamily("lscd_writer_up", "1 while a run reads live sources.", is_running)
    if (lag_seconds := live_status.get("lag_seconds")) is not None:
        yield GaugeMetricFamily("lscd_lag_seconds", "The age of the newest document.", lag_seconds)
    sources = live_status["sources"] if is_running else []
    connected = [(source["name"], source["state"] not in ("connecting", "disconnected")) for source in sources]
    yield _build_gauge("lscd_source_up", "1 while a source can be reached.", "source", connected)
    backlogs = [(source["name"], source["behind"]) for source in sources]
    yield _build_gauge("lscd_source_behind", "Records that wait in a source.", "source", backlogs)


def _build_gauge(name: str, description: str, label: str, samples: Iterable[tuple[str, float | None]]) -> Metric:
    """Return a gauge with the (label value, value) pairs in `samples`, omitting those whose value is None."""
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for label_value, value in samples:
        if value is not None:
            gauge.add_metric([label_value], value)
    return gauge
