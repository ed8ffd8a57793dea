"""What every template must do. The `template` fixture gives each folder of `templates/` in turn."""

import gzip
import os
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyoxigraph
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

import cohortkg
from cohortkg.checks import verify
from cohortkg.cohort import Code, Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import Graph, build_batches, build_graph, read_back, write_batches, write_graph
from cohortkg.graph.export import ENDINGS, holds_named_graphs
from cohortkg.graph.reading import read_graph
from cohortkg.graph.worked import check_worked_example
from cohortkg.resources import data_folder
from cohortkg.template import assign_layouts, shipped_templates, shipped_vocabulary
from cohortkg.template.example import example_cohort, probe_cohort
from cohortkg.template.ontology import fixed_iris

RDFLIB_FORMATS = {".nt": "nt", ".nq": "nquads", ".ttl": "turtle", ".trig": "trig", ".jsonld": "json-ld"}
RDFLIB_FORMATS |= {".rdf": "xml"}
TEXTS = [
    "NaCl 0.9%",
    "a b",
    "a%20b",
    "a_b",
    "a\\b",
    "µg/L",
    'say "x"\r\n<&>',
    "None",
    " ",
    "..",
    "$(value)",
    "end.",
]
SODIUM = Code("LOINC", "2951-2")


@pytest.fixture(scope="module")
def awkward():
    """Text that needs escaping, numbers that are easily rounded, repeats, and features that look alike."""
    patients = ["007", "7", "a/b c", "no observations"]
    features = [
        Feature("text", "category", label='A "label"'),
        Feature("a/b #1", "quantity", unit="10*3/uL"),
        Feature("sodium.first", "quantity", "lab", "Sodium", "mmol/L", SODIUM),
        Feature("sodium.last", "quantity", "lab", "Sodium", "mmol/L", SODIUM),
        Feature("dose", "event", "drug", code=Code("own list", "a b")),
    ]
    numbers = [12345.678912345, 1700000001.0, 1700000002.0, 0.0, -0.1, 1e-300, 2.0**70, 0.1 + 0.2]
    rows = [("007", "text", None, None, text) for text in TEXTS]
    rows += [("7", "a/b #1", None, number, None) for number in numbers]
    rows += [("a/b c", "sodium.first", hours, 140, None) for hours in (None, 0, 0, -0.25, 1 / 3)]
    rows += [("a/b c", "sodium.last", hours, 140, None) for hours in (1700000001.0, 1700000002.0)]
    rows += [("7", "dose", hours, None, None) for hours in (None, 0, 2, 2, -17_550_000)]
    columns = ["patient", "feature", "hours", "value", "category"]
    return Cohort.create(patients, features, pd.DataFrame(rows, columns=columns))


@pytest.fixture(scope="module")
def graph(template, awkward):
    return build_graph(awkward, template, "both")


def expected(cohort, template, time="both"):
    rows = cohort.observations
    if time in ("none", "relations") or "time" in template.manifest.omits:
        rows = rows.assign(**dict.fromkeys(rows.filter(regex="hours|_start|_end"), np.nan))
    if "encounter" not in template.patterns:
        rows = rows.assign(**dict.fromkeys(rows.filter(like="encounter"), np.nan))
    if "repeats" in template.manifest.omits:
        rows = rows.drop_duplicates()
    return rows.sort_values(list(rows), ignore_index=True)


def assert_reads_back(graph, template, cohort, time="both"):
    found = read_back(graph, template, cohort, time).observations
    pd.testing.assert_frame_equal(found, expected(cohort, template, time), check_exact=True)


def statements(graph, with_contexts=True):
    return b"".join(graph.lines(with_contexts=with_contexts)).decode().split("\n")[:-1]


def read_by_rdflib(path, syntax):
    def spelled(node):
        if isinstance(node, rdflib.URIRef):
            return str(pyoxigraph.NamedNode(node))
        # rdflib's Turtle parser gives a small decimal an exponent.
        text = f"{Decimal(node):f}" if node.datatype == rdflib.XSD.decimal else str(node)
        return str(pyoxigraph.Literal(text, datatype=node.datatype and pyoxigraph.NamedNode(node.datatype)))

    dataset = rdflib.Dataset()
    dataset.parse(data=gzip.decompress(path.read_bytes()), format=syntax)
    default = rdflib.graph.DATASET_DEFAULT_GRAPH_ID
    return {
        " ".join([*(spelled(n) for n in quad if n not in (None, default)), "."]) for quad in dataset.quads()
    }


def from_numbers(nodes, relations, subjects, predicates, objects, contexts):
    # A term may be a node and a relation, as fhir:code is.
    number, distinct = pd.factorize(pd.Index([*nodes, *relations]))
    terms = pa.array(distinct.tolist(), pa.large_string())
    columns = [number[np.asarray(column)] for column in (subjects, predicates + len(nodes), objects)]
    named = None if contexts is None else np.asarray(contexts)
    return Graph(terms, *columns, named, np.empty(0, np.int32), np.zeros(len(terms), bool))


def test_the_contract_covers_every_folder_and_each_is_a_schema():
    folders = sorted(path.name for path in data_folder("templates").iterdir())
    assert folders == shipped_templates()
    assert folders == sorted({path.stem for path in (data_folder("conf") / "schema").iterdir()} - {"as_is"})


def test_the_worked_example_holds(template):
    check_worked_example(template)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("ending", sorted(ENDINGS.keys() - {".xml", ".tsv", ".pt"}))
def test_two_parsers_read_each_rdf_format_back_exactly(
    template, awkward, graph, ending, tmp_path, monkeypatch
):
    path = tmp_path / f"graph{ending}.gz"
    write_graph(graph, path)
    wanted = set(statements(graph, holds_named_graphs(path)))
    strictly_read = read_graph(path)
    assert set(statements(strictly_read)) == wanted
    # The formats give the same statements, so one with named graphs and one without stand for all.
    if ending in (".nt", ".nq"):
        assert_reads_back(strictly_read, template, awkward)
    monkeypatch.setattr(rdflib, "NORMALIZE_LITERALS", False)
    assert read_by_rdflib(path, RDFLIB_FORMATS[ending]) == wanted


def test_integer_triples_read_back_exactly(template, awkward, graph, tmp_path):
    write_graph(graph, tmp_path / "graph.tsv")
    edges, nodes, relations = (
        pd.read_csv(tmp_path / f"graph{part}.tsv", sep="\t", float_precision="round_trip")
        for part in ("", ".nodes", ".relations")
    )
    columns = (edges.get(name) for name in ("subject", "predicate", "object", "graph"))
    found = from_numbers(nodes["term"], relations["term"], *columns)
    assert statements(found) == statements(graph)
    assert_reads_back(found, template, awkward)
    assert set(nodes["value"].dropna()) == set(awkward.observations["value"].dropna())


def test_pyg_data_reads_back_exactly(template, awkward, graph, tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch_geometric")
    write_graph(graph, tmp_path / "graph.pt")
    data = torch.load(tmp_path / "graph.pt", weights_only=False)
    assert data.validate()
    subjects, objects = data.edge_index.numpy()
    found = from_numbers(
        data.terms, data.relations, subjects, data.edge_type.numpy(), objects, data.get("edge_graph")
    )
    assert statements(found) == statements(graph)
    assert_reads_back(found, template, awkward)
    assert [data.terms[node] for node in data.patient_index] == graph.texts(graph.patients)
    wanted = expected(awkward, template)
    assert set(data.value[~data.value.isnan()].tolist()) == set(wanted["value"].dropna())
    hours = wanted["hours"].dropna()
    has_dates = any(term.endswith("#date>") for term in data.terms)
    assert set(data.hours[~data.hours.isnan()].tolist()) == {*hours, *(hours // 24 * 24 if has_dates else ())}


@pytest.mark.parametrize("ending", [".nq", ".ttl", ".tsv"])
@pytest.mark.slow
def test_batches_change_no_byte(template, ending, tmp_path):
    cohort = generate_stays(3, visits=2).cohort
    write_graph(build_graph(cohort, template, "both"), tmp_path / f"whole{ending}")
    batches = list(build_batches(cohort, template, "both", triples=1))
    assert len(batches) == len(cohort)
    write_batches(batches, tmp_path / f"batched{ending}")
    for whole in tmp_path.glob("whole*"):
        assert whole.read_bytes() == whole.with_name(whole.name.replace("whole", "batched")).read_bytes()


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    """Every template in every text format, from processes that differ in hash seed and in row order."""
    script = """if True:
        import os
        from cohortkg.cohort import Cohort
        from cohortkg.cohort.synthetic import generate_stays
        from cohortkg.graph import build_graph, write_graph
        from cohortkg.graph.export import ENDINGS
        from cohortkg.template import load_template, shipped_templates
        seed, cohort = int(os.environ["PYTHONHASHSEED"]), generate_stays(3).cohort
        rows, step = cohort.to_frame().sample(frac=1, random_state=seed), (-1) ** seed
        cohort = Cohort.create(cohort.patients[::step], cohort.features[::step], rows)
        for name in shipped_templates():
            graph = build_graph(cohort, load_template(name), "both")
            for ending in ENDINGS.keys() - {".pt"}:
                write_graph(graph, f"{name}/graph{ending}.gz")
    """
    folders = [tmp_path_factory.mktemp("process") for _ in range(2)]
    for seed, folder in enumerate(folders):
        environment = os.environ | {"PYTHONHASHSEED": str(seed + 1)}
        subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env=environment, check=True, capture_output=True
        )
    return folders


@pytest.mark.slow
def test_bytes_are_the_same_in_every_process(template, two_processes):
    first, second = ({p.name: p.read_bytes() for p in (f / template.name).iterdir()} for f in two_processes)
    assert len(first) >= len(ENDINGS)
    assert first == second


NAMES = st.text(st.characters(codec="utf-8"), min_size=1, max_size=4)


@st.composite
def cohorts(draw):
    patients = draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))
    features = [
        Feature(
            name,
            draw(st.sampled_from(["quantity", "category", "event"])),
            draw(st.sampled_from(["vital", "lab", "assessment", "drug", "procedure", "diagnosis", "other"])),
            draw(st.sampled_from(["", "Same label"])),
            draw(st.none() | NAMES),
            draw(
                st.sampled_from([None, SODIUM, Code("LOINC", "8867-4"), Code("ATC", "N02"), Code("x", "1")])
            ),
        )
        for name in draw(st.lists(NAMES, min_size=1, max_size=4, unique=True))
    ]
    rows = [
        (
            draw(st.sampled_from(patients)),
            feature.name,
            draw(st.sampled_from([None, 0, 1.5]) | st.floats(-1e4, 1e4)),
            draw(st.floats(allow_nan=False, allow_infinity=False)) if feature.kind == "quantity" else None,
            draw(NAMES) if feature.kind == "category" else None,
            *draw(st.sampled_from([(None,) * 3, (1, None, None), (2, -3, 7.5), (3, 1, None), (4, None, 1)])),
        )
        for feature in draw(st.lists(st.sampled_from(features), max_size=8))
    ]
    columns = ["patient", "feature", "hours", "value", "category", *ENCOUNTER_COLUMNS]
    return Cohort.create(patients, features, pd.DataFrame(rows, columns=columns))


@settings(max_examples=12)
@given(cohort=cohorts(), time=st.sampled_from(["none", "timestamps", "relations", "both"]))
@pytest.mark.slow
def test_any_cohort_gives_a_set_of_valid_statements_that_reads_back(template, cohort, time):
    graph = build_graph(cohort, template, time)
    parsed = list(pyoxigraph.parse("\n".join(statements(graph)), pyoxigraph.RdfFormat.N_QUADS))
    assert len(set(parsed)) == len(graph)
    assert_reads_back(graph, template, cohort, time)


def test_every_pattern_carries_its_observations_to_the_patient(template):
    cohort, time = probe_cohort(template), "both"
    main = {name for name in template.patterns if name.startswith(("quantity", "category", "event"))}
    assert {placement.layout.pattern for placement in assign_layouts(cohort, template, time)} == main
    verification = verify(cohort, template, time=time)
    assert verification.findings == []
    assert (verification.ledger["model"] == verification.ledger["cohort"]).all()


def test_the_layers_needed_are_enough_and_one_fewer_is_not(template):
    cohort, unshaped = example_cohort(template), replace(template, shapes=())
    enough = verify(cohort, unshaped)
    assert enough.findings == []
    assert enough.ledger["model"].tolist() == [1] * len(cohort.features)
    if enough.layers > 1:
        shallow = verify(cohort, unshaped, layers=enough.layers - 1)
        assert {finding.check for finding in shallow.findings} == {"reach"}
        # With a layer fewer a fact may still arrive by itself, though not by way of its encounter.
        assert shallow.ledger["model"].sum() < len(cohort.features) or template.holds_encounters


def test_every_class_and_property_has_a_label_and_a_parent(template):
    vocabulary = shipped_vocabulary()
    triples = [triple for triples in template.patterns.values() for triple in triples]
    graph = build_graph(example_cohort(), template, "both")
    used = {*fixed_iris(triples), *(term[1:-1] for term in graph.texts(np.unique(graph.predicates)))}
    not_terms = (template.manifest.instances.partition("$(")[0], "https://cohortkg.example/feature/")
    for iri in (iri for iri in used if not iri.startswith(not_terms)):
        assert vocabulary[iri].label, iri
        assert vocabulary[iri].parents or iri.startswith((str(rdflib.RDF), str(rdflib.RDFS))), iri
        assert all(
            parent in vocabulary or parent.startswith(str(rdflib.OWL)) for parent in vocabulary[iri].parents
        )


def test_a_level_named_like_the_outcome_is_no_leak(template):
    rows = pd.DataFrame({"patient": ["p"], "feature": "history", "category": "stroke"})
    cohort = Cohort.create(["p"], [Feature("history", "category")], rows)
    assert verify(cohort, template, outcome_names=["stroke"]).findings == []


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """One sweep over every template. The outcome follows one of two lab values that share a code."""
    rng, patients = np.random.default_rng(0), [f"p{number:03d}" for number in range(300)]
    values = {name: rng.normal(140, 5, len(patients)).round(1) for name in ("sodium.first", "sodium.last")}
    features = [Feature(name, "quantity", "lab", unit="mmol/L", code=SODIUM) for name in values]
    rows = pd.concat(pd.DataFrame({"patient": patients, "feature": n, "value": v}) for n, v in values.items())
    cohort = Cohort.create(patients, features, rows)
    is_high = values["sodium.last"] + rng.normal(0, 2, len(patients)) > 140
    dataset = Dataset("labs", cohort, Outcome("result", ("low", "high"), is_high.astype(np.int64)))
    settings = {
        "folds": cohortkg.Folds(n=3, only=(0,)),
        "checks": cohortkg.Checks(diagnostic=True),
        "importance": False,
        "out": tmp_path_factory.mktemp("sweep"),
    }
    return cohortkg.benchmark(dataset, schemas=shipped_templates(), models=["rgcn"], **settings).scores


@pytest.mark.slow
def test_an_rgcn_learns_from_the_right_value(template, scores):
    # The true value scores about 0.95, and the sum of the two about 0.8.
    assert scores.loc[scores["schema"] == template.name, "auc"].item() > 0.88
