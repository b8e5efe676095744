"""A backtest in a notebook: it explains a stock, and shows itself as a table and a chart."""

from dataclasses import fields
from datetime import date
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bot.errors import UsageError
from bot.formats import money
from bot.research import caveats
from bot.research.backtest import Backtest
from bot.research.lineup import Lineup

SHOWN = ("total_return", "cagr", "sharpe", "max_drawdown", "exposure", "turnover", "costs")
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 720, 280, 56, 28, 24
STEPS = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5)
COLOURS = ("#3b82f6", "#94a3b8")  # both read on a light page and a dark one


class NotebookBacktest(Backtest):
    @classmethod
    def of(cls, result: Backtest) -> NotebookBacktest:
        return cls(*(getattr(result, field.name) for field in fields(result)))

    def explain(self, symbol: str, run: date | str | None = None) -> dict[str, Any]:
        """Why a rebalance did or did not hold `symbol`: the last one, or the last by the day `run`."""
        from bot.reports.explain import explain_in_run  # it brings SQLAlchemy

        if isinstance(run, str) and run in self.journal.runs:
            return explain_in_run(self.journal, symbol, self.journal.runs[run])
        try:
            day = self.end if run is None else pd.Timestamp(run).date()
        except TypeError, ValueError:
            raise UsageError(f"{run!r} is not a date. Write it as YYYY-MM-DD, such as {self.end}.") from None
        if not self.start <= day <= self.end or not (
            runs := [one for one, _ in self.rebalances if one.started_at.date() <= day]
        ):
            raise UsageError(
                f"No rebalance was in force on {day}. Choose a day from {self.start} to {self.end}."
            )
        return explain_in_run(self.journal, symbol, runs[-1])

    def _repr_html_(self) -> str:
        lineup = Lineup({self.name: self}, {})
        header, *rows = lineup.table(SHOWN)
        table = pd.DataFrame(rows, columns=header).to_html(index=False, border=0)
        title = f"{self.start} to {self.end}, from {money(self.settings.starting_cash)}, after costs"
        growth = pd.DataFrame({self.name: self.equity["growth"]})
        growth.insert(1, self.benchmark, self.equity["benchmark"], allow_duplicates=True)
        figures = lineup.summaries[self.name]
        notes = "".join(
            f"<p>{escape(line)}</p>" for line in caveats.warnings(figures) + caveats.notes(figures)
        )
        return f"<p>{title}</p>{table}{_chart(growth.dropna(axis=1, how='all'))}<small>{notes}</small>"


def _chart(growth: pd.DataFrame) -> str:
    """Growth of 1 on a log scale. Plain SVG needs no script, and so survives in a shared notebook."""
    levels = _levels(min(growth.min().min(), 0.99), max(growth.max().max(), 1.01))
    x = np.linspace(LEFT, WIDTH - 2, len(growth))

    def y(values: Any) -> Any:
        return np.interp(np.log(values), np.log(levels[[0, -1]]), [HEIGHT - BOTTOM, TOP])

    def label(left: float, top: float, text: str, anchor: str) -> str:
        return f'<text x="{left:.0f}" y="{top:.0f}" text-anchor="{anchor}">{text}</text>'

    marks = [
        f'<path d="M{LEFT} {y(level):.0f}H{WIDTH}" stroke="currentColor" opacity=".15"/>'
        + label(LEFT - 6, y(level) + 4, f"{level:.4g}&#215;", "end")
        for level in levels
    ]
    rows = {len(growth) - 1: "end", len(growth) // 2: "middle", 0: "start"}
    marks += [label(x[row], HEIGHT - 6, str(growth.index[row].date()), side) for row, side in rows.items()]
    legend = ""
    for (name, line), colour in zip(growth.items(), COLOURS, strict=False):
        known = line.notna().to_numpy()
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x[known], y(line[known]), strict=True))
        marks.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6"/>')
        legend += f'<tspan fill="{colour}">&#9632;</tspan> {escape(str(name))}&#160;&#160;&#160;'
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" width="100%" style="max-width:{WIDTH}px" role="img" '
        'aria-label="Growth since the start" font-size="12" font-family="sans-serif" fill="currentColor">'
        f"{''.join(marks)}{label(LEFT, 14, legend, 'start')}</svg>"
    )


def _levels(low: float, high: float) -> np.ndarray:
    """Round levels that span the range: doublings if it is wide, and even steps if not."""
    if high / low > 4:
        return 2.0 ** np.arange(np.floor(np.log2(low)), np.ceil(np.log2(high)) + 1)
    step = next(step for step in STEPS if (high - low) / step <= 7)
    return np.arange(max(np.floor(low / step), 1), np.ceil(high / step) + 1) * step
