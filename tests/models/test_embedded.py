from dataclasses import replace
from importlib.util import find_spec

import pytest

import cohortkg
from cohortkg.checks import Checks
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.models.embedded import RDF2Vec, TransE
from cohortkg.models.estimators import RandomForest
from cohortkg.models.read_back import ReadBackForest
from cohortkg.tasks import Folds


@pytest.fixture(scope="module")
def dataset():
    whole = generate_stays(300, values=0, categories=5, presence=0, timing=0, rare_codes=0)
    return replace(whole, cohort=whole.cohort.select_features(["fisher", "site", "smoking"]))


@pytest.mark.parametrize(
    ("model", "library", "schema"),
    [(TransE(epochs=50), "pykeen", "bipartite"), (RDF2Vec(walks=100), "gensim", "sphn")],
)
def test_patient_vectors_carry_the_codes_and_are_marked_transductive(
    model, library, schema, dataset, tmp_path
):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    results = cohortkg.benchmark(dataset, schemas=schema, models=model, folds=Folds(n=3), out=tmp_path)
    assert results.scores["auc"].mean() > 0.75
    assert "transductive" in (tmp_path / "report/index.html").read_text()


def test_a_forest_on_what_is_read_back_equals_one_on_the_table_unless_the_graph_lost_something(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("cohortkg.api.benchmark.update_report", lambda results: results)
    dataset = generate_stays(200, values=4, categories=0, presence=0, timing=0, rare_codes=0)
    forest = {"trees": 20, "leaves": (3,)}
    common = {"schemas": "caresm", "folds": Folds(n=3), "out": tmp_path}
    sound = cohortkg.benchmark(dataset, models=[ReadBackForest(**forest), RandomForest(**forest)], **common)
    read_back, table = (list(own) for _, own in sound.scores.groupby("run")["auc"])
    assert read_back == table
    faulty = {"faults": ("values_dropped",), "checks": Checks(allow=("accounting",))}
    results = cohortkg.benchmark(dataset, models=ReadBackForest(**forest), **common, **faulty)
    assert results.scores["auc"].mean() < sound.scores["auc"].mean() - 0.1
