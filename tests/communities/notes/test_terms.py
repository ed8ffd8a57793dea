import runpy
from pathlib import Path

import pandas as pd
import pytest

from cohortkg.communities.notes import TermList, extract, read_notes, read_terms
from cohortkg.communities.notes.spelling import tokens
from cohortkg.communities.notes.synthetic import SYNTHETIC_TERMS, synthetic_notes
from cohortkg.errors import InputError


def found(terms, note):
    return [note[mention.start : mention.end] for mention in next(terms.find([note]))]


@pytest.mark.parametrize(
    ("terms", "note", "expected"),
    [
        (["pain", "chest pain"], "Chest-pain, back pain, Spain", ["Chest-pain", "pain"]),
        (["chest pain"], "chest\npain; chest. Pain; chest\n\npain", ["chest\npain"]),
        (["AS", "UTI"], "as in AS, and UTIs", ["AS", "UTIs"]),
        (["AS", "MS", "IS"], "As expected, Ms Lee is well. Is it MS?", ["MS"]),
        (["AS", "MS", "ALL"], "AS BEFORE, MS LEE HAS ALL OF IT. SEVERE AS.", ["AS"]),
        (["copd"], "COPD", ["COPD"]),
        (
            ["Sjögren's syndrome"],
            "Sjo\u0308gren’s syndrome or Sjogren syndrome",
            ["Sjo\u0308gren’s syndrome", "Sjogren syndrome"],
        ),
        (["HER2+ cancer", "a.*"], "HER2- cancer, HER2+ cancer, abc", ["HER2+ cancer"]),
    ],
)
def test_matching(terms, note, expected):
    assert found(TermList(terms), note) == expected


def test_term_files(tmp_path):
    (tmp_path / "terms.txt").write_text(
        "\ufeffdiabetes, type 2\r\n\r\ngout\r\n", encoding="utf-8", newline=""
    )
    assert found(read_terms(tmp_path / "terms.txt"), "gout; diabetes, type II") == [
        "gout",
        "diabetes, type II",
    ]
    (tmp_path / "terms.csv").write_text("Disease;Term\ninfarct;MI\ninfarct;heart attack\n;gout\n")
    notes = read_notes(pd.DataFrame([("a", "MI and gout"), ("b", "Two heart attacks")]))
    edges = extract(notes, read_terms(tmp_path / "terms.csv")).edges
    assert edges["disease"].tolist() == ["infarct", "gout", "infarct"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("gout\nasthma\n", "could be a term"), ("term\n", "empty"), ("term,disease\nMI,a\nMI,b\n", "row 3")],
)
def test_a_bad_term_file_is_explained(tmp_path, text, message):
    (tmp_path / "terms.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_terms(tmp_path / "terms.csv")


def test_blank_repeated_and_failed_notes_are_counted(tmp_path):
    rows = [
        "a,Gout.",
        "a,Gout.",
        "a,Asthma.",
        "b,Gout.",
        "c, ",
        "d,Error: Error code: 400",
        "e,Error in dosing.",
    ]
    (tmp_path / "notes.csv").write_text("\n".join(["patient,note", *rows]))
    notes = read_notes(tmp_path / "notes.csv")
    assert notes.table["patient"].tolist() == ["a", "a", "b", "e"]
    assert notes.patients == tuple("abcde")
    assert list(notes.cleaning.values()) == [1, 1, 1, 1]


def test_notes_without_a_mention_are_refused():
    with pytest.raises(InputError, match="0 mentions"):
        extract(read_notes(pd.DataFrame([("a", "Well.")])), TermList(["gout"]))


def test_the_generator_is_seeded_and_its_truth_is_what_the_notes_say():
    planted = synthetic_notes(60, seed=3)
    assert planted.table.equals(synthetic_notes(60, seed=3).table)
    assert not planted.table.equals(synthetic_notes(60, seed=4).table)
    edges = extract(read_notes(planted.table[["patient", "note"]]), TermList(SYNTHETIC_TERMS)).edges
    ours, truth = ({(a, *tokens(b)) for a, b in table.to_numpy()} for table in (edges, planted.edges))
    assert ours == truth


def test_precision_and_recall_on_the_ncbi_corpus(shared):
    experiment = runpy.run_path(str(Path(__file__).parents[3] / "experiments/term_list/run.py"))
    total = experiment["count"](shared / "data/notes/ncbi-disease").drop(columns="abstract").sum()
    assert total["true"] == 960
    assert total["exact"] / total["found"] == pytest.approx(0.79, abs=0.01)
    assert total["exact"] / total["true"] == pytest.approx(0.64, abs=0.01)
