"""Several rows of one person, and the features that are known at prediction time."""

import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.table import from_frame, load_table
from cohortkg.errors import InputError


def names(dataset):
    return {feature.name for feature in dataset.cohort.features}


def visits(seed, people=40, each=4):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "person": np.arange(people),
            "age": random.integers(20, 90, people),
            "height": random.normal(170, 10, people).round(),
        }
    )
    frame = frame.loc[frame.index.repeat(each)].reset_index(drop=True)
    return frame.assign(sbp=random.normal(130, 15, len(frame)), died=random.integers(0, 2, len(frame)))


def renamed(frame, name, spell):
    return frame.assign(person=frame["person"].map(spell)).rename(columns={"person": name})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("study_id", lambda n: n + 1),
        ("hospital_number", lambda n: f"MRN{700000 + 37 * n}"),
        ("ref", lambda n: 4_100_003 + 977 * n),
        ("k", lambda n: n + 1),
        ("who", lambda n: f"{chr(65 + n % 26)}{chr(97 + n // 26)} Smith"),
        ("patient_id", lambda n: f"P{n}"),
    ],
)
def test_a_column_that_repeats_people_leads_to_a_group(seed, name, spell):
    frame = renamed(visits(seed), name, spell)
    for settings in ({}, {"exclude": [name]}, {"known": ["age"]}):
        with pytest.raises(InputError, match=f"Say cohort.group={name} "):
            from_frame(frame, outcome="died", **settings)
    dataset = from_frame(frame, outcome="died", group=name)
    assert names(dataset) == {"age", "height", "sbp"}
    assert np.bincount(dataset.groups).tolist() == [4] * 40


@pytest.mark.parametrize("name", ["patient_id", "family"])
def test_groups_follow_their_rows_in_any_order(seen, name):
    frame = renamed(visits(0), name, lambda n: f"P{n}")
    dataset = from_frame(frame, outcome="died", group=name)
    shuffled = from_frame(frame.sample(frac=1, random_state=0), outcome="died", group=name)
    assert (dataset.cohort.key, dataset.groups.tolist()) == (shuffled.cohort.key, shuffled.groups.tolist())
    person_of = dict(zip(frame["sbp"], frame[name], strict=True))
    people = [person_of[value] for _, value in seen(dataset, "sbp")]
    assert [sorted(set(people)).index(person) for person in people] == dataset.groups.tolist()


def test_a_second_identifier_is_no_feature_and_may_not_straddle_groups():
    frame = visits(0).assign(chart=lambda rows: "H" + (rows["person"] + 500_000).astype(str))
    assert names(from_frame(frame, outcome="died", group="person")) == {"age", "height", "sbp"}
    with pytest.raises(InputError, match="in several groups of 'day'"):
        from_frame(frame.assign(day=np.arange(160) % 4), outcome="died", group="day")


def test_the_user_can_say_that_a_column_identifies_nobody():
    frame = renamed(visits(0), "batch", lambda n: f"LOT{100000 + n}")
    with pytest.raises(InputError, match=r"cohort.not_identifiers=\[batch\]"):
        from_frame(frame, outcome="died")
    assert "batch" in names(from_frame(frame, outcome="died", not_identifiers=["batch"]))


@pytest.mark.parametrize("traits", [["age", "sex"], ["age"], []])
def test_categories_with_many_levels_stay_features(traits):
    random = np.random.default_rng(0)
    site, disease = random.integers(0, 40, 600), random.zipf(1.4, 600) % 90
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 90, 600),
            "sex": random.choice(["f", "m"], 600),
            "hospital_id": site + 101,
            "beds": (site * 37) % 500,
            "region": np.array(list("NESW"))[site % 4],
            "ward": [f"W{n}" for n in random.integers(0, 60, 600)],
            "diagnosis": [f"I{n:02}.{n % 7}" for n in disease],
            "chapter": [f"c{n // 10}" for n in disease],
            "snomed": 22_298_006 + 1009 * disease,
            "platelets": random.integers(100, 400, 600) * 1000,
        }
    )
    frame["band"] = [f"{age // 5 * 5}-{age // 5 * 5 + 4}" for age in frame["age"]]
    frame = frame.drop(columns=list({"age", "sex"} - set(traits)))
    assert names(from_frame(frame)) == set(frame)


def test_public_tables_with_and_without_repeated_people(shared):
    assert {"site", "age"} <= names(load_table(shared / "data/tables/indo_rct.csv"))
    with pytest.raises(InputError, match=r"cohort\.group=id "):
        load_table(shared / "data/survival/pbcseq.csv")
    assert load_table(shared / "data/survival/pbcseq.csv", group="id").groups.max() == 311


def test_events_cannot_be_shared_out_among_the_rows_of_one_person(load):
    with pytest.raises(InputError, match="which of them an event belongs to"):
        load("id,x\na,2\na,3\n", events="id,time,feature\na,1,bleed\n", group="id")


def test_only_known_features_stay_and_they_are_baseline(load):
    table = "id,age,Stay,bill,died\na,61,4,900,no\nb,47,9,700,yes\n"
    events = "id,time,feature,value\na,1,sodium,140\na,2,sodium,131\nb,3,morgue,\n"
    settings = {"events": events, "outcome": "died", "landmark": 24, "all_at_risk": True}
    dataset = load(table, known=["Age", "sodium.mean"], **settings)
    assert {name.split(".")[0] for name in names(dataset)} == {"age", "sodium"}
    assert all(feature.baseline for feature in dataset.cohort.features)
    assert dataset.cleaning == {"feature that is not listed as known at prediction time left out": 3}

    saved = dataset.cohort_file.to_yaml().split("format: 1\n")[1]
    assert load(table, file=saved, **settings).cohort.key == dataset.cohort.key
    assert names(load(table, file=saved, known=["stay"], **settings)) == {"Stay"}
    with pytest.raises(InputError, match=r"'bil', which is not a feature\. Did you mean 'bill'"):
        load(table, known=["bil"], **settings)
    assert names(load('id,Age (years),"Weight, kg",x\na,61,70,3\n', known=["age", "weight"])) == {
        "Age (years)",
        "Weight, kg",
    }
