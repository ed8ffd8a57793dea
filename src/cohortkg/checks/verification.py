"""Build a cohort's graph and put it through the checks, a batch of patients at a time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyoxigraph
import rdflib

from cohortkg.checks.accounting import accounting_findings, expected_observations, ledger, order_findings
from cohortkg.checks.findings import Checks, Finding, merge_findings
from cohortkg.checks.leakage import check_cohort_leakage, leakage_facts, leakage_findings, leakage_shapes
from cohortkg.checks.reach import reach_of
from cohortkg.checks.shacl import ShapeResult, load_store, read_shapes, run_shapes
from cohortkg.cohort import Cohort
from cohortkg.errors import InputError
from cohortkg.graph import Graph, ReadBack, build_graph, read_back
from cohortkg.graph.literals import write_hours
from cohortkg.graph.messages import MessageGraph, message_graph, reached_observations
from cohortkg.progress import track
from cohortkg.template import Direction, Template, TimeSetting

__all__ = ["MAX_LAYERS", "STRUCTURE_SAMPLE", "ShapeCount", "Verification", "verify"]

MAX_LAYERS = 16
# About a million triples, and under 1 GB while SHACL runs.
BATCH_OBSERVATIONS = 130_000
# A template's structure is the same for everyone, and accounting matches it against every observation.
STRUCTURE_SAMPLE = 300


@dataclass(frozen=True)
class ShapeCount:
    """How much one shape examined. `sampled` is true of the structure shapes of a large cohort."""

    check: str
    shape: str
    examined: int
    sampled: bool = False


@dataclass(frozen=True, eq=False)
class Verification:
    """What the checks found. Pass `findings` to `Checks.gate` before training.

    Attributes:
        hops: See `Reach.hops`.
        ledger: Per feature, the observations in the cohort, the graph and the model's input.
        report: The standard SHACL validation reports, merged.
    """

    layers: int
    triples: int
    findings: list[Finding]
    shapes: list[ShapeCount]
    hops: pd.DataFrame
    ledger: pd.DataFrame
    report: rdflib.Graph = field(repr=False)


def verify(
    cohort: Cohort,
    template: Template,
    *,
    time: TimeSetting = "timestamps",
    direction: Direction = "toward",
    layers: int | None = None,
    outcome_names: Collection[str] = (),
    checks: Checks | None = None,
    build: Callable[[Cohort, Template, TimeSetting], Graph] = build_graph,
    receive: Callable[[MessageGraph], None] | None = None,
    batch_size: int = BATCH_OBSERVATIONS,
) -> Verification:
    """Check leakage, reach and accounting on every patient. Proxies need the outcome: see `check_proxies`.

    Args:
        layers: The model's depth; by default, what reach needs.
        outcome_names: Names that no feature, predicate or class may have. Never the outcome's values.
        build: Makes the graph of a batch of the cohort.
        receive: Is handed each batch as the model will see it, so what is trained on is what was checked.
    """
    checks = checks or Checks()
    reach = reach_of(cohort, template, time, direction)
    layers = reach.layers_needed if layers is None else layers
    if not 1 <= layers <= MAX_LAYERS:
        raise InputError(f"A model has 1 to {MAX_LAYERS} layers, not {layers}.")
    landmark = None if cohort.landmark is None else write_hours(np.array([cohort.landmark]))[0]
    reach_shapes, own_shapes = reach.shapes(layers), {path: read_shapes(path) for path in checks.shapes}
    findings = check_cohort_leakage(cohort, outcome_names)
    tally, ledgers, triples, shared_triples = _Tally(), [], 0, set()

    # In any other direction, a shared node may pass one patient's record on to another.
    batches = list(cohort.batches(batch_size)) if direction == "toward" else [cohort]
    for batch in track(batches, f"Building and checking {template.name}"):
        graph = build(batch, template, time)
        found = read_back(graph, template, batch, time)
        messages = message_graph(graph, found, template, batch.patients, direction)
        store = load_store(graph, leakage_facts(graph, landmark, outcome_names, checks.outcome_terms))

        leaks = tally.run("leakage", store, leakage_shapes())
        findings += leakage_findings(leaks, partial(_describe, batch, graph, found))
        blocked = list(reach.findings(tally.run("reach", store, reach_shapes), layers))
        findings += blocked
        for path, shapes in own_shapes.items():
            findings += _shape_findings(tally.run(path.name, store, shapes), path)
        del store

        expected = expected_observations(batch, template, time)
        reached = reached_observations(graph, found, messages, layers, direction)
        out_of_reach = {name for finding in blocked for name in finding.features}
        findings += accounting_findings(batch, template, expected, found.observations, reached, out_of_reach)
        findings += order_findings(batch, graph, template, time)
        ledgers.append(ledger(batch, expected, found.observations, reached))
        common = np.flatnonzero(graph.shared[graph.subjects] & graph.shared[graph.objects])
        columns = (
            graph.texts(column[common]) for column in (graph.subjects, graph.predicates, graph.objects)
        )
        shared_triples.update(zip(*columns, strict=True))
        triples += len(graph) - len(common)
        if receive:
            receive(messages)

    sample = next(cohort.batches(STRUCTURE_SAMPLE))
    for path in template.shapes:
        results = tally.run(path.name, load_store(build(sample, template, time)), read_shapes(path))
        findings += _shape_findings(results, path)
    findings += tally.idle(["leakage", "reach", *(path.name for path in (*checks.shapes, *template.shapes))])
    sampled = {path.name for path in template.shapes if len(sample) < len(cohort)}
    return Verification(
        layers=layers,
        triples=triples + len(shared_triples),
        findings=merge_findings(findings),
        shapes=[ShapeCount(check, name, n, check in sampled) for (check, name), n in tally.examined.items()],
        hops=reach.hops(),
        ledger=sum(ledgers[1:], ledgers[0]),
        report=tally.report,
    )


class _Tally:
    """Adds up what each shape examined over the batches."""

    def __init__(self) -> None:
        self.examined: Counter[tuple[str, str]] = Counter()
        self.report = rdflib.Graph()
        self._optional: set[tuple[str, str]] = set()

    def run(self, source: str, store: pyoxigraph.Store, shapes: rdflib.Graph) -> list[ShapeResult]:
        results, report = run_shapes(store, shapes)
        self.report += report
        for result in results:
            self.examined[source, result.name] += result.examined
            if result.may_match_nothing:
                self._optional.add((source, result.name))
        return results

    def idle(self, sources: Sequence[str]) -> Iterator[Finding]:
        for source in sources:
            counts = {key: count for key, count in self.examined.items() if key[0] == source}
            idle = [key[1] for key, count in counts.items() if not count and key not in self._optional]
            if idle or not any(counts.values()):
                yield Finding(
                    "shapes",
                    f"{source}: {', '.join(idle) or 'the shapes'} matched no node, so nothing was checked",
                    "Correct the targets and their namespaces, and see that the cohort has observations. "
                    "Mark a shape that need not match with ckg:mayMatchNothing true.",
                )


def _shape_findings(results: Sequence[ShapeResult], path: Path) -> Iterator[Finding]:
    for result in results:
        for message, violation in {v.message: v for v in reversed(result.violations)}.items():
            problem = f"{path.name}: {result.name} fails at {violation.focus}: {message}"
            yield Finding("shapes", problem, "Correct the template or the shape.")


def _describe(
    cohort: Cohort, graph: Graph, found: ReadBack, term: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The features and patients of the observations in whose triples a term occurs."""
    number = graph.numbers([term])[0]
    occurs = (graph.subjects == number) | (graph.predicates == number) | (graph.objects == number)
    features = np.unique(found.feature_of_triple[occurs])
    rows = found.carriers["observation"][occurs[found.carriers["triple"]]]
    patients = np.unique(found.observations["patient"].to_numpy()[rows])
    # A term outside every observation, or in all of them, is the template's doing.
    own = features[features >= 0] if len(features) == 1 else []
    return tuple(cohort.features[i].name for i in own), tuple(cohort.patients[i] for i in patients)
