import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cohortkg import find_communities, from_frame
from cohortkg.communities.notes import TableFile, TermList
from cohortkg.communities.notes.synthetic import SYNTHETIC_TERMS, synthetic_notes
from cohortkg.errors import InputError

QUICK = ("communities", "seeds=2", "shuffles=2", "export=[]", "out=out")


def summary(out="out"):
    return json.loads(Path(out, "report/summary.json").read_text())


def edges():
    return set(map(tuple, pd.read_csv("out/private/edges.csv").to_numpy()))


def test_the_bare_command_recovers_the_planted_syndromes(cli):
    assert cli("communities").status == 0
    private = Path("results/communities/private")
    both = pd.read_csv(private / "memberships.csv").merge(pd.read_csv(private / "notes.csv"), on="patient")
    assert len(both) == 400
    assert "patients are synthetic" in Path("results/communities/report/index.html").read_text("utf-8")
    assert adjusted_rand_score(both["syndrome"], both["community"]) >= 0.9
    fixed = {
        "patients",
        "diseases",
        "edges",
        "components",
        "diameter",
        "modularity",
        "modularity_shuffled",
        "algebraic_connectivity",
    }
    assert fixed <= summary("results/communities").keys()
    assert all((private / name).exists() for name in ("graph.nt", "graph.graphml", "neo4j", "explorer.html"))


@pytest.mark.slow
def test_the_published_notes_run_from_text_to_report_with_the_hpo(cli, shared):
    blog = shared / "data/notes/spectral-blog"
    finished = cli(
        "communities", "out=out", f"notes={blog / 'cases.csv'}", f"terms={shared / 'standards/hpo/hp.obo.gz'}"
    )
    assert "error messages in place of a note, left out: 1\n" in finished.out
    assert summary()["patients"] == 739
    assert ("P0002", "Hemoptysis") in edges()
    assert ("P0002", "Pulmonary embolism") not in edges()
    assert not {"Severe", "Chronic", "Left"} & {disease for _, disease in edges()}
    assert summary()["structure"] == "clear"
    assert "P0002" not in Path("out/report/index.html").read_text(encoding="utf-8")


def test_a_cohort_is_a_source(cli):
    assert cli(*QUICK, "cohort=synthetic", "cohort.patients=60").status == 0
    assert summary()["patients"] == 60
    assert "patients are synthetic" in Path("out/report/index.html").read_text("utf-8")


def test_corrected_merges_are_used_and_never_overwritten(cli):
    Path("notes.csv").write_text("patient,note\na,Has DVT and gout.\nb,Has deep vein thrombosis and pain.\n")
    Path("terms.txt").write_text("DVT\ndeep vein thrombosis\ngout\npain\n")
    command = (*QUICK, "notes=notes.csv", "terms=terms.txt")
    assert cli(*command).status == 0
    table = Path("out/private/merges.csv")
    edited = table.read_text().replace("DVT,DVT", "DVT,Deep vein thrombosis").replace("pain,pain", "pain,")
    table.write_text(edited)

    assert cli(*command, f"merges={table}").status == 0
    assert {(a, b.lower()) for a, b in edges()} == {
        ("a", "deep vein thrombosis"),
        ("a", "gout"),
        ("b", "deep vein thrombosis"),
    }
    assert summary()["diseases"] == 2
    refused = cli(*command)
    assert (refused.status, "has been edited" in refused.err) == (2, True)
    assert table.read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["edges=e.csv", "notes=n.csv"], "do not go together"),
        (["edges=e.csv", "terms=t.txt"], "do not go together"),
        (["edges=absent.csv"], "absent.csv"),
        (["method=kmeans"], "'leiden'"),
        (["export=[svg]"], "'rdf'"),
        (["edges=e.csv", "threshold=90"], "do not go together"),
        (["edges=e.csv", "generate.patients=9"], "do not go together"),
        (["notes=n.csv", "terms=t.txt", "ner.min_score=0.5"], "do not go together"),
        (["notes=n.csv", "ignore_case=true"], "for the diseases of edges="),
        (["terms_layout.sheet=a"], "a table that is not given"),
        (["patients.id=id"], "patients.path"),
        (["sections.ignore=[plan]"], "sections.column"),
        (["term_roots=[A]"], "terms="),
        (["generate.model=m"], "generate.endpoint"),
        (["notes=wide.csv"], "columns=[PATIENT,NOTE]"),
        (
            ["edges=wide.csv", "columns=[patient,text]", "names=wide.csv", "names_layout.columns=[id,text]"],
            "names none",
        ),
    ],
)
def test_mistakes_get_a_message(cli, arguments, message):
    Path("wide.csv").write_text("id,patient,text\n1,a,gout\n")
    finished = cli("communities", *arguments)
    assert finished.status == 2
    assert message in finished.err


def test_the_headline_says_how_many_patients_have_no_edge(cli):
    notes = synthetic_notes(100).table[["patient", "note"]]
    notes.loc[38:, "note"] = "Well."
    notes.to_csv("notes.csv", index=False)
    Path("terms.txt").write_text("\n".join(SYNTHETIC_TERMS))
    finished = cli(*QUICK, "notes=notes.csv", "terms=terms.txt")
    page = Path("out/report/index.html").read_text("utf-8")
    assert '<div class="answer"><p>38 of 100 patients (38%) are in the network.' in page
    assert "No disease was found for 62 patients" in finished.out
    assert summary()["patients_without_edge"] == 62


def test_the_terminal_gives_the_small_counts_that_the_report_hides(cli):
    few = pd.DataFrame({"patient": list("vwxyz"), "disease": ["kuru", "kuru", None, None, None]})
    pd.concat([synthetic_notes(60).edges, few]).to_csv("edges.csv", index=False)
    printed, page = cli(*QUICK, "edges=edges.csv").out, Path("out/report/index.html").read_text("utf-8")
    assert "62 of 65 patients" in printed and re.search(r"kuru +2\b", printed)
    assert "62 patients are in the network; &lt;11 more" in page and "kuru" not in page


def test_a_person_with_several_rows_counts_once():
    visits = pd.DataFrame(
        {"person": np.arange(120) // 4, "rash": ["yes", "no"] * 60, "site": list("abc") * 40}
    )
    found = find_communities(cohort=from_frame(visits, group="person"), seeds=1, shuffles=0)
    assert len(found.analysis.network.patients) == 30


def test_sections_and_cues(cli):
    rows = ["a,FAM/SOCHX,Gout.", "a,HPI,Asthma. Query lupus.", "b,Allergy,Rash.", "b,Family medicine,Gout."]
    Path("notes.csv").write_text("\n".join(["patient,part,note", *rows]))
    Path("terms.txt").write_text("asthma\ngout\nlupus\nrash\n")
    Path("cues.csv").write_text("Cue;Status\nquery;Hypothetical\n")
    command = (*QUICK, "notes=notes.csv", "terms=terms.txt", "sections.column=part", "cues=cues.csv")
    assert cli(*command, "sections.ignore=[allergy]").status == 0
    assert edges() == {("a", "asthma"), ("b", "gout")}
    assert cli(*command, "sections.family=[Allergy]").status == 0
    assert edges() == {("a", "asthma"), ("a", "gout"), ("b", "gout")}
    assert "'Allergy', 'FAM/SOCHX'" in cli(*command, "sections.ignore=[allergies]").err
    Path("cues.csv").write_text("cue,status\nquery,maybe\n")
    assert "row 2: 'maybe' should be one of" in cli(*command).err


def test_single_mentions_are_corrected_and_the_corrections_never_lost(cli):
    Path("notes.csv").write_text("patient,note\na,Has gout. No asthma.\nb,Has gout. No asthma.\n")
    Path("terms.txt").write_text("asthma\ngout\n")
    command, path = (*QUICK, "notes=notes.csv", "terms=terms.txt"), Path("out/private/mentions.csv")
    assert cli(*command).status == 0
    assert "corrects nothing" in cli(*command, f"mentions={path}").err
    table = pd.read_csv(path).assign(correction=["ignored", "Affirmed", "", ""])
    table[::-1].to_csv(path, index=False)
    edited = path.read_text()
    assert "has been edited" in cli(*command).err

    # The corrections still find their mentions after another note has been added in front.
    Path("notes.csv").write_text(Path("notes.csv").read_text() + "a,A quiet day.\n")
    assert cli(*command, f"mentions={path}").status == 0
    assert edges() == {("a", "asthma"), ("b", "gout")}
    assert path.read_text() == edited
    Path("notes.csv").write_text("patient,note\na,Had gout. No asthma.\n")
    assert "not among this run's mentions" in cli(*command, f"mentions={path}").err


def test_the_function_writes_nothing_until_saved_and_then_what_the_command_writes(cli):
    table = synthetic_notes(80).table[["patient", "note"]]
    results = find_communities(notes=table, terms=TermList(SYNTHETIC_TERMS), seeds=2, shuffles=2)
    assert not list(Path().iterdir())
    assert len(repr(results)) < 200
    assert set(results.memberships["patient"]) == set(table["patient"])
    results.save("saved", export=[])

    table.to_csv("notes.csv", index=False)
    Path("terms.txt").write_text("\n".join(SYNTHETIC_TERMS))
    assert cli(*QUICK, "notes=notes.csv", "terms=terms.txt").status == 0
    ours, theirs = (
        {path.relative_to(out): path.read_bytes() for path in Path(out).glob("*/[!.]*")}
        for out in ("saved", "out")
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "settings",
    [{"edges": "e.csv", "terms": "t.txt"}, {"edges": "absent.csv"}, {"method": "kmeans"}, {"names": "n.csv"}],
)
def test_the_function_refuses_what_the_command_refuses(cli, settings):
    with pytest.raises(InputError) as refusal:
        find_communities(**settings)
    assert (
        str(refusal.value) in cli("communities", *(f"{key}={value}" for key, value in settings.items())).err
    )


def test_a_refusal_changes_nothing_whichever_file_is_edited_or_an_input(cli):
    def files():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    find_communities(generate={"patients": 30}, seeds=1, shuffles=0, out="out")
    other, before = find_communities(generate={"patients": 31}, seeds=1, shuffles=0), files()
    for path in Path("out").glob("*/**/[!.]*.*"):
        path.write_bytes(before[path] + b"\n")
        with pytest.raises(InputError, match=f"{path.name} has been edited"):
            other.save("out")
        path.write_bytes(before[path])
        assert files() == before
    notes = TableFile("out/private/notes.csv", columns=("patient", "note"))
    results = find_communities(notes=notes, terms="out/private/merges.csv", seeds=1, shuffles=0)
    with pytest.raises(InputError, match="also an input"):
        results.save("out")
    assert files() == before
