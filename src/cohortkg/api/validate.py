"""Check a cohort or a graph, or validate a graph against SHACL shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import rdflib
from rdflib import RDF, SH

from cohortkg.arguments import listed, typed
from cohortkg.checks import Checks, Finding, Verification, verify, verify_graph
from cohortkg.checks.conformance import Conformance, check_conformance
from cohortkg.checks.findings import CHECK_NAMES
from cohortkg.checks.proxies.outcomes import check_dataset_proxies
from cohortkg.checks.shacl.results import merge_reports, report_as_turtle
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError, counted, some_of
from cohortkg.graph.reading import RDFSource, as_graph
from cohortkg.graph.terms import CKG
from cohortkg.ontology import Ontology
from cohortkg.rdf import AsIs, load_schema
from cohortkg.rdf.screening import LATE_REMOVED, OUTCOMES_REMOVED
from cohortkg.rdf.source import own_graph_of, refuse_outcome_terms
from cohortkg.rdf.verification import verify_own_graph
from cohortkg.storage import OutputFolder, remove, write_csv, write_text
from cohortkg.template import Direction, Template, TimeSetting, load_template

__all__ = ["Validation", "clear_validation", "validate"]

_FILES = ("validation.ttl", "shapes.csv", "reach.csv", "results.csv")
# Among fewer patients, not even a copy of the outcome is beyond chance.
_FEWEST_FOR_PROXIES = 30
_SHAPE_COLUMNS = ["check", "shape", "examined", "failing", "warned", "sampled"]


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The verdict of `validate`.

    Attributes:
        subject: What was checked, in words.
        details: The counts and tables: a `Conformance` for plain SHACL, and a `Verification` otherwise.
        findings: Why it did not pass, apart from those that were allowed.
        allowed: The checks and features that `checks.allow` let through.
    """

    subject: str
    details: Verification | Conformance
    findings: list[Finding]
    allowed: list[str]

    @property
    def passed(self) -> bool:
        """Whether all that could be checked holds. The rest is in `not_verified`."""
        return not self.findings

    @property
    def not_verified(self) -> list[str]:
        return self.details.not_verified

    @property
    def report(self) -> rdflib.Graph:
        """The standard SHACL validation report. It does not say `sh:conforms true` of a refused cohort."""
        report = self.details.report
        if isinstance(self.details, Conformance) or (None, SH.result, None) in report:
            return report
        return merge_reports([report, *map(_as_report, self.findings)])

    @property
    def shapes(self) -> pd.DataFrame:
        """Per shape, how many nodes or triples it examined, and how many failed or drew a warning."""
        return pd.DataFrame(map(vars, self.details.shapes), columns=_SHAPE_COLUMNS)

    @property
    def reach(self) -> pd.DataFrame:
        """The hops of each feature of a cohort, or of each predicate path of a graph."""
        details = self.details
        if isinstance(details, Conformance):
            return pd.DataFrame()
        if details.ledger.columns.empty:
            return details.paths
        is_reached = details.hops["passable"] & (details.hops["hops"] <= details.layers)
        return details.hops.drop(columns="passable").assign(
            reached=is_reached.map({True: "yes", False: "no"})
        )

    @property
    def verdict(self) -> str:
        """One line, which says beside a pass what was not verified."""
        failed = ", ".join(dict.fromkeys(finding.check for finding in self.findings))
        passed = f"Passed, letting through {', '.join(self.allowed)}" if self.allowed else "Passed"
        gaps = f" Not verified: {'; '.join(self.not_verified)}." if self.not_verified else ""
        return f"{f'Failed: {failed}' if failed else passed}.{gaps}"

    def __repr__(self) -> str:
        return f"<Validation of {self.subject}. {self.verdict}>"

    def save(self, out: str | Path) -> list[Path]:
        """Write the report and the tables to `OUT/private`, as they name nodes. Returns the files."""
        private = clear_validation(out)
        write_text(private / "validation.ttl", report_as_turtle(self.report))
        write_csv(private / "shapes.csv", self.shapes)
        if isinstance(self.details, Conformance):
            write_csv(private / "results.csv", self.details.results)
        else:
            write_csv(private / "reach.csv", self.reach)
        return [private / name for name in _FILES if (private / name).exists()]


def clear_validation(out: str | Path) -> Path:
    """Remove an earlier verdict from an output folder, and return its private folder."""
    private = OutputFolder.open(out, "validate").private
    for name in _FILES:
        remove(private / name)
    return private


def validate(
    source: Dataset | RDFSource,
    *,
    schema: str | Path | Template | AsIs | None = None,
    patient_class: str | None = None,
    patients: Sequence[str] | None = None,
    shapes: Sequence[str | Path] | str | Path = (),
    vocabulary: Sequence[str | Path] | str | Path = (),
    rules: bool = False,
    time: TimeSetting | None = None,
    ontology: Ontology | None = None,
    layers: int | None = None,
    direction: Direction | None = None,
    outcome_terms: Sequence[str] = (),
    landmark: float | str | None = None,
    admission: str | None = None,
    value_predicates: Sequence[str] = (),
    checks: Checks | None = None,
) -> Validation:
    """Run the checks, and return the verdict. A failed check raises nothing: see `Validation.passed`.

    A `Dataset` is built under `schema` (by default `sphn`), or taken `as_is`, and gets every check. A graph
    gets leakage, reach and shapes if `schema`, `patient_class` or `patients` says who its patients are. With
    none of those, it is validated against `shapes` alone. `verify` and `verify_graph` describe the other
    arguments.

    Args:
        source: A dataset, RDF files or folders, a `Graph` or an rdflib graph.
        shapes: SHACL files.
        vocabulary: RDF files whose class hierarchy the shapes rely on.
        ontology: For a dataset, one that adds triples, such as `CodeAncestors()`.

    Raises:
        InputError: For a bad file, ill-formed shapes, or an argument that does not apply to the source.
    """
    checks = checks or Checks()
    checks = replace(
        checks,
        outcome_terms=(
            *checks.outcome_terms,
            *typed(listed(outcome_terms), tuple[str, ...], "outcome_terms"),
        ),
        shapes=(*checks.shapes, *typed(listed(shapes), tuple[Path, ...], "shapes")),
        vocabulary=(*checks.vocabulary, *typed(listed(vocabulary), tuple[Path, ...], "vocabulary")),
    )
    layers, rules = typed(layers, int | None, "layers"), typed(rules, bool, "rules")
    toward: Direction = typed(direction or "toward", Direction, "direction")
    template = None if schema is None else load_schema(schema)
    on_times = {"landmark": landmark, "admission": admission, "value_predicates": value_predicates}
    if not checks.shapes:
        _refuse_unused("goes with shapes=FILE", vocabulary=checks.vocabulary, rules=rules or None)

    if isinstance(source, Dataset):
        reason = "goes with graph=FILE. A cohort's landmark is cohort.landmark="
        _refuse_unused(reason, patient_class=patient_class, patients=patients, **on_times)
        time = typed(time or "timestamps", TimeSetting, "time")
        ontology = typed(ontology, Ontology | None, "ontology") or Ontology()
        return _validate_cohort(
            source, template or load_template("sphn"), time, ontology, toward, layers, checks, rules
        )

    _refuse_unused("does not apply to a graph, which is checked as it is", time=time, ontology=ontology)
    if isinstance(template, AsIs):
        raise InputError("schema=as_is goes with cohort=rdf. With graph=, give patient_class=IRI instead.")
    graph = as_graph(source)
    name = some_of(listed(source)) if isinstance(source, str | Path | list | tuple) else "the graph"
    if template is None and patient_class is None and patients is None and not len(graph.patients):
        if not checks.shapes:
            raise InputError(
                "With graph=, give either schema=NAME, if cohortkg built it, or patient_class=IRI. "
                "With neither, give shapes=FILE for plain SHACL validation."
            )
        unused = {"layers": layers, "direction": direction, "outcome_terms": checks.outcome_terms}
        _refuse_unused(
            "needs patient_class= or schema=", **unused, **on_times, **{"checks.allow": checks.allow}
        )
        conformance = check_conformance(graph, checks.shapes, checks.vocabulary, rules=rules)
        return Validation(
            f"{name}: {conformance.triples:,} triples", conformance, _nonconformance(conformance), []
        )

    result = verify_graph(
        graph,
        template=template,
        patient_class=patient_class,
        patients=patients,
        layers=layers,
        direction=toward,
        landmark=typed(landmark, float | str | None, "landmark"),
        admission=admission,
        value_predicates=listed(value_predicates),
        checks=checks,
        rules=rules,
    )
    known = {*CHECK_NAMES, *result.paths["path"], *(name for f in result.findings for name in f.features)}
    if unknown := [name for name in checks.allow if name not in known]:
        raise InputError(
            f"checks.allow names {some_of(map(repr, unknown))}, which is no check and no path here."
        )
    return Validation(f"{name}: {_size(result)}", result, *checks.sift(result.findings))


def _validate_cohort(
    dataset: Dataset,
    template: Template | AsIs,
    time: TimeSetting,
    ontology: Ontology,
    direction: Direction,
    layers: int | None,
    checks: Checks,
    rules: bool,
) -> Validation:
    cohort, outcome = dataset.cohort, dataset.outcome
    checks.refuse_unknown_names(cohort)
    refuse_outcome_terms(dataset, checks.outcome_terms)
    names = [outcome.name] if outcome else []
    run: Callable[..., Verification]
    if isinstance(template, AsIs):
        reason = "needs a template such as schema=sphn, since schema=as_is takes your triples as they are"
        _refuse_unused(reason, ontology=ontology != Ontology() or None)
        run = partial(verify_own_graph, own_graph_of(dataset).restricted(cohort, time), cohort)
    else:
        ontology.check_for_export(cohort, template, time)
        run = partial(verify, cohort, template, time=time, build=ontology.graph)
    result = run(direction=direction, layers=layers, outcome_names=names, checks=checks, rules=rules)
    if outcome:
        result = replace(result, findings=[*result.findings, *check_dataset_proxies(dataset)])
    if not outcome or len(cohort) < _FEWEST_FOR_PROXIES:
        gap = f"proxies ({'too few patients' if outcome else 'no outcome'})"
        result = replace(result, not_verified=[*result.not_verified, gap])
    subject = f"{dataset.name} under {template.name}: {_size(result)}"
    outcomes, late = (dataset.cleaning.get(step, 0) for step in (OUTCOMES_REMOVED, LATE_REMOVED))
    if outcomes or late:
        subject += f", once the source's outcome triples ({outcomes:,}) and late ones ({late:,}) were removed"
    return Validation(subject, result, *checks.sift(result.findings))


def _as_report(finding: Finding) -> list[tuple[Any, Any, Any]]:
    """The triples of a validation report whose one result is a finding that no shape made."""
    report, result = rdflib.BNode(), rdflib.BNode()
    return [
        (report, RDF.type, SH.ValidationReport),
        (report, SH.result, result),
        (result, RDF.type, SH.ValidationResult),
        (result, SH.focusNode, CKG.run),
        (result, SH.resultSeverity, SH.Violation),
        (result, SH.sourceConstraintComponent, CKG[finding.check]),
        (result, SH.resultMessage, rdflib.Literal(str(finding))),
    ]


def _size(result: Verification) -> str:
    return f"{result.patients:,} patients, {result.triples:,} triples, {counted(result.layers, 'layer')}"


def _nonconformance(conformance: Conformance) -> list[Finding]:
    if not conformance.conforms:
        problem = f"the graph does not conform (results: {len(conformance.results):,})"
        return [Finding("shapes", problem, "Correct the graph's source, or the shapes.")]
    if not any(shape.examined for shape in conformance.shapes):
        remedy = "Correct the targets and their namespaces. For subclasses, give their schema as vocabulary=."
        return [Finding("shapes", "the shapes matched no node, so nothing was checked", remedy)]
    return []


def _refuse_unused(reason: str, **settings: object) -> None:
    """A setting that is passed over in silence would look like a check that was made."""
    for name, value in settings.items():
        if value is not None and not (isinstance(value, list | tuple) and not value):
            raise InputError(f"{name}= {reason}.")
