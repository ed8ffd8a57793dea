"""Verified RDF graphs of patient cohorts, and honest comparisons of the models trained on them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortkg.api.benchmark import benchmark, benchmark_runs
    from cohortkg.api.build import build
    from cohortkg.api.communities import find_communities
    from cohortkg.api.describe import describe, describe_rdf
    from cohortkg.api.draw import draw_patient
    from cohortkg.api.fit import fit
    from cohortkg.api.neighbours import find_neighbours
    from cohortkg.api.predict import load_model, predict
    from cohortkg.api.query import query
    from cohortkg.api.stratify import find_subgroups
    from cohortkg.api.template import inspect_template, list_templates, new_template
    from cohortkg.api.validate import validate
    from cohortkg.checks import Checks, verify
    from cohortkg.cohort.fhir import load_fhir
    from cohortkg.cohort.meds import load_meds
    from cohortkg.cohort.omop import load_omop
    from cohortkg.cohort.phenopackets import load_phenopackets
    from cohortkg.cohort.synthetic import generate_stays
    from cohortkg.cohort.table import from_frame, load_table
    from cohortkg.graph import PatientGraph, build_graph, write_graph
    from cohortkg.models.tuning import tuned
    from cohortkg.rdf import load_rdf
    from cohortkg.report.benchmark import write_report
    from cohortkg.sweep.results import load_results
    from cohortkg.sweep.runs import Run
    from cohortkg.tasks import Folds
    from cohortkg.template import load_template

__all__ = [
    "Checks",
    "Folds",
    "PatientGraph",
    "Run",
    "benchmark",
    "benchmark_runs",
    "build",
    "build_graph",
    "describe",
    "describe_rdf",
    "draw_patient",
    "find_communities",
    "find_neighbours",
    "find_subgroups",
    "fit",
    "from_frame",
    "generate_stays",
    "inspect_template",
    "list_templates",
    "load_fhir",
    "load_meds",
    "load_model",
    "load_omop",
    "load_phenopackets",
    "load_rdf",
    "load_results",
    "load_table",
    "load_template",
    "new_template",
    "predict",
    "query",
    "tuned",
    "validate",
    "verify",
    "write_graph",
    "write_report",
]

# Imported on first use, so that `cohortkg --help` answers at once.
_HOMES = {
    "api.benchmark": ("benchmark", "benchmark_runs"),
    "api.communities": ("find_communities",),
    "api.describe": ("describe", "describe_rdf"),
    "api.draw": ("draw_patient",),
    "api.fit": ("fit",),
    "api.predict": ("load_model", "predict"),
    "api.neighbours": ("find_neighbours",),
    "api.stratify": ("find_subgroups",),
    "api.template": ("inspect_template", "list_templates", "new_template"),
    "api.build": ("build",),
    "api.query": ("query",),
    "api.validate": ("validate",),
    "checks": ("Checks", "verify"),
    "cohort.fhir": ("load_fhir",),
    "cohort.meds": ("load_meds",),
    "cohort.omop": ("load_omop",),
    "cohort.phenopackets": ("load_phenopackets",),
    "cohort.synthetic": ("generate_stays",),
    "cohort.table": ("from_frame", "load_table"),
    "models.tuning": ("tuned",),
    "rdf": ("load_rdf",),
    "tasks": ("Folds",),
    "sweep.results": ("load_results",),
    "sweep.runs": ("Run",),
    "graph": ("PatientGraph", "build_graph", "write_graph"),
    "report.benchmark": ("write_report",),
    "template": ("load_template",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"cohortkg.{module}"), name)
    raise AttributeError(f"module 'cohortkg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
