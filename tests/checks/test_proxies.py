import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from cohortkg.checks import Checks, check_proxies
from cohortkg.checks.proxies.classes import contingency, log_tail, ordered_aucs
from cohortkg.checks.proxies.outcomes import check_dataset_proxies
from cohortkg.cohort import Cohort, Feature, Outcome
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.cohort.physionet2012 import load_physionet2012
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.cohort.table import from_frame, load_table
from cohortkg.errors import CheckFailed

EXAMPLES = Path(__file__).parents[2] / "examples"
SEEDS = pytest.mark.parametrize("seed", range(2))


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
    assert "separates" in finding.evidence["ward"]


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
    assert f"only for patients of the class {data.outcome.classes[2]!r}" in str(finding) or share == 1


def test_a_feature_missing_for_one_class_only_is_refused(data, extended):
    cohort = extended(data.cohort, Feature("letter", "event"), np.flatnonzero(data.outcome.labels != 2))
    (finding,) = check_proxies(cohort, data.outcome)
    assert "by its presence" in str(finding)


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


@pytest.mark.parametrize("counts", [(1, 1, 3, 9), (0, 5, 8, 9), (7, 9, 8, 9), (900, 1000, 3000, 10**6)])
def test_the_hypergeometric_tail_equals_scipys(counts):
    hits, drawn, members, patients = counts
    assert log_tail(*counts) == pytest.approx(hypergeom.logsf(hits - 1, patients, members, drawn), abs=1e-6)


def test_the_auc_of_a_table_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 6, 80) * 1.0, rng.integers(0, 3, 80)
    expected = [roc_auc_score(labels == label, scores) for label in range(3)]
    assert ordered_aucs(contingency(scores, labels, 3)[1]) == pytest.approx(expected)


def ward(seed, size=800):
    """An honest table, in which age has an AUC of about 0.8."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(50, 10, (size, 6)).round(1)).add_prefix("lab")
    age = rng.normal(60, 12, size).round()
    return frame.assign(age=age, died=(age + rng.normal(0, 15, size) > 68).astype(int)), rng


def check(frame, **settings):
    dataset = from_frame(frame, outcome="died", **settings)
    return check_proxies(dataset.cohort, dataset.outcome, groups=dataset.groups, follow_up=dataset.follow_up)


def named(findings, **checks):
    return {name for finding in Checks(**checks).sift(findings)[0] for name in finding.features}


@SEEDS
@pytest.mark.parametrize("values", [("hospice", "a", "b"), (0, 1, 2)], ids=["level", "code"])
def test_a_level_that_means_one_class_is_refused(seed, values):
    frame, rng = ward(seed)
    last = (frame["died"] == 1) & (rng.random(len(frame)) < 0.4)
    (finding,) = check(frame.assign(unit=np.where(last, values[0], rng.choice(values[1:], len(frame)))))
    assert finding.features == ("unit",)
    assert f"in {last.sum()} of {last.sum()} patients" in str(finding)


def test_a_code_among_measurements_is_refused():
    frame, rng = ward(0)
    frame.loc[(frame["died"] == 1) & (rng.random(len(frame)) < 0.3), "lab2"] = 0
    assert named(check(frame)) == {"lab2"}


def test_a_low_risk_group_passes_and_half_of_the_survivors_do_not():
    frame, rng = ward(0, 2000)
    chance = np.where(frame["died"] == 0, rng.random(len(frame)), 1)
    assert check(frame.assign(route=np.where(chance < 0.15, "day case", "other"))) == []
    frame = frame.assign(route=np.where(chance < 0.5, "day case", "other"))
    assert named(check(frame)) == {"route"}
    assert check(frame, known=["age", "route"]) == []


@pytest.mark.parametrize(
    ("commonest", "other", "refused"), [("home", "death", set()), ("dead", "home", {"route"})]
)
def test_a_low_risk_group_is_told_by_the_name_of_its_class_and_not_its_place(commonest, other, refused):
    frame, rng = ward(0, 2000)
    route = np.where((frame["died"] == 0) & (rng.random(len(frame)) < 0.15), "day case", "other")
    assert named(check(frame.assign(route=route, died=np.where(frame["died"], other, commonest)))) == refused


def difference(died, rng):
    start = rng.uniform(100, 900, len(died))
    return {"a": start.round(1), "b": (start + np.where(died, 2, 9) + rng.random(len(died))).round(1)}


def parity(died, rng):
    a = rng.integers(0, 2, len(died))
    return {"a": a, "b": a ^ died}


def shares(died, rng):
    a, b = rng.normal(0, 1, (2, len(died)))
    return {
        "a": a.round(2),
        "b": b.round(2),
        "c": (1.5 * died - a - b + rng.normal(0, 0.2, len(died))).round(2),
    }


@SEEDS
@pytest.mark.parametrize("make", [difference, parity, shares])
def test_features_that_settle_the_outcome_together_are_named_exactly(seed, make):
    frame, rng = ward(seed)
    columns = make(frame["died"].to_numpy(), rng)
    findings = check(frame.assign(**columns))
    assert named(findings) == set(columns)
    assert Checks(diagnostic=True).gate(findings) == []


def test_choosing_among_many_features_settles_nothing():
    frame, rng = ward(0, 90)
    assert check(frame.join(pd.DataFrame(rng.normal(size=(90, 200)).round(2)).add_prefix("gene"))) == []


def followed(seed, size=800):
    """A cohort that entered over three years, with each patient's days until death or the study's end."""
    frame, rng = ward(seed, size)
    death, end = rng.exponential(2000 * np.exp((60 - frame["age"]) / 20)), rng.uniform(700, 1800, size)
    return frame.assign(died=(death < end).astype(int)), np.ceil(np.minimum(death, end)), rng


@SEEDS
@pytest.mark.parametrize("name", ["futime", "OS_MONTHS", "days", "v17"])
def test_a_follow_up_time_is_refused_under_any_name_even_for_a_diagnosis(seed, name):
    frame, days, _ = followed(seed)
    assert named(check(frame.assign(**{name: days})), diagnostic=True) == {name}


@pytest.mark.parametrize("name", ["follow_up_days", "timeToEvent", "survival time", "days_to_death"])
def test_a_name_is_enough_unless_the_feature_is_listed_as_known(name):
    frame, rng = ward(0, 200)
    frame[name] = rng.integers(1, 900, len(frame))
    assert named(check(frame)) == {name}
    assert check(frame, known=["age", name]) == []


@SEEDS
def test_a_second_time_and_its_event_are_found_by_their_values(seed):
    frame, days, rng = followed(seed)
    relapsed = rng.random(len(frame)) < np.where(frame["died"], 0.7, 0.2)
    relapse = np.where(relapsed, np.floor(days * rng.uniform(0.2, 0.9, len(frame))), days)
    frame = frame.assign(v1=days, v2=relapse, v3=relapsed.astype(int))
    assert named(check(frame)) == {"v1", "v2", "v3"}
    assert named(check(frame, follow_up="v1", follow_up_unit="days")) == {"v2", "v3"}


@SEEDS
def test_measurements_and_past_durations_are_no_follow_up(seed):
    frame, rng = ward(seed)
    died = frame["died"].to_numpy()
    honest = {
        "ferritin": np.exp(rng.normal(4.5 - 1.2 * died, 0.9)).round(),
        "ejection_fraction": rng.normal(55 - 12 * died, 10).round(),
        "prothrombin_time": rng.normal(12 + 1.5 * died, 1.2).round(1),
        "smoking_years": rng.gamma(2 + 2 * died, 6).round(),
        "days_since_discharge": rng.exponential(200 - 130 * died).round() + 1,
    }
    for name, values in honest.items():
        assert check(frame[["lab0", "died"]].assign(**{name: values})) == []


def visits(seed, people=150, rows=3):
    rng = np.random.default_rng(seed)
    fixed = {"age": rng.integers(20, 90, people), "height": rng.normal(170, 10, people).round()}
    frame = pd.DataFrame({"person": np.arange(people), **fixed, "died": rng.integers(0, 2, people)})
    frame = frame.loc[frame.index.repeat(rows)].reset_index(drop=True)
    return frame.assign(pulse=rng.normal(80, 10, len(frame)).round(1))


@SEEDS
@pytest.mark.parametrize(("people", "rows"), [(150, 2), (60, 8), (500, 4)])
def test_rows_of_one_person_are_refused_until_they_are_grouped(seed, people, rows):
    frame = visits(seed, people, rows)
    findings = check(frame.drop(columns="person"))
    with pytest.raises(CheckFailed, match=r"(?s)match exactly on age, height.*cohort\.group"):
        Checks(diagnostic=True).gate(findings)
    assert named(findings) == set(), "excluding columns would only hide the people"
    assert check(frame, group="person") == []


def test_identical_records_may_share_a_group(data):
    cohort, outcome = with_twin(data.cohort, data.outcome, 7)
    assert check_proxies(cohort, outcome, groups=np.r_[np.arange(400), 7]) == []
    assert len(check_proxies(cohort, outcome, groups=np.r_[np.arange(400), 8])) == 1


def test_a_group_counts_once_but_sites_hide_no_copy():
    frame = visits(0, 30, 15)
    frame["unit"] = np.where(frame["person"].isin(frame["person"][frame["died"] == 1].unique()[:4]), "a", "b")
    assert "unit" in named(check(frame.drop(columns="person")))
    assert check(frame, group="person") == []
    frame, rng = ward(0)
    assert named(check(frame.assign(site=rng.integers(0, 4, 800), v=frame["died"]), group="site")) == {"v"}


def test_one_paragraph_names_every_feature_of_a_kind_and_the_ways_round():
    frame, rng = ward(0)
    strong = {f"m{i}": (3.6 * frame["died"] + rng.normal(size=len(frame))).round(2) for i in range(30)}
    findings = check(frame.assign(**strong, v=1 - frame["died"]))
    with pytest.raises(CheckFailed) as refusal:
        Checks().gate(findings)
    lists = re.findall(r"(?m)^ +features: (.*)", str(refusal.value))
    assert [set(line.split(", ")) for line in lists] == [{"v"}, set(strong)]
    assert "'cohort.known=[a,b]'" in str(refusal.value)
    assert "checks.diagnostic=true" in str(refusal.value)
    assert named(findings, diagnostic=True) == {"v"}


def test_the_setting_for_a_diagnosis_reaches_the_command(cli, tmp_path):
    frame, rng = ward(0, 200)
    frame.assign(tsh=(3.6 * frame["died"] + rng.normal(size=200)).round(2)).to_csv(
        tmp_path / "t.csv", index=False
    )
    command = ("validate", "cohort=table", "cohort.path=t.csv", "cohort.outcome=died", "schema=bipartite")
    assert [cli(*command, *more).status for more in ([], ["checks.diagnostic=true"])] == [1, 0]


@pytest.mark.parametrize(
    ("path", "outcome", "later", "bound"),
    [
        ("tables/support2/support2.csv", "hospdead", {"d.time", "death", "sfdm2", "slos"}, 0.95),
        ("survival/rotterdam.csv", "death", {"dtime", "rtime"}, 0.90),
    ],
    ids=["support2", "rotterdam"],
)
@pytest.mark.parametrize("rename", [False, True], ids=["named", "unnamed"])
@pytest.mark.slow
def test_excluding_what_is_named_ends_in_a_lower_score(shared, path, outcome, later, bound, rename):
    frame = pd.read_csv(shared / "data" / path, skipinitialspace=True).drop(
        columns=["rownames", "pid"], errors="ignore"
    )
    names = {name: f"v{i}" if rename else name for i, name in enumerate(frame)} | {outcome: "died"}
    frame, excluded = frame.rename(columns=names).reset_index(drop=True), set()
    dataset = from_frame(frame, outcome="died")
    for _ in range(4):
        kept = dataset.cohort.select_features({f.name for f in dataset.cohort.features} - excluded)
        if not (findings := check_proxies(kept, dataset.outcome)):
            break
        excluded |= named(findings)
    assert findings == []
    assert {names[name] for name in later} <= excluded
    assert names["age"] not in excluded
    inputs = pd.get_dummies(frame.drop(columns=["died", *excluded])).to_numpy(float)
    train, test, seen, unseen = train_test_split(inputs, frame["died"], random_state=0)
    model = XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.15, max_bin=32, n_jobs=1).fit(
        train, seen
    )
    assert roc_auc_score(unseen, model.predict_proba(test)[:, 1]) < bound


@pytest.mark.parametrize(
    "load",
    [
        lambda data: load_neurovasc(data / "neurovasc"),
        lambda data: load_table(data / "tables/support2/support2.csv", file=EXAMPLES / "support2.yaml"),
        lambda data: load_physionet2012(data / "physionet-2012", set="a"),
        lambda data: load_table(data / "tables/indo_rct.csv", outcome="outcome", exclude=["bleed"]),
    ],
    ids=["neurovasc", "support2", "physionet", "indo_rct"],
)
@pytest.mark.slow
def test_honest_cohorts_pass(shared, load):
    dataset = load(shared / "data")
    assert check_proxies(dataset.cohort, dataset.outcome) == []


@pytest.mark.parametrize("path", ["dermatology/dermatology.data", "thyroid/thyroid0387.data"])
def test_diagnostic_cohorts_need_one_setting(shared, path):
    dataset = load_table(shared / "data/tables" / path, file=EXAMPLES / f"{Path(path).parent}.yaml")
    findings = check_proxies(dataset.cohort, dataset.outcome)
    assert 1 <= len(findings) <= 3
    assert Checks(diagnostic=True).gate(findings) == []


def test_an_earlier_value_of_a_numeric_outcome_passes_once_it_is_known_and_a_copy_does_not():
    rng = np.random.default_rng(0)
    before = rng.normal(80, 15, 600).round(1)
    after = (before + rng.normal(0, 3, 600)).round(1)
    frame = pd.DataFrame({"weight": before, "pounds": after * 2.2, "later_weight": after})

    def refused(**settings):
        findings = check_dataset_proxies(from_frame(frame, outcome="later_weight", **settings), "regression")
        return {name for finding in findings for name in finding.features}

    assert refused() == {"weight", "pounds"}
    assert refused(known=["weight", "pounds"]) == {"pounds"}
