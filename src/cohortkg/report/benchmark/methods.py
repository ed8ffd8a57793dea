"""For a paper: what the models are, a methods text from the actual settings, and the TRIPOD+AI items."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cohortkg.cohort import Dataset
from cohortkg.cohort.summaries import measurement_of
from cohortkg.errors import some_of
from cohortkg.report.benchmark.checks import timing_of
from cohortkg.report.benchmark.outcomes import OutcomeView
from cohortkg.report.benchmark.outcomes.view import TEST_SET_COLUMNS
from cohortkg.report.benchmark.style import feature_labels
from cohortkg.report.disclosure import HIDDEN, shown_partition
from cohortkg.sweep.single_features import seen_cohort
from cohortkg.sweep.study import Study

__all__ = ["MODELS", "SCHEMAS", "glossary", "methods", "population", "tripod_table"]

MODELS = {
    "xgboost": "gradient-boosted decision trees",
    "random_forest": "a random forest",
    "mlp": "a neural network on the table",
    "tfidf": "a logistic regression on TF-IDF weights of the codes",
    "best_feature": "a regression on the one strongest feature",
    "rgcn": "a relational graph convolutional network, which reads each patient's graph",
    "rgcn_published": "the relational graph network of Jhee et al., as published",
    "sage": "a GraphSAGE network, which reads each patient's graph",
    "gat": "a graph attention network, which reads each patient's graph",
    "hgt": "a heterogeneous graph transformer, which reads each patient's graph",
    "bag": "a control that adds up a patient's facts, and ignores their links",
    "read_back": "a control that turns the graph back into a table",
    "transe": "a regression on TransE vectors of the graph",
    "rdf2vec": "a regression on RDF2Vec vectors of the graph",
}
SCHEMAS = {
    "sphn": "a layout after that of the Swiss Personalized Health Network, to which it does not conform",
    "sphn_released": "the schema of the Swiss Personalized Health Network, release 2024.2",
    "caresm": "a layout after the Clinical and Registry Entries Semantic Model, to which it does not conform",
    "caresm_compiled": "the layout caresm, with a shortcut from the patient to each value",
    "caresm_released": "the Clinical and Registry Entries Semantic Model, CARE-SM, as released",
    "fhir": "the layout of HL7 FHIR resources",
    "omop": "the layout of the OMOP Common Data Model",
    "meds": "the layout of the Medical Event Data Standard",
    "bipartite": "patients linked directly to their features",
    "as_is": "the graph as it was given",
}
_MOST_NAMED = 60


def glossary(view: OutcomeView) -> pd.DataFrame:
    """Each model and schema in the runs' names, in a few words."""
    rows, models = {}, {**MODELS, "logreg": view.linear_model}
    for run in view.study.runs:
        model = run.record.settings["model"]
        kind = "Control" if run.record.is_control else "Graph model" if run.is_graph else "Tabular model"
        rows[kind, model] = models.get(model, "a model supplied by the user")
        if schema := run.record.settings.get("schema"):
            rows["Schema", schema] = SCHEMAS.get(schema, "a template's own layout of the graph")
    return pd.DataFrame([(*key, text) for key, text in sorted(rows.items())], columns=["Kind", "Name", "Is"])


def population(dataset: Dataset, size: str, rows: str) -> str:
    """Who was studied, from the report's own figures for the groups, or patients, and for their rows."""
    patients = "synthetic patients" if dataset.synthetic else "patients"
    if dataset.groups is None:
        return f"{size} {patients}"
    if dataset.group_name:
        return f"{rows} {patients} from {size} {dataset.group_name}"
    return f"{size} {patients}, with {rows} rows"


def methods(view: OutcomeView, studied: str, versions: Mapping[str, str]) -> list[str]:
    """Paragraphs that give no count beyond those of the report's tables. `studied` is from `population`."""
    software = f"The analysis used cohortkg {versions.get('cohortkg', '')} on Python {versions['python']}."
    parts = (_data(view, studied), _predictors(view.study), _models(view), [*_evaluation(view), software])
    return [" ".join(sentences) for sentences in parts]


def _data(view: OutcomeView, studied: str) -> Iterator[str]:
    dataset = view.study.dataset
    yield f"We studied {studied} ({dataset.name})."
    if dataset.groups is not None:
        yield f"The {dataset.group_name or 'rows of a patient'} were never split across folds."
    tested, names = view.columns()
    sizes = shown_partition(np.bincount(tested))
    if names == TEST_SET_COLUMNS and view.shown.is_described and HIDDEN not in sizes:
        yield f"The models were developed on {sizes[0]} of them, and tested on {sizes[1]}."
    yield f"The outcome was {view.definition()}."
    if view.study.landmark:
        yield (
            f"Predictions were made at a landmark {view.study.landmark} after {dataset.start}, from "
            "observations strictly before it."
        )
    if dataset.exclusions:
        yield f"Patients were excluded for these reasons: {'; '.join(s.reason for s in dataset.exclusions)}."


def _predictors(study: Study) -> Iterator[str]:
    cohort = seen_cohort(study)
    labels, seen = feature_labels(study.dataset.cohort), {measurement_of(f.name) for f in cohort.features}
    rarer = ", and rarer ones" * bool(seen & study.rare_features)
    named = _listed([labels[name] for name in sorted(seen - study.rare_features)])
    yield f"The predictors were {named}{rarer}."
    if any(measurement_of(feature.name) != feature.name for feature in cohort.features):
        yield "Repeated measurements entered as summaries, such as their first, last and mean value."
    reasons: dict[str, list[str]] = {}
    for name, reason in study.dataset.left_out.items():
        plain = "not listed as known at prediction time" if "cohort.known" in reason else reason
        reasons.setdefault(plain, []).append(name)
    unused = {measurement_of(f.name) for f in study.dataset.cohort.features} - seen - study.rare_features
    reasons |= {"not among the chosen features": sorted(unused)} if unused else {}
    if reasons:
        said = "; ".join(f"{_listed(names)} ({reason})" for reason, names in reasons.items())
        yield f"These were left out: {said}."
    yield "No patient was excluded for a missing predictor, and the models were told which were missing."
    yield "Before training, the predictors were screened for proxies of the outcome."
    if allowed := sorted({name for run in study.runs for name in run.allowed}):
        yield f"These findings were overridden: {', '.join(allowed)}."
    if timing_of(study).unverified:
        yield "That the predictors without a time were known at the moment of prediction was not verified."


def _models(view: OutcomeView) -> Iterator[str]:
    study, terms = view.study, glossary(view)
    described = {
        is_schema: "; ".join(f"{row.Name}, {row.Is}" for row in own.itertuples())
        for is_schema, own in terms.groupby(terms["Kind"] == "Schema")
    }
    yield f"The models were: {described[False]}."
    if True in described:
        yield f"For the graph models, records were written as RDF under: {described[True]}."
    for key, plain in (("time", "timestamps"), ("ontology", "random")):
        if (values := sorted({run.record.settings.get(key, plain) for run in study.runs})) != [plain]:
            yield f"The setting `{key}` was {' or '.join(values)}."
    yield f"Each model predicted {view.output}."
    if "tfidf" in set(terms["Name"]):
        yield "For tfidf, the classes were weighted to balance, and its probabilities were not recalibrated."
    yield (
        "A ninth of the development patients were set aside to tune and stop the models, with inner "
        "cross-validation where events were few, and to choose the best run. No test outcome was used for "
        "either."
    )
    if (seeds := max(len(run.records) for run in study.runs)) > 1:
        yield f"Scores were averaged over up to {seeds} seeds."


def _evaluation(view: OutcomeView) -> Iterator[str]:
    study, task = view.study, view.study.task
    count = len({number for run in study.runs for number in run.numbers})
    partly = f"; {count} of its folds were run" if count < len(study.splits) else ""
    yield f"The design was {study.splits.design}{partly}."
    others = [metric.label for metric in task.metrics.values() if metric is not task.primary]
    yield f"The primary measure was {task.primary.label}; we also report {', '.join(others)} and calibration."
    yield study.intervals.method
    yield (
        "Comparisons were adjusted by Holm's procedure at the 5% level, and two models were called "
        f"equivalent if the interval of their difference lay within ±{task.margin:g}."
    )
    yield "Counts of patients from one to ten were suppressed."


def tripod_table(study: Study, shown: Sequence[str]) -> pd.DataFrame:
    """The items of TRIPOD+AI (Collins et al., 2024, doi:10.1136/bmj-2023-078378), and where each is served.

    Args:
        shown: The names of the tables and figures that the report has.
    """

    def if_shown(name: str, text: str) -> str:
        return text if name in shown else ""

    sites = if_shown("subgroups", "Sites and subgroups") if len(study.splits.names) > 1 else ""
    subgroups = if_shown("subgroups", "Sites and subgroups") if study.runs[0].record.subgroups else ""
    compared = if_shown("1", "Table 1") if len(study.splits.names) == 1 else ""
    items = [
        ("1 to 4", "Title, abstract, background and objectives", "", "all"),
        ("5, 6", "Data sources and participants", "Methods", "sources, dates, setting and treatments"),
        ("7", "Data preparation", if_shown("cleaning", "How the source was read"), "what was done before"),
        ("8", "Outcome", "Methods", "how and by whom it was assessed"),
        ("9", "Predictors", "Methods", "how and when they were measured"),
        ("10", "Sample size", "", "all"),
        ("11", "Missing data", "Methods", ""),
        ("12", "Analytical methods", "Methods; Configuration", ""),
        ("13", "Class imbalance", "Methods", "whether a model of your own reweights or resamples"),
        ("14", "Fairness", subgroups, "the approach and its reasons"),
        ("15", "Model output", "Methods", "any threshold for action"),
        ("16", "Differences between development and evaluation data", compared, "setting and definitions"),
        ("17 to 19", "Ethics, open science, and patient involvement", "", "all"),
        ("20", "Flow and characteristics of participants", if_shown("1", "The cohort"), "key dates"),
        ("21", "Participants and events in each analysis", if_shown("1", "The cohort"), ""),
        ("22", "Model specification", "", "the fitted model, which `cohortkg fit` saves"),
        ("23a", "Performance, with intervals", "; ".join(filter(None, ["Scores", subgroups])), ""),
        ("23b", "Heterogeneity across clusters", sites, ""),
        ("24 to 27", "Updating, interpretation, limitations and use", "", "all"),
    ]
    rows = [(item, topic, where, left or "all" * (not where)) for item, topic, where, left in items]
    return pd.DataFrame(rows, columns=["Item", "Topic", "In this report", "For the authors"])


def _listed(names: Sequence[str]) -> str:
    quoted = [f'"{name}"' if "," in name else name for name in names]
    return some_of(quoted, _MOST_NAMED) or "none that this report may name"
