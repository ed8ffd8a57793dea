"""Materialise a cohort under a schema, unless its graph would leak the outcome or lose a value."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import typed
from cohortkg.checks import Checks, check_cohort_leakage, verify
from cohortkg.checks.findings import merge_findings
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.graph import Graph, PatientGraph, build_batches, write_batches
from cohortkg.graph.building import patient_terms
from cohortkg.graph.export import output_paths
from cohortkg.ontology import Ontology
from cohortkg.progress import track
from cohortkg.rdf import RDFDataset
from cohortkg.rdf.source import refuse_outcome_terms
from cohortkg.storage import output_file, write_csv
from cohortkg.template import Template, TimeSetting, assign_layouts, load_template
from cohortkg.template.layout import covering_patients

__all__ = ["BuiltGraph", "build"]

log = logging.getLogger(__name__)

_CODE_PLACEHOLDERS = {"code", "code_iri", "feature_code", "feature_code_iri"}


@dataclass(frozen=True, eq=False, repr=False)
class BuiltGraph:
    """A cohort under a template that has passed the checks of `build`. Triples are made when asked for.

    Attributes:
        allowed: The checks and features that `checks.allow` let through.
        not_verified: What could not be checked, each with its reason.
    """

    dataset: Dataset
    template: Template
    time: TimeSetting
    allowed: list[str]
    not_verified: list[str]
    ontology: Ontology = field(default_factory=Ontology)

    @property
    def subject(self) -> str:
        """Whose graph it is, in words."""
        kind = "synthetic patients" if self.dataset.synthetic else "patients"
        return f"{len(self.dataset.cohort):,} {kind} under {self.template.name}"

    @property
    def conversion(self) -> dict[str, int]:
        """For a cohort that was read from RDF, the counts of what was rewritten or not carried over."""
        if not isinstance(self.dataset, RDFDataset):
            return {}
        lost = {
            concept.code
            for placement in assign_layouts(self.dataset.cohort, self.template, self.time)
            if all(_CODE_PLACEHOLDERS.isdisjoint(triple.placeholders) for triple in placement.layout.triples)
            for concept in placement.concepts
            if concept.code
        }
        step = f"code left out, as {self.template.name} names its feature instead"
        return dict(self.dataset.cleaning) | ({step: len(lost)} if lost else {})

    def __repr__(self) -> str:
        return f"<BuiltGraph of {self.subject}>"

    def graph(self) -> PatientGraph:
        """The whole graph in memory, with `to_pyg()` and `to_rdflib()`."""
        return PatientGraph.from_graph(self.ontology.graph(self.dataset.cohort, self.template, self.time))

    def batches(self) -> Iterator[Graph]:
        """The graphs of consecutive patients, about a million triples each, with any named graphs."""
        return build_batches(self.dataset.cohort, self.template, self.time, build=self.ontology.graph)

    def outcomes(self) -> pd.DataFrame:
        """Each patient's identifier, IRI and outcome, in the order of the graph's patients."""
        outcome, patients = self.dataset.require_outcome(), self.dataset.cohort.patients
        return pd.DataFrame(
            {
                "patient": patients,
                "iri": [term[1:-1] for term in patient_terms(patients, self.template.patient)],
                "outcome": [outcome.classes[label] for label in outcome.labels],
            }
        )

    def save(self, output: str | Path, *, outcomes: str | Path | None = None) -> int:
        """Write the graph in the format that the ending names, and return its number of statements.

        Args:
            outcomes: A CSV file for the outcomes, which the graph never holds.
        """
        targets = [output_file(path).resolve() for path in output_paths(Path(output))]
        if outcomes is not None and output_file(outcomes).resolve() in targets:
            raise InputError(f"{outcomes} is also the graph. Write the outcomes to another name.")
        table = None if outcomes is None else self.outcomes()
        batches = track(self.batches(), f"Building {self.template.name}")
        # `build` has judged the leaks, with the outcome's name and the user's terms besides.
        count = write_batches(batches, Path(output).expanduser(), allow=["leakage"])
        if outcomes is not None and table is not None:
            write_csv(Path(outcomes).expanduser(), table)
        return count


def build(
    dataset: Dataset,
    *,
    schema: str | Path | Template = "sphn",
    time: TimeSetting = "timestamps",
    ontology: Ontology | None = None,
    checks: Checks | None = None,
) -> BuiltGraph:
    """Check leakage and accounting, and return the graph. Proxies and reach are left to `validate`.

    Args:
        ontology: One that adds triples, such as `CodeAncestors()`.

    Raises:
        CheckFailed: If the graph would hold the outcome or anything from the landmark on, or lose a value.
    """
    require_dataset(dataset)
    template = load_template(schema)
    time, checks = typed(time, TimeSetting, "time"), checks or Checks()
    if checks.shapes or checks.vocabulary:
        raise InputError("`build` runs no shapes of your own. Give them to `validate`.")
    checks.refuse_unknown_names(dataset.cohort)
    ontology = typed(ontology, Ontology | None, "ontology") or Ontology()
    ontology.check_for_export(dataset.cohort, template, time)
    refuse_outcome_terms(dataset, checks.outcome_terms)

    # Times are checked for everyone. Terms, and what a template loses, depend only on the concepts.
    names = [dataset.outcome.name] if dataset.outcome else []
    sample = covering_patients(dataset.cohort)
    result = verify(
        sample,
        replace(template, shapes=()),
        time=time,
        outcome_names=names,
        checks=checks,
        build=ontology.graph,
    )
    relevant = [finding for finding in result.findings if finding.check in ("leakage", "accounting")]
    allowed = checks.gate(merge_findings([*check_cohort_leakage(dataset.cohort, names), *relevant]))
    is_empty = np.bincount(dataset.cohort.observations["patient"], minlength=len(dataset.cohort)) == 0
    if is_empty.any() and not template.patterns.get("patient"):
        log.warning(
            f"Patients without observations are in no triple under {template.name}: {is_empty.sum():,}."
        )
    return BuiltGraph(dataset, template, time, allowed, result.not_verified, ontology)
