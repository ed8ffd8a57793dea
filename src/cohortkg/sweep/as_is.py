"""Runs under `schema=as_is`, whose triples are stored in the output folder instead of being built."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cohortkg.checks import Verification
from cohortkg.cohort import Cohort, Dataset, Outcome
from cohortkg.errors import InputError
from cohortkg.graph import Graph
from cohortkg.graph.messages import MessageGraph, message_graph
from cohortkg.rdf import AsIs, OwnGraph
from cohortkg.rdf.source import own_graph_of, refuse_outcome_terms
from cohortkg.rdf.verification import verify_own_graph
from cohortkg.storage import OutputFolder, Unreadable
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.sweep.runs import GraphRecipe, Run

__all__ = ["OwnTriples", "verified_graph"]


class OwnTriples:
    """Stores the triples that a sweep's runs need, once each, so that workers need no source file."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder = folder
        self._stored: dict[object, AsIs] = {}
        self._screened: set[object] = set()

    def bind(self, run: Run, seen: Dataset) -> Run:
        """The run, whose schema names the stored triples of the patients and features that it sees."""
        if (seen, run.checks.outcome_terms) not in self._screened:
            refuse_outcome_terms(seen, run.checks.outcome_terms)
            self._screened.add((seen, run.checks.outcome_terms))
        if not isinstance(run.schema, AsIs):
            return run
        whole, asked = own_graph_of(seen), (seen, run.time)
        if run.recipe is None:
            return run
        if asked not in self._stored:
            own = whole.restricted(seen.cohort, run.time)
            own.save(_path(self._folder, own.key))
            self._stored[asked] = AsIs(own.key, own.is_transductive)
        return replace(run, schema=self._stored[asked])


def verified_graph(
    recipe: GraphRecipe, cohort: Cohort, outcome: Outcome, key: str, folder: OutputFolder
) -> VerifiedGraph:
    if isinstance(recipe.template, AsIs):
        return _VerifiedOwnGraph(_path(folder, recipe.template.triples), recipe, cohort, outcome, key, folder)
    return VerifiedGraph(recipe, cohort, outcome, key, folder)


class _VerifiedOwnGraph(VerifiedGraph):
    def __init__(
        self,
        path: Path,
        recipe: GraphRecipe,
        cohort: Cohort,
        outcome: Outcome,
        key: str,
        folder: OutputFolder,
    ) -> None:
        self._path = path
        super().__init__(recipe, cohort, outcome, key, folder)

    @cached_property
    def _own(self) -> OwnGraph:
        try:
            return OwnGraph.load(self._path)
        except Unreadable as error:
            raise InputError(f"{self._path} is missing or damaged. Run the command again.") from error

    def triples(self) -> Graph:
        return self._own.graph

    def read_back(self) -> Cohort:
        """The cohort is what was read from these triples."""
        return self.cohort

    def vectors(self, terms: Sequence[str], seed: int) -> None:
        return None

    def _check(self, receive: Callable[[MessageGraph, int], None]) -> Verification:
        own, model = self._own, self._recipe.model
        found = verify_own_graph(
            own,
            self.cohort,
            direction=model.direction,
            layers=model.layers,
            outcome_names=[self._outcome.name],
            checks=self._recipe.checks,
        )
        receive(
            message_graph(own.graph, model.direction, own.feature_of_triple, pools_values=True), found.layers
        )
        # Training needs the messages alone.
        del self._own
        return found


def _path(folder: OutputFolder, key: str) -> Path:
    return folder.private / "triples" / f"{key}.npz"
