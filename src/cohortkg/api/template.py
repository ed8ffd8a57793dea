"""`cohortkg template`: list the shipped schemas, start one's own, or see how one lays out a patient."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed
from cohortkg.checks import Checks, verify
from cohortkg.cohort import Cohort, Dataset
from cohortkg.errors import CheckFailed, InputError, some_of
from cohortkg.graph.worked import EXAMPLE, check_worked_example, worked_example
from cohortkg.storage import write_text
from cohortkg.template import (
    Direction,
    Template,
    TimeSetting,
    assign_layouts,
    load_shipped,
    load_template,
    shipped_templates,
)
from cohortkg.template.diagram import Diagram, diagram_of, draw_svg, opaque_labels
from cohortkg.template.example import example_cohort, probe_cohort
from cohortkg.template.layout import covering_patients
from cohortkg.template.ontology import fixed_iris, read_ontology, refuse_unknown_terms
from cohortkg.template.paths import feature_paths
from cohortkg.template.scaffold import scaffold

__all__ = ["TemplateInspection", "TemplateRefused", "inspect_template", "list_templates", "new_template"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class TemplateInspection:
    """How a template lays out a patient.

    Attributes:
        triples: Those of an invented patient, in TriG.
        diagrams: Each pattern as it grows from the patient, by its title.
        paths: One row per path from the patient to a value, concept, time or order; see `feature_paths`.
        verified: A sentence for each check that was passed.
    """

    template: Template
    triples: str
    diagrams: dict[str, Diagram]
    paths: pd.DataFrame
    verified: tuple[str, ...] = ()

    @property
    def layers(self) -> int:
        """How many layers a network needs to see every observation."""
        return int(max(self.paths["hops"], default=1))

    def save(self, diagram: str | Path) -> Path:
        """Draw the diagrams in an SVG file."""
        path = Path(diagram).expanduser()
        if path.suffix.lower() != ".svg":
            raise InputError(f"diagram={diagram} should end in .svg.")
        write_text(path, draw_svg(self.diagrams), shared=True)
        return path

    def __repr__(self) -> str:
        return (
            f"TemplateInspection({self.template.name}: {len(self.diagrams)} patterns, {self.layers} layers)"
        )


class TemplateRefused(CheckFailed):
    """A check refused the template. Its `inspection` helps to see why."""

    def __init__(self, reason: str, inspection: TemplateInspection) -> None:
        super().__init__(reason)
        self.inspection = inspection


def list_templates() -> pd.DataFrame:
    """The shipped templates: each `schema`, the `layers` that it needs, and its `description`."""
    rows = [
        (t.name, feature_paths(example_cohort(t), t)["hops"].max(), t.manifest.description)
        for t in map(load_shipped, shipped_templates())
    ]
    return pd.DataFrame(rows, columns=["schema", "layers", "description"])


def new_template(folder: str | Path, like: str | None = None) -> list[Path]:
    """Write a small working template, or a copy of the shipped one that `like` names. Returns its files."""
    return scaffold(Path(folder).expanduser(), like)


def inspect_template(
    schema: str | Path | Template,
    dataset: Dataset | None = None,
    *,
    time: TimeSetting = "timestamps",
    direction: Direction = "toward",
    vocabulary: Sequence[str | Path] = (),
    shapes: Sequence[str | Path] = (),
    save_example: bool = False,
) -> TemplateInspection:
    """Lay out a patient under a template, and check that nothing is lost or out of a model's reach.

    Args:
        dataset: Whose features to show the paths of; by default those of the invented patient.
        vocabulary: Ontologies that must define the terms that the template uses from their namespaces.
        shapes: SHACL files that the graph must meet.
        save_example: Keep the invented patient's triples in the template's folder, as its test.

    Raises:
        TemplateRefused: If a check fails, or the triples are not those of the saved example.
    """
    template = load_template(schema)
    if dataset is not None:
        require_dataset(dataset)
    time, direction = typed(time, TimeSetting, "time"), typed(direction, Direction, "direction")
    ontologies = typed(listed(vocabulary), list[Path], "vocabulary")
    shape_files = typed(listed(shapes), list[Path], "shapes")
    save_example = typed(save_example, bool, "save_example")
    verified = _check_terms(template, ontologies)
    # A loose end in any pattern is refused here, whether or not the cohort has a feature for it.
    assign_layouts(probe_cohort(template), template, "both")
    cohort = example_cohort(template) if dataset is None else covering_patients(dataset.cohort)
    inspection = TemplateInspection(
        template,
        worked_example(template, time),
        _diagrams(cohort, template, time),
        feature_paths(cohort, template, time, direction),
    )
    try:
        verified += _check(cohort, template, time, direction, shape_files, ontologies)
        verified += _keep_example(template, save=save_example)
    except CheckFailed as error:
        raise TemplateRefused(str(error), inspection) from error
    if template.manifest.verified:
        verified.append(f"This template was verified against {template.manifest.verified}.")
    return replace(inspection, verified=tuple(verified))


def _check_terms(template: Template, paths: list[Path]) -> list[str]:
    ontologies = [read_ontology(path) for path in paths]
    refuse_unknown_terms(template.patterns, ontologies, template.source, template.prefixes)
    used = fixed_iris(triple for triples in template.patterns.values() for triple in triples)
    remarks = []
    for ontology in ontologies:
        count = sum(iri.startswith(ontology.namespace) for iri in used)
        if not count:
            raise InputError(
                f"{template.source} uses no term of <{ontology.namespace}>, which {ontology.path} defines, "
                "so nothing was checked. Compare the prefixes."
            )
        release = f" (release {ontology.release})" if ontology.release else ""
        remarks.append(f"{ontology.path.name}{release} defines all {count} terms used from its namespace.")
    return remarks


def _diagrams(cohort: Cohort, template: Template, time: TimeSetting) -> dict[str, Diagram]:
    diagrams, labels = {}, opaque_labels(template)
    for placement in assign_layouts(cohort, template, time):
        layout, names = placement.layout, dict.fromkeys(c.feature.name for c in placement.concepts)
        known = ", timed" * layout.holds("time") + ", in an encounter" * layout.holds("encounter")
        title = f"pattern:{layout.pattern}{known} ({some_of(names)})"
        diagrams[title] = diagram_of(layout, template, labels)
    return dict(sorted(diagrams.items()))


def _check(
    cohort: Cohort,
    template: Template,
    time: TimeSetting,
    direction: Direction,
    shapes: list[Path],
    ontologies: list[Path],
) -> list[str]:
    checks = Checks(shapes=tuple(shapes), vocabulary=tuple(ontologies) if shapes else ())
    if findings := verify(cohort, template, time=time, direction=direction, checks=checks).findings:
        raise CheckFailed("the checks would refuse this graph.\n" + "\n".join(f"  {f}" for f in findings))
    for finding in verify(probe_cohort(template), replace(template, shapes=()), time=time).findings:
        log.warning("Other cohorts may be refused. Invented features gave: %s", replace(finding, patients=()))
    if lacking := {f.kind for f in example_cohort().features} - template.patterns.keys():
        log.warning("There is no pattern:%s, so some features may have none.", some_of(sorted(lacking)))
    return [
        "Every observation reads back from the graph, and reaches the patient.",
        *(f"The graph meets the shapes of {path.name}." for path in shapes),
    ]


def _keep_example(template: Template, *, save: bool) -> list[str]:
    path = template.folder / EXAMPLE
    if save:
        write_text(path, worked_example(template), overwrite=True, shared=True)
        return [f"Saved {path}. From now on, showing the template compares it with that."]
    if not path.exists():
        return []
    check_worked_example(template)
    return [f"The example patient's triples equal those in {EXAMPLE}."]
