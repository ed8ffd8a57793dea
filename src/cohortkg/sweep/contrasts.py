"""Which pairs of runs are tested: those whose difference has one cause."""

from collections.abc import Sequence
from itertools import combinations

from cohortkg.sweep.run_result import RunResult

__all__ = ["MAX_ALL_PAIRS", "contrasts", "differences", "leaders"]

# Beyond this many runs, testing every pair would leave Holm's adjustment no power.
MAX_ALL_PAIRS = 8
_FACTS = {"time", "features", "ontology"}

Pair = tuple[RunResult, RunResult]


def contrasts(runs: Sequence[RunResult], ranking: Sequence[RunResult]) -> list[Pair]:
    """Pairs with the same information, and pairs of one model with different information. Graphs come first.

    A pair that differs in both is never tested, as the model that was told more would seem the better one.
    In a large sweep only the `leaders` are tested: against each other, and against the runs that differ from
    one of them in a single setting.
    """
    ordered = sorted(runs, key=lambda run: (not run.is_graph, run.record.is_control))
    if len(runs) <= MAX_ALL_PAIRS:
        return [pair for pair in combinations(ordered, 2) if _is_fair(*pair)]
    best, place = leaders(ranking), {run: number for number, run in enumerate(ordered)}
    chosen = {(graph, table) for graph, table in best.values() if graph and table}
    for leader in (run for pair in best.values() for run in pair if run):
        for run in _neighbours(leader, ranking):
            chosen.add((leader, run) if place[leader] < place[run] else (run, leader))
    return sorted((pair for pair in chosen if _is_fair(*pair)), key=lambda pair: [place[run] for run in pair])


def leaders(ranking: Sequence[RunResult]) -> dict[str, tuple[RunResult | None, RunResult | None]]:
    """For each set of information, its best graph model and its best table model. No control is either."""
    graphs, tables = (
        {
            run.record.information: run
            for run in reversed(ranking)
            if run.is_graph == kind and not run.record.is_control
        }
        for kind in (True, False)
    )
    by_best_graph = sorted(ranking, key=lambda run: run not in graphs.values())
    return {
        run.record.information: (graphs.get(run.record.information), tables.get(run.record.information))
        for run in by_best_graph
    }


def differences(a: RunResult, b: RunResult) -> set[str]:
    """The settings in which two runs differ. Another model or ontology counts as one, with its settings."""
    first, second = a.record.settings, b.record.settings
    differing = {key for key in first.keys() & second.keys() if first[key] != second[key]}
    return {key for key in differing if "." not in key or key.split(".")[0] not in differing}


def _neighbours(leader: RunResult, ranking: Sequence[RunResult]) -> list[RunResult]:
    """For each other value of one setting, the best run that differs from the leader in that alone."""
    best: dict[object, RunResult] = {}
    for run in ranking:
        if run is not leader and len(keys := differences(leader, run)) <= 1:
            best.setdefault(str([(key, run.record.settings[key]) for key in keys] or run.name), run)
    return list(best.values())


def _is_fair(a: RunResult, b: RunResult) -> bool:
    is_one_model = {key.split(".")[0] for key in differences(a, b)} <= _FACTS
    return a.record.information == b.record.information or is_one_model
