import numpy as np
import pytest

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError
from cohortkg.stratify.label import ALL_DIAGNOSES, Label, find_giveaways, take_label

CODES = np.arange(240) % 3
LABEL = Label("area", ("a", "b", "c"), CODES)


def test_a_numeric_label_with_gaps(cohort_of):
    label = take_label(Dataset("d", cohort_of({"area": [2, None, 10, 2], "x": list("abab")})), "area")
    assert (label.classes, label.codes.tolist()) == (("2", "10"), [0, -1, 1, 0])


@pytest.mark.parametrize(("name", "message"), [("Area", "neither a feature"), ("area", "held_out")])
def test_an_unknown_or_continuous_label_is_refused(cohort_of, name, message):
    with pytest.raises(InputError, match=message):
        take_label(Dataset("d", cohort_of({"area": np.arange(200.0)})), name)


def test_copies_of_the_label_are_flagged_and_honest_features_are_not(cohort_of):
    rng = np.random.default_rng(0)
    copy = np.array(list("xyz"), dtype=object)[CODES]
    columns = {
        "copy": copy,
        "half blank copy": np.where(rng.random(240) < 0.5, copy, None),
        "ordered for one class": np.where(CODES == 0, rng.choice(["pos", "neg"], 240), None),
        "informative": np.where(rng.random(240) < 0.7, copy, rng.permutation(copy)),
        "unique": [f"n{i}" for i in range(240)],
        "noise": rng.permutation(copy),
    }
    flagged = find_giveaways(cohort_of(columns), [LABEL]).groupby("feature")["class"].agg(set).to_dict()
    assert flagged == {"copy": set("abc"), "half blank copy": set("abc"), "ordered for one class": {"a"}}


def test_diagnosis_tags_that_only_together_give_the_label_away_are_flagged(cohort_of):
    tags = {f"tag{i}": np.arange(240) % 9 == i for i in range(9)}
    cohort = cohort_of(tags, events=tags, groups=dict.fromkeys(tags, "diagnosis"))
    assert set(find_giveaways(cohort, [LABEL])["feature"]) == {ALL_DIAGNOSES}
