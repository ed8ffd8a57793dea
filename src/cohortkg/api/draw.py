"""`cohortkg draw`: one patient's graph under one or several schemas, on a page that works offline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohortkg.api.datasets import require_dataset
from cohortkg.arguments import listed, typed
from cohortkg.checks.reach import check_layers, reach_of
from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph, build_graph
from cohortkg.report.patient import Panel, panel_of, write_patient_page
from cohortkg.storage import OutputFolder
from cohortkg.sweep.runs import select_features
from cohortkg.template import Direction, Template, TimeSetting, load_template

__all__ = ["PatientDrawing", "draw_patient"]

# Nobody can read more, and laying them out takes ever longer.
MAX_TRIPLES = 3000


@dataclass(frozen=True, eq=False, repr=False)
class PatientDrawing:
    """A patient's nodes and edges under each schema.

    Attributes:
        layers: The depth beyond which the page shades; if None, what each schema needs.
        settings: The cohort and the settings, in words.
    """

    patient: str
    panels: list[Panel]
    layers: int | None
    settings: str

    def __repr__(self) -> str:
        return f"<PatientDrawing under {', '.join(panel.schema for panel in self.panels)}>"

    def save(self, out: str | Path) -> Path:
        """Write `OUT/private/patient.html`, and return that path."""
        path = OutputFolder.open(out, "draw").private / "patient.html"
        write_patient_page(path, f"Patient {self.patient}", self.panels, self.layers, self.settings)
        return path


def draw_patient(
    dataset: Dataset,
    patient: str | int | None = None,
    *,
    schemas: Sequence[str | Path | Template] = ("sphn",),
    time: TimeSetting = "timestamps",
    features: Sequence[str] | None = None,
    layers: int | None = None,
    direction: Direction = "toward",
) -> PatientDrawing:
    """Lay out one patient's graph under each schema. Nothing is checked, so a refused graph can be seen too.

    Args:
        patient: An identifier; by default the first.
        features: Names of the features, groups or kinds of feature to draw; by default all.
        layers: A model's depth. What lies beyond it is shaded.
    """
    require_dataset(dataset)
    time, direction = typed(time, TimeSetting, "time"), typed(direction, Direction, "direction")
    layers = None if layers is None else check_layers(typed(layers, int, "layers"))
    cohort = select_features(dataset.cohort, None if features is None else listed(features))
    name = cohort.patients[0] if patient is None else str(patient)
    if name not in cohort.patients:
        raise InputError(
            f"{dataset.name} has no patient {name!r}. Give an identifier as the source spells it, "
            "or leave it out to draw the first."
        )
    cohort = cohort.select_patients(np.array([cohort.patients.index(name)]))
    panels = []
    for schema in listed(schemas):
        template = load_template(schema)
        graph = PatientGraph.from_graph(build_graph(cohort, template, time))
        if len(graph) > MAX_TRIPLES:
            raise InputError(
                f"Under {template.name} this patient has {len(graph):,} triples, and at most {MAX_TRIPLES:,} "
                "are drawn. Choose some features or groups, as in 'features=[age,drug]'."
            )
        needed = reach_of(cohort, template, time, direction).layers_needed
        panels.append(panel_of(graph, cohort, template, time, direction, needed))
    kind = "a synthetic patient" if dataset.synthetic else "a patient"
    settings = f"The graph of {kind} of the cohort {dataset.name}, with time={time} and direction={direction}"
    return PatientDrawing(name, panels, layers, settings)
