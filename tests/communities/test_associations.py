from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cohortkg import find_communities, from_frame
from cohortkg.communities.notes.synthetic import synthetic_notes
from cohortkg.errors import InputError
from cohortkg.report.communities.tables import community_table, patient_profile
from cohortkg.report.communities.text import findings, shareable_associations

PLANTED = synthetic_notes(240)
QUICK = {"seeds": 2, "shuffles": 0}


def patients():
    """Cardiac patients are older and die more often. Sex and weight are noise."""
    rng, is_cardiac = np.random.default_rng(0), (PLANTED.table["syndrome"] == "cardiac").to_numpy()
    columns = {
        "patient_id": PLANTED.table["patient"],
        "age": rng.normal(55 + 20 * is_cardiac, 8).round(),
        "weight": rng.normal(75, 9, 240).round(1),
        "sex": rng.choice(["F", "M"], 240),
        "died": np.where(rng.random(240) < 0.2 + 0.5 * is_cardiac, "yes", "no"),
    }
    return pd.DataFrame(columns)


def test_the_tests_match_scipy_on_the_patients_in_both_tables():
    stranger = pd.DataFrame([{"patient_id": "A1", "age": 30, "weight": 70, "sex": "F", "died": "no"}])
    table = pd.concat([patients()[20:], stranger]).sample(frac=1, random_state=0)
    results = find_communities(edges=PLANTED.edges, patients=table, **QUICK)
    joined = results.memberships.merge(table, left_on="patient", right_on="patient_id")
    tests = results.associations.tests.set_index("feature")
    ages = [group for _, group in joined.groupby("community")["age"]]
    assert tests.loc["age", "statistic"] == pytest.approx(stats.kruskal(*ages).statistic)
    deaths = pd.crosstab(joined["community"], joined["died"])
    assert tests.loc["died", "statistic"] == pytest.approx(stats.chi2_contingency(deaths).statistic)
    assert set(tests.index[tests["q"] < 0.05]) == {"age", "died"}


def test_the_command_reports_them_and_a_later_run_without_the_table_does_not(cli):
    PLANTED.edges.to_csv("edges.csv", index=False)
    patients().rename(columns={"patient_id": "who"}).to_csv("patients.csv", index=False)
    command = ("communities", "edges=edges.csv", "seeds=2", "export=[]", "out=out")
    assert (
        "The communities differ in: age, died."
        in cli(*command, "patients.path=patients.csv", "patients.id=who").out
    )
    assert "P0001" not in "".join(path.read_text("utf-8") for path in Path("out/report").iterdir())
    assert len(pd.read_csv("out/report/associations.csv")) == 4
    assert "(patients.id)" in cli(*command, "patients.path=patients.csv", "patients.id=nobody").err
    assert cli(*command).status == 0
    assert not list(Path("out").glob("*/associations.csv"))


def test_a_difference_that_rests_on_a_few_is_hidden_in_the_report_and_told_in_the_terminal():
    is_cardiac = PLANTED.table["syndrome"] == "cardiac"
    table = patients().assign(died=np.where(is_cardiac & (is_cardiac.cumsum() <= 8), "yes", "no"))
    results = find_communities(edges=PLANTED.edges, patients=table, **QUICK)
    found = results.analysis, results.associations
    assert findings(*found)[-1].endswith("in: age.") and findings(*found, exact=True)[-1].endswith(
        "age, died."
    )
    assert shareable_associations(results.associations).set_index("feature")["differs"]["died"] == "hidden"
    assert patient_profile(*found).filter(like="died").columns.empty


def test_a_follow_up_time_is_not_compared_as_a_measurement():
    table = patients().assign(follow_up_days=np.arange(240) * 7 + 1)
    found = find_communities(edges=PLANTED.edges, patients=table, **QUICK).associations
    assert set(found.tests["feature"]) == {"age", "weight", "sex", "died"}


def test_a_table_of_other_patients_is_refused():
    table = patients().assign(patient_id=lambda rows: "X" + rows["patient_id"])
    with pytest.raises(InputError, match="none of the network's patients"):
        find_communities(edges=PLANTED.edges, patients=table)


def test_columns_that_made_the_edges_are_not_tested():
    results = find_communities(cohort=from_frame(patients()), patients=patients(), **QUICK)
    assert results.associations.tests["feature"].tolist() == ["age", "weight"]


def test_the_profile_gives_away_no_size_that_the_list_of_communities_hides():
    few = pd.DataFrame({"patient": ["x", "y", "z"], "disease": "rare"})
    results = find_communities(edges=pd.concat([PLANTED.edges, few]), patients=patients()[4:], **QUICK)
    listed = community_table(results.analysis)["patients"].tolist()
    profile = patient_profile(results.analysis, results.associations)
    shown = [size for size in listed if size != "hidden"]
    assert len(shown) == 5
    assert profile["Patients"].tolist() == ["243", *shown, str(243 - sum(map(int, shown)))]
    counts = profile.filter(regex=r"^(sex|died)|not recorded").stack().str.extract(r"^(\d+) \(")[0].dropna()
    assert len(counts) and not counts.astype(int).between(1, 10).any()
