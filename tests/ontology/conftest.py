import pandas as pd
import pytest

from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.summaries import summarise


def coded(name, group, label, code, kind="event"):
    return Feature(name, kind, group, label, code=Code.parse(code), baseline=True)


@pytest.fixture(scope="session")
def ward():
    """Three patients with coded drugs, diagnoses, a procedure, a repeated test and a level."""
    features = [
        coded("nimodipine", "drug", "Nimodipine", "ATC:C08CA06"),
        coded("amlodipine", "drug", "Amlodipine", "ATC:C08CA01"),
        coded("morphine", "drug", "Morphine", "ATC:N02AA01"),
        coded("drain", "procedure", "Ventricular drain", "ICD10PCS:009630Z"),
        coded("bleed", "diagnosis", "Subarachnoid haemorrhage", "ICD10CM:I60"),
        coded("basilar", "diagnosis", "Haemorrhage from the basilar artery", "ICD10CM:I604"),
        Feature("sodium", "quantity", "lab", "Sodium", "mmol/L", Code("LOINC", "2951-2")),
        Feature(
            "history",
            "category",
            label="History",
            level_codes={"asthma": Code("ICD10CM", "J45.9")},
            baseline=True,
        ),
    ]
    rows = [
        ("a", "nimodipine", 1, None, None),
        ("a", "nimodipine", 5, None, None),
        ("a", "amlodipine", 2, None, None),
        ("a", "drain", 3, None, None),
        ("a", "sodium", 1, 140, None),
        ("a", "sodium", 2, 131, None),
        ("a", "history", None, None, "asthma"),
        ("b", "morphine", 4, None, None),
        ("b", "bleed", None, None, None),
        ("b", "history", None, None, "none"),
        ("c", "basilar", None, None, None),
    ]
    table = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value", "category"])
    return summarise(Cohort.create("abc", features, table, landmark=24))


@pytest.fixture(scope="session")
def cohort_of():
    """One patient who has each of some events."""

    def make(*features):
        rows = pd.DataFrame({"patient": "a", "feature": [feature.name for feature in features]})
        return Cohort.create("a", features, rows)

    return make


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """An untrained BERT in a folder that, like SapBERT's, declares no pooling."""
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("sentence_transformers")
    import torch

    folder = tmp_path_factory.mktemp("models") / "tiny-bert"
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=len(tokens), initializer_range=0.5, **sizes)
        transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture
def athena(tmp_path):
    """Invented concepts in Athena's format: tabs, no quoting, dates without dashes."""
    tables = {
        "CONCEPT": (
            "concept_id concept_name vocabulary_id standard_concept concept_code valid_start_date",
            (1, '"Lone quote', "ATC", "C", "C08", 19700101),
            (2, "NA", "ATC", "C", "C08CA06", 19700101),
            (3, "Natrium, µmol \\", "LOINC", "S", "2951-2", 19700101),
            (4, "Chemistry", "LOINC", "C", "LP7786-9", 19700101),
            (5, "Basilar bleed", "ICD10CM", "", "I60.4", 19700101),
            (6, "Subarachnoid haemorrhage", "SNOMED", "S", "21454007", 19700101),
            (7, 'A "bleed"', "SNOMED", "S", "0117", 19700101),
            (8, "Wrong mapping", "SNOMED", "S", "117", 19700101),
            (9, "Namesake", "Other", "S", "C08CA06", 19700101),
        ),
        "CONCEPT_ANCESTOR": (
            "ancestor_concept_id descendant_concept_id min_levels_of_separation max_levels_of_separation",
            *((number, number, 0, 0) for number in (1, 2, 3, 4, 6, 7)),
            (1, 2, 3, 3),
            (4, 3, 1, 1),
            (4, 3, 1, 1),
            (7, 6, 1, 2),
            (999, 6, 2, 2),
            (8, 9, 1, 1),
        ),
        "CONCEPT_RELATIONSHIP": (
            "concept_id_1 concept_id_2 relationship_id valid_start_date invalid_reason",
            (5, 6, "Maps to", 19700101, ""),
            (5, 8, "Maps to", 19700101, "D"),
            (5, 8, "Mapped from", 19700101, ""),
            (2, 8, "Maps to", 19700101, ""),
        ),
    }
    folder = tmp_path / "vocabulary [v5]"
    folder.mkdir()
    for name, (header, *rows) in tables.items():
        lines = ("\t".join(map(str, row)) + "\n" for row in (header.split(), *rows))
        (folder / f"{name}.csv").write_text("".join(lines), encoding="utf-8")
    return folder
