"""The supervisor's state in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bot.service.state import State

GAUGES = {
    "healthy": "1 while /healthz answers 200.",
    "last_good_work_timestamp_seconds": "When the trading job last ended well.",
    "next_run_timestamp_seconds": "The next trade time or close.",
    "equity_dollars": "The bot's capital at the last prices seen.",
    "cash_dollars": "The cash within it.",
    "return_ratio": "Return since the first trade, with dividends.",
    "benchmark_return_ratio": "SPY's return over the same days.",
    "drawdown_ratio": "Fall from the peak, zero or negative.",
    "holdings": "Stocks held.",
    "alerts": "Alerts that are not resolved.",
    "paused": "1 while trading is paused.",
    "notices_pending": "Notices that a channel has yet to get.",
}


@dataclass(eq=False)
class _Collector:
    state: State

    def collect(self) -> Iterator[Metric]:
        health = self.state.health()
        values = self.state.report.get("figures", {}) | {
            "healthy": health["healthy"],
            "last_good_work_timestamp_seconds": self.state.last_good,
            "next_run_timestamp_seconds": health["next_run"]
            and datetime.fromisoformat(health["next_run"]).timestamp(),
        }
        for name, meaning in GAUGES.items():
            if values.get(name) is not None:
                yield GaugeMetricFamily(f"kellybot_{name}", meaning, float(values[name]))
        jobs = CounterMetricFamily(
            "kellybot_jobs", "Jobs finished since the start.", labels=["job", "status"]
        )
        for labels, count in list(self.state.jobs.items()):
            jobs.add_metric(labels, count)
        yield jobs


def render_metrics(state: State) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(state))
    return generate_latest(registry)
