import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

QUICK = ("communities", "seeds=2", "export=[]", "out=out")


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
        "algebraic_connectivity",
    }
    assert fixed <= summary("results/communities").keys()
    assert all((private / name).exists() for name in ("graph.nt", "graph.graphml", "neo4j", "explorer.html"))


def test_the_published_notes_run_from_text_to_report(cli, shared):
    blog = shared / "data/notes/spectral-blog"
    finished = cli(*QUICK, f"notes={blog / 'cases.csv'}", f"terms={blog / 'disease_entities.csv'}")
    assert "error messages in place of a note, left out: 1\n" in finished.out
    assert summary()["patients"] == 739
    assert ("P0002", "hemoptysis") in edges()
    assert ("P0002", "calf swelling") not in edges()
    assert "P0002" not in Path("out/report/index.html").read_text(encoding="utf-8")


def test_a_cohort_is_a_source(cli):
    assert cli(*QUICK, "cohort=synthetic", "cohort.patients=60").status == 0
    assert summary()["patients"] == 60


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
