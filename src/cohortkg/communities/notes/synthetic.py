"""Invented notes with planted syndromes, to try the pipeline offline and test it against a known truth."""

import random
from dataclasses import dataclass

import pandas as pd

from cohortkg.errors import InputError

__all__ = ["SYNTHETIC_TERMS", "SyntheticNotes", "synthetic_notes"]

# Each syndrome has findings that all its patients may show, then two subtypes for a split to find.
_SYNDROMES = {
    "cardiac": (
        "palpitations, hypertension, exertional dyspnea",
        "angina, myocardial infarction, hyperlipidemia, claudication",
        "heart failure, orthopnea, ankle edema, atrial fibrillation",
    ),
    "respiratory": (
        "cough, wheeze, chest tightness",
        "asthma, allergic rhinitis, eczema, nasal polyps",
        "COPD, pneumonia, hemoptysis, bronchiectasis",
    ),
    "digestive": (
        "abdominal pain, bloating, weight loss",
        "Crohn's disease, diarrhea, anal fissure, mouth ulcers",
        "cirrhosis, jaundice, ascites, hepatitis C",
    ),
    "neurological": (
        "dizziness, blurred vision, numbness",
        "migraine, photophobia, tinnitus, vertigo",
        "stroke, dysphasia, hemiparesis, dysphagia",
    ),
    "endocrine": (
        "polyuria, weight gain, muscle cramps",
        "type 2 diabetes, hyperglycemia, retinopathy, foot ulcer",
        "hypothyroidism, goiter, cold intolerance, hair loss",
    ),
    "rheumatic": (
        "joint pain, morning stiffness, joint swelling",
        "rheumatoid arthritis, synovitis, dry eyes, carpal tunnel syndrome",
        "gout, tophi, kidney stones, hyperuricemia",
    ),
}
_GROUPS = {name: [group.split(", ") for group in groups] for name, groups in _SYNDROMES.items()}
_SPECIFIC = [term for groups in _GROUPS.values() for group in groups for term in group]
_COMMON = ["fatigue", "fever", "insomnia", "nausea"]
_SPELLINGS = {
    "ankle edema": "ankle oedema",
    "Crohn's disease": "Crohn disease",
    "diarrhea": "diarrhoea",
    "hemoptysis": "haemoptysis",
    "migraine": "migraines",
    "type 2 diabetes": "type II diabetes",
}
_PRESENT = (
    "{He} reports {}.",
    "The history is notable for {}.",
    "{He} also has {}.",
    "{He} was treated for {}.",
)
_ABSENT = (
    "{He} denies {} or {}.",
    "There is no evidence of {} or {}.",
    "{His} mother had {} and {}.",
    "{He} should return if {} or {} develops.",
    "{He} is worried about possible {} or {}.",
)

SYNTHETIC_TERMS = tuple(_SPECIFIC + _COMMON)
MAX_PATIENTS = 1_000_000


@dataclass(frozen=True, eq=False)
class SyntheticNotes:
    """Notes, and the truth behind them.

    Attributes:
        table: Columns `patient, note, syndrome, subtype`.
        edges: Columns `patient, disease`: what each patient really has.
    """

    table: pd.DataFrame
    edges: pd.DataFrame


def synthetic_notes(patients: int = 400, *, seed: int = 0) -> SyntheticNotes:
    """Each note affirms findings of one syndrome and some noise, and denies or imagines those of others."""
    if not 1 <= patients <= MAX_PATIENTS:
        raise InputError(f"generate.patients={patients} should be from 1 to {MAX_PATIENTS:,}.")
    draw = random.Random(seed)
    rows, edges = [], []
    for number in range(1, patients + 1):
        patient, syndrome, subtype = f"P{number:04}", draw.choice(list(_GROUPS)), draw.choice([1, 2])
        shared, own = _GROUPS[syndrome][0], _GROUPS[syndrome][subtype]
        present = draw.sample(own, draw.randint(2, 4)) + draw.sample(shared, draw.randint(1, 2))
        if draw.random() < 0.5:
            present.append(draw.choice(_COMMON))
        others = draw.sample([term for term in _SPECIFIC if term not in present], 7)
        if draw.random() < 0.3:
            present.append(others.pop())
        draw.shuffle(present)
        rows.append((patient, _note(draw, present, others), syndrome, subtype))
        edges += [(patient, term) for term in present]
    return SyntheticNotes(
        pd.DataFrame(rows, columns=["patient", "note", "syndrome", "subtype"]),
        pd.DataFrame(edges, columns=["patient", "disease"]),
    )


def _note(draw: random.Random, present: list[str], absent: list[str]) -> str:
    person, he, his = draw.choice([("man", "He", "His"), ("woman", "She", "Her")])
    first, *rest = (_SPELLINGS.get(term, term) if draw.random() < 0.25 else term for term in present)
    sentences = [
        draw.choice(_PRESENT).format(" and ".join(rest[i : i + 2]), He=he) for i in range(0, len(rest), 2)
    ]
    for i, sentence in enumerate(draw.sample(_ABSENT, 3)):
        sentences.append(sentence.format(*absent[2 * i : 2 * i + 2], He=he, His=his))
    draw.shuffle(sentences)
    complaint = draw.choice(["presents with", "has had no relief of"])
    return " ".join([f"This {draw.randint(25, 85)}-year-old {person} {complaint} {first}.", *sentences])
