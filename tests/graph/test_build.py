"""`cohortkg build`, from a user's table to a file."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyoxigraph
import pytest
import rdflib

import cohortkg
from cohortkg.cli.config import create
from cohortkg.cohort import Code, Cohort, Dataset, Feature
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import CheckFailed, InputError
from cohortkg.graph import build_batches, build_graph, write_batches, write_graph
from cohortkg.graph.order import MAX_ORDERED_EVENTS, ordered_pairs
from cohortkg.graph.reading import as_graph
from cohortkg.storage import write_text
from cohortkg.template import load_template

MEDS = "https://teamheka.github.io/meds-ontology#"


@pytest.fixture
def build(cli):
    """Build a table under `meds`. Gives what it says of each patient, by code, after a strict parse."""

    def run(path, *settings):
        built = cli(
            "build",
            "cohort=table",
            f"cohort.path={path}",
            "cohort.id=id",
            "schema=meds",
            "output=g.nt",
            *settings,
        )
        assert built.status == 0, built.err
        said = {}
        for subject, predicate, target, _ in pyoxigraph.parse(path="g.nt"):
            said.setdefault(subject.value, {})[predicate.value.removeprefix(MEDS)] = target.value
        events = [event for event in said.values() if "hasSubject" in event]
        assert len({event["hasCode"] for event in events}) == len(
            {said[e["hasCode"]]["codeString"] for e in events}
        )
        return {
            (said[event["hasSubject"]]["subjectId"], said[event["hasCode"]]["codeString"]): event.get(
                "numericValue"
            )
            for event in events
        }

    return run


def test_integers_stay_integers_and_csv_and_parquet_agree(build):
    Path("t.csv").write_text("id,code\n9007199254740993,1\n9007199254740992,\n3,2\n")
    pq.write_table(
        pa.table({"id": [9007199254740993, 9007199254740992, 3], "code": [1, None, 2]}), "t.parquet"
    )
    assert build("t.csv", "cohort.categories=[code]").keys() == {
        ("9007199254740993", "code//1"),
        ("3", "code//2"),
    }
    from_csv = Path("g.nt").read_bytes()
    build("t.parquet", "cohort.categories=[code]")
    assert Path("g.nt").read_bytes() == from_csv
    assert b"1.0" not in from_csv and b"subject-9007199254740992>" in from_csv


def test_missing_writes_nothing_but_zero_and_the_words_none_and_na_do(build, cli):
    columns = {"id": ["a", "b", "c"], "word": [None, "None", "NA"], "empty": pa.nulls(3, pa.float64())}
    pq.write_table(pa.table(columns | {"number": [float("nan"), 0.0, 2.5]}), "t.parquet")
    assert build("t.parquet") == {
        ("b", "word//None"): None,
        ("c", "word//NA"): None,
        ("b", "number"): "0",
        ("c", "number"): "2.5",
    }
    pq.write_table(pa.table(columns | {"number": [float("inf"), 0.0, 2.5]}), "t.parquet")
    refused = cli("build", "cohort=table", "cohort.path=t.parquet", "output=other.nt")
    assert (refused.status, "'number'" in refused.err, Path("other.nt").exists()) == (2, True, False)


def test_leading_and_trailing_zeros_keep_codes_and_patients_apart(build):
    Path("t.csv").write_text("id,icd\n007,0117\n7,117\n8,345.10\n9,345.1\n")
    assert build("t.csv", "cohort.categories=[icd]").keys() == {
        ("007", "icd//0117"),
        ("7", "icd//117"),
        ("8", "icd//345.10"),
        ("9", "icd//345.1"),
    }


def test_awkward_text_stays_distinct_and_valid(build):
    texts = ["NaCl 0.9%", "a b", "a%20b", "a_b", "a\\b", "µg/L", 'one "quote"\nand a line']
    pd.DataFrame({"id": range(len(texts)), "text": texts}).to_csv("t.csv", index=False)
    assert build("t.csv", "cohort.categories=[text]").keys() == {
        (str(n), f"text//{t}") for n, t in enumerate(texts)
    }


def test_doubles_keep_every_digit(build):
    numbers = ["12345.678912345", "1700000001", "1700000002", "0.30000000000000004"]
    Path("t.csv").write_text("id,x\n" + "".join(f"p{n},{number}\n" for n, number in enumerate(numbers)))
    assert list(build("t.csv").values()) == numbers


def test_permuted_outcomes_and_shuffled_rows_and_columns_change_no_byte(build):
    table = pd.DataFrame({"id": list("abcdef"), "x": [1.5, 2, 3, None, 5, 6], "kind": list("uvuvww")})
    table = table.assign(died=[0, 0, 0, 1, 1, 1])
    variants = [
        table,
        table.assign(died=[1, 0, 1, 0, 0, 1]),
        table.sample(frac=1, random_state=0).iloc[:, ::-1],
    ]
    written = set()
    for variant in variants:
        variant.to_csv("t.csv", index=False)
        assert len(build("t.csv", "cohort.outcome=died", "outcomes=y.csv")) == 11
        written.add(Path("g.nt").read_bytes())
        assert pd.read_csv("y.csv")["outcome"].tolist() == variant.sort_values("id")["died"].tolist()
    assert len(written) == 1
    assert b"died" not in written.pop()


def test_two_patients_build_without_torch_into_the_private_folder(tmp_path):
    script = (
        "import sys; from cohortkg.cli.main import main;"
        "sys.exit(main(['build', 'cohort.patients=2', 'schema=caresm_released']) or 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    quads = list(pyoxigraph.parse(path=tmp_path / "results/build/private/graph.nq"))
    assert f"Wrote {len(quads):,} quads of 2 synthetic patients" in done.stdout


def test_merging_named_graphs_is_announced(cli):
    assert (
        "cannot name graphs" in cli("build", "cohort.patients=1", "schema=caresm_released", "output=g.nt").err
    )


def test_a_late_event_of_the_last_patient_stops_the_build(cli, monkeypatch):
    ids = [f"p{number:02d}" for number in range(50)]
    rows = pd.DataFrame({"patient": ids, "feature": "drug", "hours": [1] * 49 + [24]})
    late = Dataset("late", Cohort.create(ids, [Feature("drug", "event")], rows, landmark=24))
    monkeypatch.setattr(
        "cohortkg.cli.commands.build.create",
        lambda config, group: late if group == "cohort" else create(config, group),
    )
    refused = cli("build", "output=g.nt", "time=none")
    assert (refused.status, "p49" in refused.err, Path("g.nt").exists()) == (1, True, False)
    allowed = cli("build", "output=g.nt", "checks.allow=[drug]")
    assert (allowed.status, "leakage (drug)" in allowed.err) == (0, True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("ex:of ", "ex:hasOutcome ", "gives the outcome away"),
        ("ex:value var:value ;", "", "values are missing"),
    ],
)
def test_a_template_that_leaks_or_loses_values_stops_the_build(cli, old, new, said):
    cli("template", "new=mine")
    patterns = Path("mine/patterns.trig")
    patterns.write_text(patterns.read_text().replace(old, new))
    refused = cli("build", "cohort.patients=3", "schema=mine", "output=g.nt")
    assert (refused.status, said in refused.err, Path("g.nt").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("feature", "hours", "said"),
    [
        (Feature("drug", "event"), 24, "at or after the landmark"),
        (Feature("drug", "event"), None, "have no time"),
        (Feature("outcome_90d", "event"), 1, "named as outcomes"),
        (Feature("status", "event", code=Code("SNOMED", "419099009")), 1, "gives the outcome away"),
    ],
)
def test_the_writers_refuse_the_leaks_that_build_refuses(tmp_path, feature, hours, said):
    rows = pd.DataFrame({"patient": ["a", "b"], "feature": ["pill", feature.name], "hours": [1, hours]})
    cohort = Cohort.create(["a", "b"], [Feature("pill", "event"), feature], rows, landmark=24)
    template, path = load_template("sphn"), tmp_path / "g.nt"
    for write in (
        lambda: cohortkg.build(Dataset("leaky", cohort), time="none").save(path),
        lambda: write_graph(build_graph(cohort, template, "none"), path),
        lambda: write_batches(build_batches(cohort, template, triples=1), path),
    ):
        with pytest.raises(CheckFailed, match=said):
            write()
    assert not path.exists()
    write_graph(build_graph(cohort, template), path, allow=["leakage" if feature.code else feature.name])
    assert path.exists()


def test_the_function_writes_what_the_command_writes(cli):
    assert "5 synthetic patients" in cli("build", "cohort.patients=5", "output=a.nt", "outcomes=a.csv").out
    built = cohortkg.build(generate_stays(5))
    assert built.save("b.nt", outcomes="b.csv") == len(built.graph().to_rdflib())
    for ending in (".nt", ".csv"):
        assert Path(f"a{ending}").read_bytes() == Path(f"b{ending}").read_bytes()


def test_another_parser_reads_numeric_classes_and_line_ends_from_xml(tmp_path):
    source, text = rdflib.Graph(), rdflib.Literal(' a\r\n<rdf:type- b="\\f"/> ')
    source.add((rdflib.URIRef("urn:a"), rdflib.RDF.type, rdflib.URIRef("http://snomed.info/id/248152002")))
    source.add((rdflib.URIRef("urn:b"), rdflib.RDF.value, text))
    write_graph(as_graph(source), tmp_path / "g.rdf")
    assert set(rdflib.Graph().parse(tmp_path / "g.rdf")) == set(source)
    source.add((rdflib.URIRef("urn:b"), rdflib.URIRef("https://example.org/1"), text))
    with pytest.raises(InputError, match="ends in no name"):
        write_graph(as_graph(source), tmp_path / "g.rdf")


@pytest.mark.parametrize("output", ["t.tsv", "g.txt", "g.pt.gz", "folder.nt"])
def test_a_bad_output_is_refused_and_the_source_is_kept(cli, output):
    Path("t.tsv").write_text("id\tx\na\t1.5\n")
    Path("folder.nt").mkdir()
    refused = cli("build", "cohort=table", "cohort.path=t.tsv", f"output={output}")
    assert (refused.status, output in refused.err) == (2, True)
    assert Path("t.tsv").read_text() == "id\tx\na\t1.5\n"


def test_what_xml_cannot_hold_is_refused_and_the_old_file_is_kept(tmp_path):
    rows = pd.DataFrame({"patient": ["p"], "feature": "f", "category": "bell\x07"})
    graph = build_graph(Cohort.create(["p"], [Feature("f", "category")], rows), load_template("meds"))
    path = tmp_path / "g.rdf"
    write_text(path, "old")
    with pytest.raises(InputError, match="control character"):
        write_batches([graph], path)
    assert [file.read_text() for file in tmp_path.glob("*.rdf")] == ["old"]


@pytest.mark.parametrize(("schema", "patients"), [("bipartite", 400), ("caresm_released", 10)])
def test_batches_have_about_the_size_asked_for_whatever_the_template(schema, patients):
    cohort = generate_stays(patients).cohort
    sizes = [len(g) for g in build_batches(cohort, load_template(schema), "both", triples=2500)]
    assert len(sizes) > 1
    assert max(sizes) < 2 * 2500


def test_pairs_are_all_the_strictly_ordered_ones_up_to_a_limit():
    cohort = generate_stays(20).cohort
    events = [row for row in cohort.observations.itertuples() if cohort.features[row.feature].kind == "event"]
    plain = [
        (a.Index, b.Index) for a in events for b in events if a.patient == b.patient and a.hours < b.hours
    ]
    assert list(zip(*ordered_pairs(cohort), strict=True)) == plain != []

    rows = pd.DataFrame({"patient": "p", "feature": "dose", "hours": range(MAX_ORDERED_EVENTS + 1)})
    with pytest.raises(InputError, match="'p' has 501 timed events"):
        ordered_pairs(Cohort.create(["p"], [Feature("dose", "event")], rows))


def test_patients_whom_no_triple_mentions_are_counted(caplog):
    frame = pd.DataFrame({"id": ["a", "b", "c"], "age": [61, None, 47], "died": ["no", "yes", "no"]})
    for schema, is_said in (("caresm", False), ("sphn", True)):
        cohortkg.build(cohortkg.from_frame(frame, outcome="died"), schema=schema)
        assert ("in no triple under sphn: 1." in caplog.text) == is_said
