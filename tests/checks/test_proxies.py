import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from cohortkg.checks import check_proxies, verify
from cohortkg.checks.proxies import _auc, _log_tail
from cohortkg.cohort import Cohort, Feature, Outcome
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.cohort.physionet2012 import load_physionet2012
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.cohort.table import load_table
from cohortkg.template import load_template


@pytest.fixture(scope="module")
def data():
    return generate_stays(400)


def noise(size):
    return np.random.default_rng(0).random(size)


def with_twin(cohort, outcome, position):
    rows = cohort.to_frame().astype({"patient": object})
    copy = rows[rows["patient"] == cohort.patients[position]].assign(patient="~twin")
    both = Cohort.create([*cohort.patients, "~twin"], cohort.features, pd.concat([rows, copy]))
    return both, Outcome(outcome.name, outcome.classes, np.append(outcome.labels, 0))


@pytest.mark.parametrize(
    ("kind", "column", "copy"),
    [
        ("quantity", "value", lambda y: y * 1.0),
        ("quantity", "value", lambda y: np.array([5.0, 1, 3])[y]),
        ("quantity", "value", lambda y: -y + noise(len(y))),
        ("quantity", "value", lambda y: np.where(y == 1, 3.0, np.where(noise(len(y)) < 0.5, 1, 5))),
        (
            "quantity",
            "value",
            lambda y: np.where(y == 1, 0, np.sign(noise(len(y)) - 0.5)) + noise(len(y)) / 2,
        ),
        ("category", "category", lambda y: np.array(["b", "a", "c"])[y]),
        ("category", "category", lambda y: (y + 3 * (noise(len(y)) * 8).astype(int)).astype(str)),
        ("event", "hours", lambda y: y + noise(len(y))),
    ],
    ids=["plain", "recoded", "noisy", "middle code", "middle band", "levels", "many levels", "time"],
)
def test_the_outcome_under_another_name_is_refused(data, extended, kind, column, copy):
    cohort = extended(data.cohort, Feature("ward", kind), **{column: copy(data.outcome.labels)})
    (finding,) = check_proxies(cohort, data.outcome)
    assert (finding.check, finding.features) == ("proxies", ("ward",))
    assert "alone separates the class" in finding.problem


def test_a_copy_is_found_among_forty_patients(extended):
    small = generate_stays(40)
    labels = np.arange(40) % 2
    cohort = extended(small.cohort, Feature("ward", "category"), category=labels.astype(str))
    assert [f.features for f in check_proxies(cohort, Outcome("y", ("a", "b"), labels))] == [("ward",)]


@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_feature_recorded_for_one_class_only_is_refused(data, extended, share):
    dead = np.flatnonzero(data.outcome.labels == 2)
    chosen = dead[: int(len(dead) * share)]
    cohort = extended(data.cohort, Feature("autopsy", "quantity"), chosen, value=noise(len(chosen)))
    (finding,) = check_proxies(cohort, data.outcome)
    assert finding.features == ("autopsy",)
    assert f"only for patients of the class {data.outcome.classes[2]!r}" in finding.problem


def test_a_feature_missing_for_one_class_only_is_refused(data, extended):
    cohort = extended(data.cohort, Feature("follow_up", "event"), np.flatnonzero(data.outcome.labels != 2))
    (finding,) = check_proxies(cohort, data.outcome)
    assert "whether a feature is recorded" in finding.problem


def test_the_same_patient_twice_is_refused(data):
    (finding,) = check_proxies(*with_twin(data.cohort, data.outcome, 7))
    assert set(finding.patients) == {data.cohort.patients[7], "~twin"}
    assert finding.features == ()


def test_plain_records_may_coincide(data):
    assert check_proxies(data.cohort.select_features(["age", "sex", "gcs"]), data.outcome) == []


def test_an_identifier_is_no_copy(data, extended):
    cohort = extended(data.cohort, Feature("bed", "category"), category=data.cohort.patients)
    assert check_proxies(cohort, data.outcome) == []


def test_one_patient_of_a_rare_class_proves_nothing(data, extended):
    labels = (np.arange(400) == 0).astype(int)
    cohort = extended(data.cohort, Feature("rare", "quantity"), value=(np.arange(400) < 5) * 1.0)
    assert check_proxies(cohort, Outcome("y", ("common", "rare"), labels)) == []


@pytest.mark.parametrize("size", [6, 12, 30, 100])
def test_small_cohorts_raise_no_false_alarm(data, size):
    for seed in range(6):
        chosen = np.sort(np.random.default_rng(seed).choice(400, size, replace=False))
        outcome = Outcome("y", data.outcome.classes, data.outcome.labels[chosen])
        assert check_proxies(data.cohort.select_patients(chosen), outcome) == []


def test_the_statistics_equal_their_references():
    inside, outside = np.array([0, 3, 1, 9]), np.array([7, 2, 4, 1])
    scores = np.repeat(np.tile(np.arange(4), 2), np.r_[inside, outside])
    assert _auc(inside, outside) == pytest.approx(roc_auc_score(np.repeat([1, 0], [13, 14]), scores))
    assert _log_tail(9, 12, 13, 40) == pytest.approx(stats.hypergeom.logsf(8, 40, 13, 12))


def support2(shared):
    excluded = "death,d.time,slos,sfdm2,charges,totcst,totmcst,avtisst,surv2m,surv6m,prg2m,prg6m,dnr,dnrday"
    exclude = [*excluded.split(","), "adlp", "adls", "adlsc"]
    return load_table(shared / "data/tables/support2/support2.csv", outcome="hospdead", exclude=exclude)


@pytest.mark.parametrize(
    "load",
    [
        lambda shared: load_neurovasc(shared / "data/neurovasc"),
        support2,
        lambda shared: load_physionet2012(shared / "data/physionet-2012", set="a"),
    ],
    ids=["neurovasc", "support2", "physionet"],
)
def test_real_cohorts_raise_no_false_alarm(shared, load):
    dataset = load(shared)
    assert check_proxies(dataset.cohort, dataset.outcome) == []
    some = dataset.cohort.select_patients(np.arange(100))
    assert verify(some, load_template("bipartite"), outcome_names=[dataset.outcome.name]).findings == []
