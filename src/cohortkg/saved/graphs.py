"""How a saved graph model builds and checks the graph of any patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cohortkg.checks import Checks, verify
from cohortkg.cohort import Code, Cohort
from cohortkg.errors import InputError
from cohortkg.graph import Graph, build_graph, read_back
from cohortkg.models.networks.plan import CompactGraph, compact, concatenate
from cohortkg.ontology import Ontology
from cohortkg.ontology.ancestors import Ancestors
from cohortkg.saved.folder import ModelFolder
from cohortkg.template import Template, TimeSetting, load_template
from cohortkg.template.loading import MANIFEST, template_files

__all__ = ["CheckedGraph", "GraphSettings"]


@dataclass(frozen=True, kw_only=True)
class _StoredAncestors(Ancestors):
    """What an arm knew of the training cohort's codes, so that its files are no longer needed."""

    name = "stored"

    known: Mapping[Code, Sequence[Code]] = field(hash=False)

    def lookup(self, codes: tuple[Code, ...]) -> Mapping[Code, Sequence[Code]]:
        return self.known

    def source(self) -> str:
        return "in the saved model"


@dataclass(frozen=True, eq=False)
class GraphSettings:
    """All that decides a patient's triples, and how far a model looks into them."""

    template: Template
    time: TimeSetting
    layers: int
    ontology: Ontology

    def self_contained(self, cohort: Cohort) -> Self:
        """With what the ontology arm adds for these features. Its vectors are in the network by now."""
        if isinstance(self.ontology, Ancestors):
            return replace(self, ontology=_StoredAncestors(known=self.ontology.lineages(cohort)))
        if self.ontology.adds_triples:
            raise InputError(
                f"A model with ontology={self.ontology.name} cannot be saved, as only that arm's code knows "
                "which triples it adds. Make it a subclass of Ancestors, or choose another."
            )
        return replace(self, ontology=Ontology())

    def stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The manifest's key `graph`, and the files that go with it."""
        ancestors = None
        if isinstance(self.ontology, _StoredAncestors):
            lineages = self.ontology.known.items()
            ancestors = [[[c.system, c.value] for c in (code, *above)] for code, above in lineages]
        details = {"schema": self.template.name, "time": self.time, "layers": self.layers}
        files = {f"template/{name}": content for name, content in template_files(self.template).items()}
        return details | {"ancestors": ancestors}, files

    @classmethod
    def read(cls, folder: ModelFolder) -> Self:
        stored, ontology = folder.manifest["graph"], Ontology()
        if stored["ancestors"] is not None:
            known = {Code(*code): [Code(*own) for own in above] for code, *above in stored["ancestors"]}
            ontology = _StoredAncestors(known=known)
        template = load_template(folder.file(f"template/0/{MANIFEST}").parent, stored["schema"])
        return cls(template, stored["time"], stored["layers"], ontology)

    def build(self, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
        return self.ontology.extend(build_graph(cohort, template, time), cohort, template, time)


class CheckedGraph:
    """A `GraphSource` in memory, whose messages are the very ones that were checked.

    Attributes:
        findings: For `Checks.gate`.
    """

    def __init__(self, settings: GraphSettings, cohort: Cohort, outcome: str, checks: Checks) -> None:
        self.cohort, self.layers, self.key, self._settings = cohort, settings.layers, cohort.key, settings
        batches = list[CompactGraph]()
        self.findings = verify(
            cohort,
            settings.template,
            time=settings.time,
            layers=settings.layers,
            outcome_names=[outcome],
            checks=checks,
            build=settings.build,
            receive=lambda messages, layers: batches.append(compact(messages, layers)),
        ).findings
        self._messages = concatenate(batches, settings.layers)

    def messages(self) -> CompactGraph:
        return self._messages

    def triples(self) -> Graph:
        return self._settings.build(self.cohort, self._settings.template, self._settings.time)

    def read_back(self) -> Cohort:
        found = read_back(self.triples(), self._settings.template, self.cohort, self._settings.time)
        return replace(self.cohort, observations=found.observations)

    def vectors(self, terms: Sequence[str], seed: int) -> NDArray[np.float32] | None:
        own = self._settings
        return own.ontology.vectors(terms, self.cohort, own.template, own.time, seed)
