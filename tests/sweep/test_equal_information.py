"""Whatever signal a graph model can find, the best table model beside it finds too."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cohortkg
from cohortkg import Folds, Run, generate_stays, load_template
from cohortkg.cohort import Outcome
from cohortkg.models import Training, as_model, tabulate
from cohortkg.ontology import CodeAncestors, Labels, Meanings, Ontology, OWL2Vec, ShuffledLabels, labels
from cohortkg.storage import OutputFolder
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.tasks import Splits, task_of

DIALS = ("values", "categories", "presence", "timing", "order", "rare_codes")
ARMS = [
    *((time, Ontology()) for time in ("none", "timestamps", "relations", "both")),
    *(("timestamps", arm) for arm in (CodeAncestors(), Labels(), ShuffledLabels(), OWL2Vec(epochs=3))),
]
TOLERANCE = 0.02


@pytest.fixture(autouse=True)
def bag_of_words(monkeypatch):
    """Stands in for a language model: labels that share words get kindred vectors."""

    def encode(model, revision, pooling, texts):
        def vector(word):
            return np.random.default_rng(crc32(word.encode())).normal(size=64) * (
                0.3 if word.isdigit() else 1
            )

        return np.array([sum(map(vector, text.split())) for text in texts], dtype=np.float32)

    monkeypatch.setattr(labels, "_encode", encode)
    monkeypatch.setattr(labels, "_commit", lambda model: "bag-of-words")


def dialled(dial, patients=2400):
    """The records are the same under every dial. Only the outcome, here with two classes, differs."""
    dataset = generate_stays(patients, codes_per_family=40, **dict.fromkeys(DIALS, 0) | {dial: 1.5})
    home = dataset.outcome.true_probabilities[:, 0]
    outcome = Outcome("discharge", ("home", "other"), np.sign(dataset.outcome.labels), np.c_[home, 1 - home])
    return replace(dataset, outcome=outcome)


@dataclass
class Contest:
    """One arm's graph and table, prepared once for all dials."""

    graph: object
    table: object

    def lead_of_the_graph(self, dial):
        dataset = dialled(dial)
        graph = expected_auc("rgcn", self.graph, dataset)
        lead = graph - expected_auc("logreg", self.table, dataset)
        # The slower table model can only shorten the lead.
        return lead if lead < TOLERANCE else min(lead, graph - expected_auc("xgboost", self.table, dataset))


def expected_auc(name, data, dataset):
    """The mean of two folds, against the true probabilities, so that lucky test labels play no part."""
    task, outcome, scores = task_of(dataset.outcome), dataset.outcome, []
    for split in Splits.create(Folds(n=2), dataset, task):
        fitted = as_model(name).fit(
            data[split.development], Training.create(data, outcome.labels, split, task, 0)
        )
        risk, weights = fitted.predict(data[split.test])[:, 1], outcome.true_probabilities[split.test]
        scores.append(
            roc_auc_score(np.tile([0, 1], len(risk)), risk.repeat(2), sample_weight=weights.ravel())
        )
    return np.mean(scores)


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    dataset, folder = dialled("values"), OutputFolder.open(tmp_path_factory.mktemp("graphs"))
    cohort, schema, model = dataset.cohort, load_template("sphn"), as_model("rgcn")

    def prepare(time, ontology):
        recipe = Run(model=model, schema=schema, time=time, ontology=ontology).recipe
        source = VerifiedGraph(recipe, cohort, dataset.outcome, recipe.key(cohort, dataset.outcome), folder)
        return Contest(
            model.prepare(source, 0), tabulate(cohort, time, ontology.meanings(cohort, schema, time, 0))
        )

    return prepare


@pytest.mark.parametrize(
    ("time", "ontology"),
    [pytest.param(*arm, marks=[] if arm[1].name == "ancestors" else pytest.mark.slow) for arm in ARMS],
    ids=lambda part: getattr(part, "name", part),
)
def test_the_best_table_is_never_far_behind_the_graph(time, ontology, contest):
    prepared = contest(time, ontology)
    leads = {dial: round(prepared.lead_of_the_graph(dial), 3) for dial in DIALS}
    assert max(leads.values()) <= TOLERANCE, leads


@pytest.mark.parametrize(
    ("dial", "time", "ontology", "time_of_the_table"),
    [
        ("rare_codes", "none", CodeAncestors(), "none"),
        ("rare_codes", "timestamps", Labels(), "timestamps"),
        ("timing", "timestamps", Ontology(), "none"),
        ("order", "relations", Ontology(), "none"),
    ],
)
def test_that_fails_when_a_kind_of_fact_is_withheld(dial, time, ontology, time_of_the_table, contest):
    table = tabulate(dialled(dial).cohort, time_of_the_table, Meanings())
    assert replace(contest(time, ontology), table=table).lead_of_the_graph(dial) > 2 * TOLERANCE


def test_a_sweep_hands_the_ontology_to_the_tables(tmp_path, monkeypatch):
    monkeypatch.setattr("cohortkg.api.benchmark.update_report", lambda results: results)
    arms = [Ontology(), CodeAncestors()]
    results = cohortkg.benchmark(
        dialled("rare_codes", patients=900),
        models="logreg",
        ontology=arms,
        folds=Folds(n=5),
        importance=False,
        out=tmp_path,
    )
    (test,) = results.comparisons.itertuples()
    assert (test.a, test.b, test.verdict) == ("logreg/random", "logreg/ancestors", "worse")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_graph_does_not_win_by_knowing_the_last_level_of_a_category(seed, tmp_path):
    rng = np.random.default_rng(seed)
    is_drowsy, ids = rng.random((600, 6)) < 0.5, [f"P{number}" for number in range(600)]
    died = rng.random(600) < np.where(is_drowsy[:, -1], 0.75, 0.15)
    events = pd.DataFrame(
        {
            "id": np.repeat(ids, 6),
            "time": np.sort(rng.uniform(0, 24, (600, 6))).round(2).ravel(),
            "feature": "consciousness",
            "value": np.where(is_drowsy, "drowsy", "alert").ravel(),
        }
    )
    frame = pd.DataFrame({"id": ids, "age": rng.normal(60, 12, 600).round(), "died": died})
    results = cohortkg.benchmark(
        cohortkg.from_frame(frame, outcome="died", events=events),
        schemas="sphn", models=["rgcn", "logreg"], folds=Folds(n=3), importance=False, out=tmp_path,
    )  # fmt: skip
    scores = results.scores.groupby("model")["auc"].mean()
    assert scores["logreg"] > max(scores["rgcn"] - TOLERANCE, 0.75)
