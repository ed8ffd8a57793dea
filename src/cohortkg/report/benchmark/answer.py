"""A benchmark's answer in plain sentences. Each says only what a test has shown."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from cohortkg.comparison.statistics import ALPHA, Comparison, Verdict
from cohortkg.errors import some_of
from cohortkg.models.shared_encounters import MOST_PAIRS
from cohortkg.report.benchmark.precision import Precision
from cohortkg.sweep.contrasts import differences, leaders
from cohortkg.sweep.naming import spelled
from cohortkg.sweep.run_result import RunResult
from cohortkg.sweep.single_features import seen_cohort

__all__ = ["answer", "marked"]

_RELATIONS = {
    "better": "beats",
    "worse": "does worse than",
    "equivalent": "is as good as",
    "inconclusive": "cannot be told apart from",
}
_EFFECTS = {
    "better": "helps",
    "worse": "harms",
    "equivalent": "makes no difference to",
    "inconclusive": "has no clear effect on",
}
_OPPOSITE: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}
# The setting of each kind of fact that tells a model least.
_LEAST_TOLD = {"ontology": "random", "time": "none"}
_FACTS = ("ontology", "time", "features")
_MOST_SENTENCES = 4
_USUAL_FOLDS = 10


def marked(run: RunResult) -> str:
    """The name, with a sign if a check was overridden (!) or the model is transductive (†)."""
    signs = (" !" if run.allowed else "") + (" †" if run.record.transductive else "")
    return run.name.removeprefix(run.prefix) + signs


def answer(shown: Precision) -> list[str]:
    """The first sentence is the verdict."""
    if not shown.study.runs:
        return ["No run has a result."]
    return list(_Answer(shown).sentences())


class _Answer:
    def __init__(self, shown: Precision) -> None:
        self._shown, self._study = shown, shown.study
        self._leaders = list(leaders(self._study.ranking).values())
        self._graph, self._table = self._leaders[0]

    def sentences(self) -> Iterator[str]:
        study = self._study
        if all(study.beats_chance(run, among=len(study.runs)) is False for run in study.ranking):
            yield (
                "No model was shown to do better than chance, allowing for the number of runs, so this "
                "comparison cannot say whether a graph helps."
            )
        yield from self._graph_against_table()
        yield from self._gains_from_information()
        if self._graph:
            yield from self._graph_against_bag(self._graph)
            yield from self._schema_against_schema(self._graph)
            yield from self._outside_knowledge(self._graph)
        if seen_cohort(study).has_encounters:
            yield from self._encounters()
        if self._graph and self._table:
            yield from self._ensemble(self._graph, self._table)
        if len(study.runs) > 1 and not any(map(study.can_test, study.runs)):
            yield "The runs share fewer than two folds, so no difference was tested."
        is_open = any(test.verdict == "inconclusive" for test in study.tests.values())
        if is_open and 1 < len(study.splits) < _USUAL_FOLDS and not study.splits.names:
            yield f"So few folds give wide intervals. With folds.n={_USUAL_FOLDS} they would be narrower."
        lost = len([test for test in study.tests.values() if test.p_plain < ALPHA <= test.p_holm])
        if lost and len(study.splits) > 1:
            yield (
                f"The plain t-test would call {lost} more difference{'s' * (lost > 1)} significant. "
                "It overlooks that folds share training patients, and that several pairs were tested."
            )
        if study.best_possible is not None and not self._shown.hides_scores:
            yield (
                "This cohort is generated; its true probabilities score "
                f"{self._shown.text(study.best_possible)}."
            )

    def _encounters(self) -> Iterator[str]:
        """Who was told which facts share an encounter."""
        runs = self._study.runs
        if not all(run.is_graph for run in runs):
            is_timed = any(run.record.settings["time"] in ("timestamps", "both") for run in runs)
            yield (
                f"The tabular models were given the number{' and times' * is_timed} of the "
                f"encounters. For up to {MOST_PAIRS:,} common pairs of facts, they were also told how often "
                "the two shared an encounter, and the mean of a measurement in those encounters."
            )
        if untold := [
            marked(run)
            for run in runs
            if run.graph and all(row["part"] != "encounter" for row in run.graph.hops)
        ]:
            yield f"The graphs of these runs leave the encounters out: {some_of(untold, _MOST_SENTENCES)}."

    def _graph_against_table(self) -> Iterator[str]:
        study, compared = self._study, 0
        for graph, table in self._leaders[:_MOST_SENTENCES]:
            if graph and table and (test := self._test(graph, table)):
                told = f"With {self._told(graph)} on both sides, the" if len(self._leaders) > 1 else "The"
                compared += 1
                yield (
                    f"{told} best graph model, {marked(graph)}, {_RELATIONS[test.verdict]} the best "
                    f"tabular one, {marked(table)}: {self._evidence(test, graph, table)}"
                )
            elif graph and not table and any(not run.is_graph for run in study.runs):
                yield (
                    f"No tabular model was given the same information as {marked(graph)} "
                    f"({self._told(graph)}), so that run cannot show whether a graph helps."
                )
        if not compared:
            best = study.ranking[0]
            score = self._shown.text(study.score(best), best)
            which = "The best run" if len(study.runs) > 1 else "The only run"
            label = study.task.primary.label
            if self._shown.hides_scores:
                yield (
                    f"{which} is {marked(best)}. Its test {label} would disclose a small count, so only the "
                    "terminal and private/ give it. The scores below that do not depend on counts are shown."
                )
            else:
                yield f"{which}, {marked(best)}, has a test {label} of {score}."
            peers = [run for run in study.ranking[1:] if run.record.information == best.record.information]
            for other in [run for run in peers if "schema" not in differences(best, run)][:_MOST_SENTENCES]:
                if not other.record.is_control:
                    yield from self._pair("", best, other)

    def _gains_from_information(self) -> Iterator[str]:
        """One model with more information and with less, so that the gain is not taken for the graph's."""
        said: set[tuple[str, str, bool]] = set()
        for leader in (run for pair in self._leaders for run in pair[::-1] if run):
            for other in self._study.ranking:
                changed = differences(leader, other)
                if len(changed) != 1 or leader.record.information == other.record.information:
                    continue
                fact = changed.pop().split(".")[0]
                more, less = sorted((leader, other), key=lambda run: _is_least_told(run, fact))
                topic = (more.record.information, less.record.information, more.is_graph)
                if {topic, (topic[1], topic[0], topic[2])} & said or len(said) >= 2 * _MOST_SENTENCES:
                    continue
                if test := self._test(more, less):
                    said.add(topic)
                    kind = "graph" if more.is_graph else "tabular"
                    yield (
                        f"Having {_setting(more, less)} in place of {_setting(less, more)} "
                        f"{_EFFECTS[test.verdict]} the {kind} model {marked(more)}: "
                        f"{self._evidence(test, more, less)}"
                    )

    def _graph_against_bag(self, graph: RunResult) -> Iterator[str]:
        for bag in self._study.ranking:
            is_bag = (
                bag.record.settings["model"] == "bag" and bag.record.information == graph.record.information
            )
            if is_bag and "schema" not in differences(graph, bag) and (test := self._test(graph, bag)):
                yield (
                    f"Structure: {marked(graph)} {_RELATIONS[test.verdict]} {marked(bag)}, which has the "
                    f"same facts without their links: {self._evidence(test, graph, bag)}"
                )
                return

    def _schema_against_schema(self, graph: RunResult) -> Iterator[str]:
        others = [run for run in self._study.ranking if differences(graph, run) == {"schema"}]
        for other in others[:_MOST_SENTENCES]:
            yield from self._pair("Schemas: ", graph, other)

    def _outside_knowledge(self, graph: RunResult) -> Iterator[str]:
        sources = {
            run.record.coverage.source: None
            for run in self._study.runs
            if run.record.coverage and run.is_graph
        }
        if not sources:
            yield (
                "The graphs held no outside knowledge, only the patients' own records. The setting "
                "ontology= adds some."
            )
        for source in sources:
            arms = dict.fromkeys(
                run.record.settings["ontology"]
                for run in self._study.runs
                if run.record.coverage and run.record.coverage.source == source
            )
            yield f"Outside knowledge: with ontology={', '.join(arms)}, {source}."

    def _ensemble(self, graph: RunResult, table: RunResult) -> Iterator[str]:
        """A question of its own, and so not in Holm's family of the comparisons."""
        if self._study.can_test(graph, table) and not self._shown.is_coarse(graph, table):
            mean = graph.averaged_with(table)
            for test in self._study.test([(mean, table)]).values():
                yield (
                    f"Averaging the predictions of {marked(graph)} and {marked(table)} "
                    f"{_RELATIONS[test.verdict]} {marked(table)} alone: "
                    f"{self._evidence(test, mean, table, level='unadjusted 95%')}"
                )

    def _pair(self, topic: str, a: RunResult, b: RunResult) -> Iterator[str]:
        if test := self._test(a, b):
            yield f"{topic}{marked(a)} {_RELATIONS[test.verdict]} {marked(b)}: {self._evidence(test, a, b)}"

    def _test(self, a: RunResult, b: RunResult) -> Comparison | None:
        """The study's test of a pair, turned round if need be; None if no interval could be given."""
        tests = self._study.tests
        found = tests.get((a, b))
        if test := tests.get((b, a)):
            verdict = _OPPOSITE.get(test.verdict, test.verdict)
            found = replace(
                test, difference=-test.difference, ci_low=-test.ci_high, ci_high=-test.ci_low, verdict=verdict
            )
        return found if self._study.can_test(a, b) else None

    def _evidence(self, test: Comparison, a: RunResult, b: RunResult, level: str = "adjusted 95%") -> str:
        study, shown = self._study, self._shown
        if shown.hides_scores:
            return "the scores are hidden, as they would disclose a small count."
        first, second = pd.concat(map(study.fold_scores, (a, b)), axis=1).dropna().apply(study.mean)
        interval = shown.interval(test.ci_low, test.ci_high, a, b, signed=True)
        text = (
            f"{study.task.primary.label} {shown.text(first, a)} against {shown.text(second, b)}, a "
            f"difference of {shown.text(test.difference, a, b, signed=True)} "
            + (f"({level} interval {interval})." if interval else "(without any variation, so not tested).")
        )
        if test.verdict in _OPPOSITE and test.p_equivalent < ALPHA:
            return f"{text} The difference is real, but smaller than {study.task.margin}."
        return text

    def _told(self, run: RunResult) -> str:
        """What sets this run's information apart from that of the others."""
        keys = {
            key for other in self._study.runs for key in differences(run, other) if key.startswith(_FACTS)
        }
        return ", ".join(_spelled(run, key) for key in sorted(keys)) or "its own ontology files"


def _is_least_told(run: RunResult, fact: str) -> bool:
    value = run.record.settings.get(fact)
    return value is not None if fact == "features" else value == _LEAST_TOLD.get(fact)


def _setting(run: RunResult, other: RunResult) -> str:
    return ", ".join(_spelled(run, key) for key in sorted(differences(run, other)))


def _spelled(run: RunResult, key: str) -> str:
    value = run.record.settings.get(key)
    return "all features" if key == "features" and value is None else f"{key}={spelled(value)}"
