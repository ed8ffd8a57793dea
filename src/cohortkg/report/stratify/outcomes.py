"""The outcome by cluster, as a report may show it: rates, and Kaplan-Meier estimates at a few round times."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from cohortkg.errors import some_of
from cohortkg.report.cohort_tables import table_one
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT
from cohortkg.report.group_tests import shareable_tests
from cohortkg.report.page import colour, plotting, svg
from cohortkg.report.stratify.profiles import described_clusters
from cohortkg.stratify import Stratification
from cohortkg.stratify.outcomes import Survival, as_cohort
from cohortkg.stratify.replication import Replication

__all__ = [
    "exact_curves",
    "outcome_findings",
    "outcome_section",
    "rate_table",
    "shareable_curves",
    "shareable_log_rank",
]

Clustered = Stratification | Replication

# With more classes, nearly every cell of their table would be hidden.
MOST_CLASSES = 5
MOST_TIMES = 30
_ALPHA = 0.05
_HOURS_IN = {"years": 24 * 365.25, "days": 24.0, "hours": 1.0}


def outcome_findings(result: Clustered, *, exact: bool = False) -> list[str]:
    """`exact` is for the terminal, which also gives what rests on a few patients."""
    outcome, survival = result.dataset.outcome, result.survival
    if outcome is None or result.outcome_test is None or len(outcome.classes) > MOST_CLASSES:
        return []
    if survival and survival.log_rank and (exact or shareable_log_rank(survival)):
        event = f"{outcome.name} = {some_of(survival.events)}"
        verdict = f"Time to the event ({event}) {_differs(survival.log_rank.p, 'log-rank test')}."
        return [" ".join([verdict, *_extremes(result, survival, exact)])]
    alone, p = as_cohort(outcome, result.dataset.cohort.patients), result.outcome_test["p"].iloc[0]
    (shown,) = shareable_tests(result.outcome_test, alone, result.clustering.labels, _ALPHA).itertuples()
    if np.isnan(p) or (shown.differs == HIDDEN and not exact):
        return []
    verdict = _differs(p, "chi-square test", exact=exact or not np.isnan(shown.p))
    return [f"The outcome ({outcome.name}) {verdict}."]


def _extremes(result: Clustered, survival: Survival, exact: bool) -> list[str]:
    """The clusters that fare worst and best, at the time when the most curves are shown."""
    if (last := _at_horizon(shareable_curves(result))).empty:
        return []
    time, shares = last["time"].iloc[0], last.set_index("cluster")["survival"]
    if exact:
        end = time * _unit(survival)[1]
        followed = np.unique(survival.patients.query("time >= @end")["cluster"])
        reached = survival.curves[survival.curves["time"] <= end].groupby("cluster")["survival"].last()
        shares = reached.reindex(followed, fill_value=1.0)
    if len(shares) < 2:
        return []
    line = (
        f"{_when(survival, time)}, the share without the event runs from {shares.min():.0%} in cluster "
        f"{shares.idxmin()} to {shares.max():.0%} in cluster {shares.idxmax()}."
    )
    if len(shares) == result.cluster_count:
        return [line]
    return [
        line,
        f"That is among {len(shares)} of the {result.cluster_count}; the others may fare better or worse.",
    ]


def outcome_section(result: Clustered) -> dict[str, Any] | None:
    """What the pages show of the outcome, if anything."""
    survival, rates = result.survival, rate_table(result)
    if survival is None and rates.empty:
        return None
    curves = shareable_curves(result)
    return {
        "outcome": result.dataset.outcome,
        "rates": rates,
        "survival": survival,
        "landmark": result.dataset.cohort.landmark is not None,
        "log_rank": survival and shareable_log_rank(survival),
        "plot": _survival_plot(survival, curves) if survival and len(curves) else None,
        "table": _survival_table(survival, curves) if survival and len(curves) else None,
    }


def _differs(p: float, test: str, *, exact: bool = True) -> str:
    verb = "differs" if p < _ALPHA else "does not clearly differ"
    shown = f"= {p:.2g}" if exact else f"{'<' if p < _ALPHA else '≥'} {_ALPHA}"
    return f"{verb} between the clusters ({test}, p {'< 0.001' if p < 0.001 else shown})"


def rate_table(result: Clustered) -> pd.DataFrame:
    """A row per cluster, with its patients in each class of the outcome. Empty if there is none to show."""
    outcome, clusters = result.dataset.outcome, result.cluster_count
    if outcome is None or len(outcome.classes) > MOST_CLASSES:
        return pd.DataFrame()
    names = [str(number + 1) for number in range(clusters)]
    cells = table_one(as_cohort(outcome, result.dataset.cohort.patients), result.clustering.labels, names)
    # A curve would bound a count that is hidden here, and says more than the rates do.
    if "not listed" in cells["Measure"].to_numpy() or (result.survival and (cells == HIDDEN).any(axis=None)):
        return pd.DataFrame()
    headings = ["Patients", *(f"{outcome.name}: {name}" for name in cells["Measure"].iloc[1:])]
    return cells[[*names, "All"]].set_axis(headings).T.reset_index(names="Cluster")


def shareable_log_rank(survival: Survival) -> dict[str, float] | None:
    events, test = int(survival.patients["event"].sum()), survival.log_rank
    if test is None or events < SMALLEST_COUNT:
        return None
    rounded = {"chi_square": round(test.chi_square, 2), "p": float(f"{test.p:.3g}")}
    return {**rounded, "degrees_of_freedom": test.degrees_of_freedom}


def shareable_curves(result: Clustered) -> pd.DataFrame:
    """`cluster`, `time`, its `unit`, and `survival`, `ci_low` and `ci_high` in whole percent.

    The estimates are exact, but given only at round times: after at least 11 of the cluster's events since
    the time before, with 11 events still to come, and 22 patients still followed. So no step and no
    remainder need be a small count, and no time is one patient's. As many clusters as can share one time.
    """
    columns, rows, survival = ["survival", "ci_low", "ci_high"], [], result.survival
    if survival and len(survival.patients) >= SMALLEST_COUNT:
        (unit, scale), locator = _unit(survival), MaxNLocator(MOST_TIMES, steps=[1, 2, 5, 10])
        grid = np.round(locator.tick_values(0, _longest(survival) / scale), 9)
        passed, may_show = _events_by(survival, grid * scale, result.cluster_count)
        may_show &= described_clusters(np.bincount(result.clustering.labels, minlength=len(passed)))[:, None]
        horizon = len(grid) - 1 - may_show.sum(axis=0)[::-1].argmax()
        # The points before the horizon leave room for it.
        is_close = (np.arange(len(grid)) < horizon) & (passed[:, [horizon]] - passed < SMALLEST_COUNT)
        may_show &= ~(is_close & may_show[:, [horizon]])
        for number, curve in survival.curves.groupby("cluster"):
            before = 0
            for at in np.flatnonzero(may_show[number - 1]):
                if passed[number - 1, at] - before >= SMALLEST_COUNT:
                    before, step = passed[number - 1, at], curve[curve["time"] <= grid[at] * scale].iloc[-1]
                    rows.append((number, grid[at], unit or "", *step[columns].round(2)))
    return pd.DataFrame(rows, columns=["cluster", "time", "unit", *columns])


def _events_by(
    survival: Survival, times: NDArray[np.float64], clusters: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each cluster's events up to each time, and whether its curve may have a point there."""
    patients = survival.patients
    member = patients["cluster"].to_numpy() == np.arange(1, clusters + 1)[:, None]
    has_left = (patients["time"].to_numpy()[:, None] <= times).astype(np.int64)
    events = member & patients["event"].to_numpy()
    passed, followed = events @ has_left, member @ (1 - has_left)
    to_come = events.sum(axis=1, keepdims=True) - passed
    return passed, np.minimum.reduce([passed, to_come, followed // 2]) >= SMALLEST_COUNT


def exact_curves(result: Clustered) -> pd.DataFrame:
    """Every step of every curve, for `private/`, in the report's unit of time."""
    if result.survival is None:
        return pd.DataFrame()
    (unit, scale), curves = _unit(result.survival), result.survival.curves.copy()
    curves.insert(2, "unit", unit or "")
    return curves.assign(time=curves["time"] / scale)


def _survival_table(survival: Survival, curves: pd.DataFrame) -> pd.DataFrame:
    last = _at_horizon(curves)
    heading = f"{_when(survival, last['time'].iloc[0])}: without the event (95% interval)"
    cells = [f"{row.survival:.0%} ({row.ci_low:.0%} to {row.ci_high:.0%})" for row in last.itertuples()]
    return pd.DataFrame({"Cluster": last["cluster"].to_numpy(), heading: cells})


def _survival_plot(survival: Survival, curves: pd.DataFrame) -> Markup:
    unit = _unit(survival)[0]
    with plotting(7.5, 4) as figure:
        axes = figure.subplots()
        for number, own in curves.groupby("cluster"):
            time = np.r_[0, own["time"]]
            estimate, low, high = (np.r_[1, own[name]] for name in ("survival", "ci_low", "ci_high"))
            shade = colour(int(number) - 1)
            axes.fill_between(time, low, high, color=shade, alpha=0.12, linewidth=0)
            axes.plot(
                time, estimate, "o-", color=shade, ms=3, markevery=slice(1, None), label=f"Cluster {number}"
            )
        axes.set(xlabel=f"Follow-up, {unit}" if unit else f"Follow-up ({survival.follow_up.name})")
        axes.set(ylabel="Patients without the event", xlim=(0, None), ylim=(0, 1.01))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside right upper")
        return svg(figure, "Kaplan-Meier curves by cluster")


def _at_horizon(curves: pd.DataFrame) -> pd.DataFrame:
    """The rows of the latest time at which the most clusters are shown."""
    shown = curves.groupby("time").size()
    return curves[curves["time"] == shown.index[shown == shown.max()].max()]


def _longest(survival: Survival) -> float:
    """The longest follow-up that is not one of a few patients' own."""
    return float(survival.patients["time"].nlargest(SMALLEST_COUNT).min())


def _unit(survival: Survival) -> tuple[str | None, float]:
    """The unit to show, and its length in the follow-up's own."""
    if not survival.follow_up.in_hours:
        return None, 1.0
    unit = next((name for name, hours in _HOURS_IN.items() if _longest(survival) >= 3 * hours), "hours")
    return unit, _HOURS_IN[unit]


def _when(survival: Survival, time: float) -> str:
    unit = _unit(survival)[0]
    if unit is None:
        return f"At {survival.follow_up.name} = {time:,.10g}"
    return f"At {time:,.10g} {unit.removesuffix('s') if time == 1 else unit}"
