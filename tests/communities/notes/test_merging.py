import random

import pandas as pd
import pytest

from cohortkg.communities.notes import merge_variants, read_merges
from cohortkg.errors import InputError
from cohortkg.storage import write_csv


def merged(variants, **options):
    mentions = pd.DataFrame({"patient": range(len(variants)), "variant": variants, "score": 1.0})
    return merge_variants(mentions, **options).set_index("variant")


@pytest.mark.parametrize(
    "pair",
    [
        "hypothyroidism/hyperthyroidism",
        "hypotension/hypertension",
        "hypokalemia/hypocalcemia",
        "type 1 diabetes mellitus/type 2 diabetes mellitus",
        "type I diabetes/type II diabetes",
        "chronic hepatitis B/chronic hepatitis C",
        "vitamin B12 deficiency/vitamin B1 deficiency",
        "factor VII deficiency/factor VIII deficiency",
        "HER2+ breast cancer/HER2- breast cancer",
        "dysphagia/dysphasia",
        "nephritic syndrome/nephrotic syndrome",
        "ureteritis/urethritis",
        "microcytic anemia/macrocytic anemia",
        "diverticulitis/diverticulosis",
        "febrile seizure/afebrile seizure",
        "STEMI/NSTEMI",
        "HFpEF/HFrEF",
        "lower-extremity dvt/lower-extremity edema",
        "left heart failure/right heart failure",
        "gait ataxia/gait apraxia",
        "viral bronchitis/viral bronchiolitis",
        "small cell lung cancer/non-small cell lung cancer",
        "AIDS/aid",
    ],
)
def test_different_conditions_stay_apart(pair):
    first, second = pair.split("/")
    assert merged([first] * 20 + [second], threshold=0)["disease"].nunique() == 2


@pytest.mark.parametrize(
    "pair",
    [
        "seizure/seizures",
        "headache/headaches",
        "COPD/copd",
        "Crohn's disease/crohn disease",
        "Graves' disease/graves disease",
        "anemia/anaemia",
        "brain tumor/brain tumours",
        "type 2 diabetes/type II diabetes",
        "lower extremity edema/lower - extremity oedema",
        "postinfectious cough/post-infectious cough",
        "pneumonia/pnuemonia",
        "atrial fibrillation/atrial fibrilation",
        "arrhythmia/arrythmia",
    ],
)
def test_spellings_merge_under_the_commonest(pair):
    first, second = pair.split("/")
    assert set(merged([first, first, second])["disease"]) == {first}


def test_typos_that_are_ambiguous_established_or_unwanted_stay_apart():
    assert merged(["ureteral stone", "urethral stone"] + ["uretral stone"] * 3)["disease"].nunique() == 3
    assert merged(["tracheitis"] * 12 + ["trachelitis"] * 6)["disease"].nunique() == 2
    assert merged(["pneumonia", "pnemonia"], threshold=100)["disease"].nunique() == 2


def test_the_table_counts_and_suggests():
    rows = [("a", "seizure", 1.0), ("a", "seizure", 0.5), ("a", "seizures", 1), ("b", "seizure", 0.6)]
    rows += [("c", "deep vein thrombosis", 1), ("c", "deep venous thrombosis", 1)]
    table = merge_variants(pd.DataFrame(rows, columns=["patient", "variant", "score"])).set_index("variant")
    assert table.loc["seizure", "score":"disease_patients"].tolist() == [0.7, 3, 2, 4, 2]
    assert table.loc["seizures", "similarity"] == 93.3
    assert table.loc["deep vein thrombosis", "similar_to"] == "deep venous thrombosis"
    assert pd.isna(table.loc["seizure", "similar_to"])


def test_order_does_not_matter():
    variants = ["pneumonia", "pnemonia", "pnuemonia", "gout", "seizure", "seizures"]
    first = merged(variants)
    for seed in range(3):
        pd.testing.assert_frame_equal(merged(random.Random(seed).sample(variants, len(variants))), first)


def test_corrections_split_join_and_drop():
    corrections = {"trachelitis": "trachelitis", "tracheitis": "tracheitis", "MI": "infarct", "ache": ""}
    table = merged(["tracheitis", "tracheitis", "trachelitis", "MI", "MIs", "aches"], merges=corrections)
    assert table["disease"].to_dict() == {**corrections, "MIs": "infarct", "aches": ""}


def test_the_table_reads_back(tmp_path):
    table = merged(["- sided pain", "=gout", "seizure", "seizures"])
    write_csv(tmp_path / "merges.csv", table.reset_index())
    assert read_merges(tmp_path / "merges.csv") == table["disease"].to_dict()
    (tmp_path / "merges.csv").write_text("Variant;Disease\nGout;a\ngout;b\n")
    with pytest.raises(InputError, match="row 3"):
        read_merges(tmp_path / "merges.csv")
