import pandas as pd
import pytest

from cohortkg import Folds, from_frame, load_table
from cohortkg.errors import InputError
from cohortkg.tasks import Splits, task_of

VISITS = pd.DataFrame(
    {
        "id": list("aaabbc"),
        "day": [0, 100, 400, 0, 200, 0],
        "sex": list("fffmmf"),
        "bili": [1.5, 2.5, 9.5, 0.5, None, 3.5],
        "days_followed": [500] * 3 + [900] * 2 + [50],
        "died": [1, 1, 1, 0, 0, 1],
    }
)
AT_A_YEAR = {"outcome": "died", "follow_up": "days_followed", "landmark": "1y", "baseline": ["sex"]}


def test_a_row_per_visit_gives_the_cohort_of_the_two_files_that_it_joins():
    patients = VISITS.drop(columns=["day", "bili"]).drop_duplicates()
    events = VISITS.melt(["id", "day"], "bili", "feature").dropna()
    expected = from_frame(patients, events=events, **AT_A_YEAR)
    visits = from_frame(VISITS.iloc[::-1], visit_time="day", **AT_A_YEAR)
    wide = from_frame(patients, events=VISITS[["id", "day", "bili"]], events_wide=True, **AT_A_YEAR)
    again = load_table(VISITS, file=visits.cohort_file, landmark="1y")
    assert visits.cohort.key == wide.cohort.key == again.cohort.key == expected.cohort.key
    assert visits.cohort.patients == ("a", "b")
    assert 9.5 not in visits.cohort.observations["value"].to_numpy()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"died": [0, 0, 1, 0, 0, 1]}, "row 3: the outcome 'died' differs"),
        ({"transplanted": list("yyynnn")}, "without a time.*'transplanted'"),
        ({"bili": [1.5, 2.5, 9.5, "clotted", 2, 3]}, "row 4, 'bili': 'clotted'"),
    ],
)
def test_faults_in_visits_are_named_by_the_users_rows_and_columns(columns, message):
    with pytest.raises(InputError, match=message):
        from_frame(VISITS.assign(**columns), visit_time="day", **AT_A_YEAR)


def ward(ids, **columns):
    rows = range(len(ids))
    return pd.DataFrame(
        {"id": ids, "age": [40.5 + n for n in rows], "died": [n % 2 for n in rows], **columns}
    )


def test_a_second_table_is_read_as_the_first_and_only_tested():
    dataset = from_frame(
        ward(range(30)), outcome="died", test_path=ward(range(8), extra=range(8)).iloc[::-1], test_prefix="1-"
    )
    task, patients = task_of(dataset.outcome), pd.Index(dataset.cohort.patients)
    (split,) = Splits.create(Folds(), dataset, task)
    assert patients[split.test].tolist() == [f"1-{n}" for n in range(8)]
    assert dataset.outcome.labels.tolist() == [int(name[-1]) % 2 for name in patients]
    assert [feature.name for feature in dataset.cohort.features] == ["age"]
    with pytest.raises(InputError, match="test set of its own"):
        Splits.create(Folds(n=3), dataset, task)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (ward(range(25, 35), crea="1.5 mg/dL"), "Both tables have the patients 25"),
        (ward(range(40, 50)), "no column 'crea'"),
        (ward(range(40, 50), crea="90 umol/L"), "umol/L"),
    ],
)
def test_a_second_table_that_does_not_fit_is_refused(second, message):
    with pytest.raises(InputError, match=message):
        from_frame(ward(range(30), crea="1.5 mg/dL"), outcome="died", test_path=second)


def test_the_second_table_needs_only_the_known_columns():
    first = ward(range(30), year=[1990.5, 1991.5] * 15)
    assert from_frame(first, outcome="died", known=["age"], test_path=ward(range(40, 44))).is_test.sum() == 4


def test_a_code_for_missing_may_occur_in_the_second_table_alone():
    second = ward(range(40, 44)).assign(age=[50, 61, -99, 72])
    dataset = from_frame(ward(range(30)), outcome="died", test_path=second, missing=[-99])
    assert dataset.cleaning == {"age: marker read as missing": 1}


def test_stored_numbers_of_visits_ignore_the_decimal_mark_of_texts():
    dataset = from_frame(VISITS, visit_time="day", outcome="died", decimal=",", repeated="single")
    assert 9.5 in dataset.cohort.observations["value"].to_numpy()


def test_levels_may_be_the_codes_of_a_terminology(tmp_path):
    diagnosis = "{name: diagnosis, system: ICD9CM}"
    (tmp_path / "c.yaml").write_text(f"format: 1\ncolumns: {{first: {diagnosis}, second: {diagnosis}}}")
    frame = ward(range(2), first=["250.83", "428"], second=["V45", "428"])
    feature = from_frame(frame, outcome="died", file=tmp_path / "c.yaml").cohort.features[1]
    assert sorted(map(str, feature.level_codes.values())) == ["ICD9CM:250.83", "ICD9CM:428", "ICD9CM:V45"]
