"""Build and check each graph once, however many runs, workers or sweeps want it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from cohortkg.checks import Finding, Verification, verify
from cohortkg.checks.reach import MAX_LAYERS
from cohortkg.checks.tally import ShapeCount
from cohortkg.cohort import Cohort, Outcome
from cohortkg.errors import counted
from cohortkg.graph import Graph, build_graph, read_back
from cohortkg.graph.messages import MessageGraph
from cohortkg.models.networks.binding import binding_depth
from cohortkg.models.networks.plan import CompactGraph, compact, concatenate
from cohortkg.reanalysis.faults import with_outcome_edges
from cohortkg.storage import OutputFolder, Unreadable, locked, read_arrays, write_arrays
from cohortkg.sweep.memory import resident_memory
from cohortkg.sweep.runs import GraphRecipe
from cohortkg.template import Template, TimeSetting

__all__ = ["GraphChecks", "VerifiedGraph", "load_checks"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphChecks:
    """What is kept of a `Verification`. `hops` and `ledger` are its tables, row by row.

    Release 0.1.0 wrote none of the fields from `relations` on.

    Attributes:
        relations: How many kinds of message there are: predicates, each in the directions that are used.
        binding_depth: See `binding_depth`. None if no value reaches a patient at any depth.
        seconds: The time to build and check the graph, on the clock.
        peak_bytes: The most resident memory that the whole process had meanwhile.
    """

    layers: int
    triples: int
    findings: list[Finding]
    shapes: list[ShapeCount]
    hops: list[dict[str, Any]]
    ledger: list[dict[str, Any]]
    relations: int | None = None
    binding_depth: int | None = None
    seconds: float | None = None
    peak_bytes: int | None = None


_CHECKS = TypeAdapter(GraphChecks)


def load_checks(key: str, folder: OutputFolder) -> GraphChecks:
    return _CHECKS.validate_python(read_arrays(_folder(folder, key) / "checks.npz")[0])


class VerifiedGraph:
    """A `GraphSource` whose messages are the very ones that were checked."""

    def __init__(
        self, recipe: GraphRecipe, cohort: Cohort, outcome: Outcome, key: str, folder: OutputFolder
    ) -> None:
        self.cohort, self.key, self._recipe, self._outcome = cohort, key, recipe, outcome
        stored = _folder(folder, key)
        with locked(stored):
            try:
                self.checks, self._messages = (
                    load_checks(key, folder),
                    CompactGraph.load(stored / "messages.npz"),
                )
            except Unreadable:
                self.checks, self._messages = self._verify()
                self._messages.save(stored / "messages.npz")
                write_arrays(stored / "checks.npz", _CHECKS.dump_python(self.checks, mode="json"), {})
        self.layers = self.checks.layers

    def messages(self) -> CompactGraph:
        return self._messages

    def triples(self) -> Graph:
        return self._build(self.cohort, self._recipe.built_from, self._recipe.time)

    def read_back(self) -> Cohort:
        found = read_back(self.triples(), self._recipe.built_from, self.cohort, self._recipe.time)
        return replace(self.cohort, observations=found.observations)

    def vectors(self, terms: Sequence[str], seed: int) -> NDArray[np.float32] | None:
        recipe = self._recipe
        return recipe.ontology.vectors(terms, self.cohort, recipe.built_from, recipe.time, seed)

    def _build(self, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
        graph = self._recipe.ontology.extend(build_graph(cohort, template, time), cohort, template, time)
        if "outcome_edge" not in self._recipe.faults:
            return graph
        labels = self._outcome.labels[pd.Index(self.cohort.patients).get_indexer(cohort.patients)]
        return with_outcome_edges(graph, [self._outcome.classes[label] for label in labels])

    def _check(self, receive: Callable[[MessageGraph, int], None]) -> Verification:
        """Hands each batch of messages to `receive`, with the number of layers."""
        recipe = self._recipe
        return verify(
            self.cohort,
            recipe.built_from,
            time=recipe.time,
            direction=recipe.model.direction,
            layers=recipe.model.layers,
            outcome_names=[self._outcome.name],
            checks=recipe.checks,
            build=self._build,
            receive=receive,
        )

    def _verify(self) -> tuple[GraphChecks, CompactGraph]:
        recipe, batches = self._recipe, list[CompactGraph]()
        depths, started = set[int | None](), time.perf_counter()

        def receive(messages: MessageGraph, layers: int) -> None:
            whole = CompactGraph.sort(messages)
            batches.append(compact(whole, layers))
            # Batches are laid out alike, so the first with a value speaks for all.
            if not any(depths):
                depths.add(binding_depth(whole, MAX_LAYERS))

        with resident_memory() as samples:
            found = self._check(receive)
            messages, layers = concatenate(batches, found.layers), found.layers
        size = f"{found.triples:,} triples, {counted(layers, 'layer')}"
        log.info(f"Built and checked {recipe.template.name}: {size}.")
        checks = GraphChecks(
            layers,
            found.triples,
            found.findings,
            found.shapes,
            found.hops.to_dict("records"),
            found.ledger.reset_index(names="feature").to_dict("records"),
            relations=len(messages.relation_names),
            binding_depth=max(filter(None, depths), default=None),
            seconds=time.perf_counter() - started,
            peak_bytes=max(samples),
        )
        return checks, messages


def _folder(folder: OutputFolder, key: str) -> Path:
    return folder.private / "graphs" / key
