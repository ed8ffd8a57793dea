"""The outcome by cluster, as a report may show it: rates, and Kaplan-Meier estimates at a few round times."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cohortkg.errors import some_of
from cohortkg.report.cohort_tables import table_one
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT
from cohortkg.report.group_tests import shareable_tests
from cohortkg.report.page import colour, plotting, svg
from cohortkg.report.stratify.shares import described_clusters
from cohortkg.stratify import Stratification
from cohortkg.stratify.outcomes import Survival, as_cohort
from cohortkg.stratify.replication import Replication

__all__ = [
    "hides_rates",
    "outcome_findings",
    "rate_table",
    "shareable_curves",
    "shareable_log_rank",
    "survival_plot",
    "survival_table",
]

Clustered = Stratification | Replication

# With more classes, nearly every cell of their table would be hidden.
MOST_CLASSES = 5
MOST_TIMES = 30
_ALPHA = 0.05
_HOURS_IN = {"years": 24 * 365.25, "days": 24.0, "hours": 1.0}


def outcome_findings(result: Clustered) -> list[str]:
    outcome, survival = result.dataset.outcome, result.survival
    if outcome is None or result.outcome_test is None or len(outcome.classes) > MOST_CLASSES:
        return []
    if survival and (test := shareable_log_rank(survival)):
        event = f"{outcome.name} = {some_of(survival.events)}"
        line = f"Time to the event ({event}) {_differs(test['p'], 'log-rank test')}."
        if len(last := _at_horizon(shareable_curves(result)).sort_values("survival")) > 1:
            worst, best = last.iloc[0], last.iloc[-1]
            line += (
                f" {_when(survival, worst['time'])}, the share without the event is lowest in cluster "
                f"{worst['cluster']:.0f} ({worst['survival']:.0%}) and highest in cluster "
                f"{best['cluster']:.0f} ({best['survival']:.0%})"
            ) + ("." if len(last) == result.cluster_count else ", of those that can be shown.")
        return [line]
    p = shareable_tests(result.outcome_test, as_cohort(outcome, result.dataset.cohort.patients))["p"].iloc[0]
    # Two digits of the p-value could be solved for a hidden cell.
    verdict = _differs(p, "chi-square test", exact=not hides_rates(result))
    return [] if np.isnan(p) else [f"The outcome ({outcome.name}) {verdict}."]


def hides_rates(result: Clustered) -> bool:
    return bool((rate_table(result) == HIDDEN).any(axis=None))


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
    """`cluster`, `time` in the report's unit, `survival`, `ci_low` and `ci_high`, in whole percent.

    The estimates are exact, but given only at round times: after at least 11 of the cluster's events since
    the time before, with 11 events still to come, and 22 patients still followed. So no step and no
    remainder need be a small count, and no time is one patient's.
    """
    rows, survival = [], result.survival
    if survival and len(survival.patients) >= SMALLEST_COUNT:
        scale, described = (
            _unit(survival)[1],
            described_clusters(np.bincount(result.clustering.labels, minlength=result.cluster_count)),
        )
        grid = np.round(
            MaxNLocator(MOST_TIMES, steps=[1, 2, 5, 10]).tick_values(0, _longest(survival) / scale), 9
        )
        for number, curve in survival.curves[described[survival.curves["cluster"] - 1]].groupby("cluster"):
            followed = survival.patients.loc[survival.patients["cluster"] == number, "time"].to_numpy()
            passed, before = curve["events"].cumsum().to_numpy(), 0
            for time, at in zip(grid, np.searchsorted(curve["time"], grid * scale, "right") - 1, strict=True):
                remaining = (followed > time * scale).sum() // 2
                if at >= 0 and min(passed[at] - before, passed[-1] - passed[at], remaining) >= SMALLEST_COUNT:
                    before = passed[at]
                    rows.append((number, time, *curve[["survival", "ci_low", "ci_high"]].iloc[at].round(2)))
    return pd.DataFrame(rows, columns=["cluster", "time", "survival", "ci_low", "ci_high"])


def survival_table(result: Clustered) -> pd.DataFrame:
    last = _at_horizon(shareable_curves(result))
    if result.survival is None or last.empty:
        return pd.DataFrame()
    heading = f"{_when(result.survival, last['time'].iloc[0])}: without the event (95% interval)"
    cells = [f"{row.survival:.0%} ({row.ci_low:.0%} to {row.ci_high:.0%})" for row in last.itertuples()]
    return pd.DataFrame({"Cluster": last["cluster"].to_numpy(), heading: cells})


def survival_plot(result: Clustered) -> Markup | None:
    curves = shareable_curves(result)
    if result.survival is None or curves.empty:
        return None
    unit = _unit(result.survival)[0]
    with plotting(7.5, 4) as figure:
        axes = figure.subplots()
        for number, own in curves.groupby("cluster"):
            time, estimate, low, high = (
                np.r_[start, own[name]] for start, name in zip((0, 1, 1, 1), own.columns[1:], strict=True)
            )
            shade = colour(int(number) - 1)
            axes.fill_between(time, low, high, color=shade, alpha=0.12, linewidth=0)
            axes.plot(
                time, estimate, "o-", color=shade, ms=3, markevery=slice(1, None), label=f"Cluster {number}"
            )
        axes.set(xlabel=f"Follow-up, {unit}" if unit else f"Follow-up ({result.survival.follow_up.name})")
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
