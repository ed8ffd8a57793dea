"""Load a cohort from RDF files and a labels file."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortkg.arguments import listed
from cohortkg.checks import Finding
from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.landmark import Duration, check_landmark, refuse_untimed
from cohortkg.errors import CheckFailed, InputError, some_of
from cohortkg.graph import PatientGraph
from cohortkg.graph.contents import is_background
from cohortkg.graph.reading import RDFSource, as_graph, graph_files
from cohortkg.graph.terms import expand
from cohortkg.rdf.corrections import complete_specs, corrected, known_only
from cohortkg.rdf.extraction import extract
from cohortkg.rdf.facts import find_facts, without
from cohortkg.rdf.feature_names import Flattened, name_features
from cohortkg.rdf.identities import identify
from cohortkg.rdf.labels import Labelled, find_labelled
from cohortkg.rdf.normalising import listed_triples, normalised, with_own_values
from cohortkg.rdf.own_graph import CARRIER_COLUMNS, OwnGraph
from cohortkg.rdf.patients import links_patients
from cohortkg.rdf.screening import (
    admission_hours,
    before_landmark,
    outcome_findings,
    outcome_triples,
    without_outcomes,
)
from cohortkg.rdf.settings import Dropped, GraphCohortFile, read_settings

__all__ = ["FlattenedGraph", "RDFDataset", "load_rdf", "open_rdf", "own_graph_of", "refuse_outcome_terms"]

log = logging.getLogger(__name__)

_DROP_OUTCOMES = (
    "Give 'cohort.drop=[outcomes]' to remove and count those triples. If a term is known when the prediction "
    "is made, list it in 'cohort.not_outcomes=[...]'."
)


@dataclass(frozen=True, eq=False, repr=False)
class RDFDataset(Dataset):
    """A flattened graph with its own triples, its cohort file and the files that it came from."""

    own_graph: OwnGraph = field(kw_only=True)
    cohort_file: GraphCohortFile = field(kw_only=True)
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class FlattenedGraph:
    """A graph whose features are found, but not yet corrected or checked against the landmark.

    Attributes:
        own: Lacks its features and carriers.
        cohort_file: Has an entry for every feature.
    """

    labelled: Labelled
    flat: Flattened
    own: OwnGraph
    cohort_file: GraphCohortFile
    landmark: float | None
    counts: Counter[str]
    files: tuple[Path, ...]

    def load(self) -> RDFDataset:
        spec, dataset = self.cohort_file, self.labelled.dataset
        specs = known_only(spec.features, spec.known)
        flat = corrected(self.flat, specs)
        patients = pd.Index(dataset.cohort.patients).get_indexer(pd.Index(self.own.patients))
        rows = flat.rows[(flat.rows["feature"] >= 0) & (patients[flat.rows["patient"]] >= 0)]
        used = np.unique(rows["feature"])
        if not len(used):
            raise InputError(f"The graph {dataset.name!r} gives no feature. `cohortkg describe` shows why.")
        names = tuple(feature.name for feature in flat.features)
        rows = rows.assign(
            patient=pd.Categorical.from_codes(patients[rows["patient"]], pd.Index(dataset.cohort.patients)),
            feature=pd.Categorical.from_codes(rows["feature"], pd.Index(names)),
        )
        cohort = Cohort.create(dataset.cohort.patients, [flat.features[i] for i in used], rows, self.landmark)
        if self.landmark is not None:
            refuse_untimed(cohort)
        counts = self.counts + Counter({"feature left out": sum(s.type == "ignore" for s in specs.values())})
        log.info(f"{dataset.name}: {cohort.summary()}. `cohortkg describe` shows each feature.")
        return RDFDataset(
            **vars(replace(dataset, cohort=cohort, cleaning={**dataset.cleaning, **counts})),
            own_graph=replace(self.own, features=names, carriers=flat.rows[CARRIER_COLUMNS]),
            cohort_file=spec,
            files=self.files,
        )


def load_rdf(
    path: RDFSource,
    *,
    labels: str | Path | pd.DataFrame | None = None,
    outcome: str | None = None,
    patient_class: str | None = None,
    patient_predicate: str | None = None,
    admission: str | None = None,
    landmark: Duration | None = None,
    outcome_terms: Sequence[str] = (),
    not_outcomes: Sequence[str] = (),
    drop: Sequence[Dropped] = (),
    exclude: Sequence[str] = (),
    known: Sequence[str] = (),
    baseline: Sequence[str] = (),
    codes: Sequence[str] = (),
    numbers: Sequence[str] = (),
    naming: Sequence[str] = (),
    attributes: Sequence[str] = (),
    file: str | Path | None = None,
    **settings: Any,
) -> RDFDataset:
    """Flatten a graph into a cohort, and keep its triples for `schema="as_is"`.

    A term is a whole IRI or a prefixed name. A path is a predicate, or a SPARQL property path of sequences
    and inverses, which may start at any node.

    Args:
        path: RDF files or folders, a `Graph` or an rdflib graph.
        labels: A table whose first column holds the patients' IRIs. Its other columns are no features, and
            can serve `group`, `follow_up` and `Folds(by=...)`.
        outcome: A column of `labels`. Without that file, the path that states each patient's outcome; its
            triples are removed.
        patient_class, patient_predicate: The patients' class, or a predicate that points at them. With
            `labels`, they only serve to find the patients who have no label.
        admission: The path of the admission time, or one instant for everyone. Times become hours since
            then; by default, since the patient's first observation.
        landmark: Hours after admission, or a duration such as "30d". It needs `follow_up` or `all_at_risk`.
        outcome_terms: Terms, quoted codes, paths or `PATH=VALUE` that give the outcome away, besides those
            known.
        not_outcomes: Terms that only look as if they did.
        drop: What is removed and counted, instead of refused: "outcomes", "late" or both.
        exclude, known, baseline: Features, as for `load_table`. What is left out leaves the triples too.
        codes, numbers: Paths whose literals are codes, or numbers, whatever they look like.
        naming, attributes: Paths whose terms say what was observed, or only qualify it.
        file: A cohort file. The other arguments take the place of its keys.
        settings: `name`, and the settings of `load_table` that apply to the labels file, such as `group`.

    Raises:
        CheckFailed: If the graph holds the outcome or a late record, and `drop` does not list it.
    """
    arguments = {name: value for name, value in locals().items() if name != "settings"}
    return open_rdf(**arguments, **settings).load()


def open_rdf(path: RDFSource, **settings: Any) -> FlattenedGraph:
    """Read and flatten a graph. The arguments are those of `load_rdf`."""
    refused: list[Finding] = []
    try:
        # Reading goes on without what was refused, so that one run shows all that has to be settled.
        flattened = _flatten(path, refused, **settings)
        if refused:
            flattened.load()
    except InputError as error:
        _refuse(refused, f"Without those triples: {error}")
        raise
    _refuse(refused)
    return flattened


def _refuse(findings: Sequence[Finding], *further: str) -> None:
    if findings:
        raise CheckFailed("\n  ".join(["refused by the checks.", *map(str, findings), *further]))


def _flatten(
    path: RDFSource,
    refused: list[Finding],
    *,
    labels: str | Path | pd.DataFrame | None = None,
    landmark: Duration | None = None,
    exclude: Sequence[str] = (),
    baseline: Sequence[str] = (),
    missing: Sequence[str | int] = (),
    file: str | Path | None = None,
    **settings: Any,
) -> FlattenedGraph:
    spec, counts = read_settings(file, settings), Counter[str]()
    hours = None if landmark is None else check_landmark(landmark)
    if "late" in spec.drop and hours is None:
        raise InputError("cohort.drop=[late] needs cohort.landmark, the time of the prediction.")
    sources = graph_files(path) if isinstance(path, str | Path | list | tuple) else []
    name = spec.name or (Path(listed(path)[0]).name.split(".")[0] if sources else "") or "graph"
    merged = normalised(as_graph(path), spec.codes, spec.numbers, counts)
    markers = [str(marker) for marker in listed(missing)]
    labelled = find_labelled(merged, labels, spec.model_copy(update={"name": name}), hours, markers)
    graph = _without_outcomes(with_own_values(labelled.graph, counts), labelled, spec, refused, counts)

    starts, have_zones = admission_hours(graph, spec.admission)
    if hours is not None and have_zones is None:
        raise InputError(
            "A landmark needs cohort.admission: the predicate or path of each patient's admission time, or "
            "one instant for everyone, such as 2024-03-02T08:00:00Z."
        )
    labelled = labelled.excluding(np.isnan(starts), "admission time not recorded")
    graph = before_landmark(
        graph, starts, have_zones, hours, refused=None if "late" in spec.drop else refused, counts=counts
    )

    facts = find_facts(graph)
    if facts.observations.empty:
        raise InputError(f"The graph {name!r} says nothing of its patients, apart from what was removed.")
    marked = [listed_triples(graph, getattr(spec, key), key) for key in ("naming", "attributes")]
    identities = identify(graph, facts, *marked)
    flat = name_features(graph, facts, identities, extract(graph, facts, identities, counts))
    _count_outside(graph, flat, counts)

    # Two patients may share a surname, which a network must not take for a code.
    is_text = graph.term_mask(graph.objects[identities.texts]) & graph.is_literal
    is_text &= ~graph.term_mask(identities.terms["term"].to_numpy())
    harmless = tuple(expand(term, graph.prefixes) for term in spec.not_outcomes)
    own = OwnGraph(
        graph.sharing(graph.shared & ~is_text),
        labelled.identifiers,
        (),
        pd.DataFrame(),
        facts.of_node,
        links_patients(graph),
        harmless,
    )
    columns = complete_specs(flat, spec, listed(exclude), listed(baseline))
    files = [
        *sources,
        *(Path(given).expanduser() for given in (labels, file) if isinstance(given, str | Path)),
    ]
    spec = spec.model_copy(update={"columns": spec.of_labels.columns | columns})
    return FlattenedGraph(labelled, flat, own, spec, hours, counts, tuple(f.absolute() for f in files))


def own_graph_of(dataset: Dataset) -> OwnGraph:
    if not isinstance(dataset, RDFDataset):
        raise InputError(
            f"schema=as_is trains on your own triples, and {dataset.name!r} was not read from any. "
            "Give cohort=rdf cohort.path=GRAPH, or choose a template such as schema=sphn."
        )
    return dataset.own_graph


def refuse_outcome_terms(dataset: Dataset, terms: Sequence[str]) -> None:
    """The terms of `Checks` are the source graph's, and no table or built graph would show them."""
    if terms and isinstance(dataset, RDFDataset):
        own = dataset.own_graph
        remedy = "List them in 'cohort.outcome_terms=[...]' instead, and give 'cohort.drop=[outcomes]'."
        _refuse([*outcome_findings(own.graph, *outcome_triples(own.graph, (), terms, own.harmless), remedy)])


def _without_outcomes(
    graph: PatientGraph,
    labelled: Labelled,
    spec: GraphCohortFile,
    refused: list[Finding],
    counts: Counter[str],
) -> PatientGraph:
    names = [spec.outcome] if spec.outcome and not labelled.outcome_path else []
    # Both are found before either is removed, as a listed path may run along the outcome's.
    by_predicate, by_end = outcome_triples(graph, names, spec.outcome_terms, spec.not_outcomes)
    stated = listed_triples(graph, listed(labelled.outcome_path), "outcome")
    if "outcomes" not in spec.drop:
        remains = without(graph, stated, np.zeros_like(graph.shared))
        remains &= ~graph.term_mask(graph.objects[stated])[graph.subjects]
        refused += outcome_findings(graph, by_predicate & remains, by_end & remains, _DROP_OUTCOMES)
    return without_outcomes(graph, by_predicate | stated, by_end, counts)


def _count_outside(graph: PatientGraph, flat: Flattened, counts: Counter[str]) -> None:
    is_outside = ~graph.private[graph.subjects] & ~graph.private[graph.objects]
    is_outside[flat.rows["triple"]] = False
    is_unlinked = is_outside & (graph.hops[graph.subjects] < 0) & ~is_background(graph)
    counts["triple about a shared term, not flattened"] += int((is_outside & ~is_unlinked).sum())
    counts["triple that is linked to no patient, not flattened"] += int(is_unlinked.sum())
    if (is_number := is_unlinked & ~np.isnan(graph.values)[graph.objects]).any():
        log.warning(
            f"Numbers that are linked to no patient reach no model: {is_number.sum():,}, of the nodes "
            f"{some_of(graph.texts(np.unique(graph.subjects[is_number])[:100]), 3)}."
        )
