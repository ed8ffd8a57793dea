from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.graph import PatientGraph, build_graph, write_graph
from cohortkg.graph.literals import parse_hours, parse_values, write_values
from cohortkg.graph.reading import read_graph
from cohortkg.template import load_template, shipped_templates
from cohortkg.traversal import breadth_first

XSD = "http://www.w3.org/2001/XMLSchema#"
WARD = f"""@prefix : <urn:x:> . @prefix xsd: <{XSD}> .
:ann a :Patient ; :id "A" ; :age :q54 . :bob a :Patient ; :id "B" ; :age :q54 . :q54 :value 54 .
:e1 :of :ann ; :code "K" ; :result :r1 ; :at "2000-01-02"^^xsd:date . :r1 :value 1.5 .
:e2 :of :bob ; :code "K" . :export :lists :ann, :bob .
"""


@pytest.fixture
def ward(tmp_path):
    def read(more="", **patients):
        (tmp_path / "ward.ttl").write_text(WARD + more)
        return PatientGraph.from_graph(read_graph(tmp_path / "ward.ttl"), **patients)

    return read


def at(graph, array, names):
    terms = [name if name[0] == '"' else f"<urn:x:{name}>" for name in names.split()]
    return array[graph.numbers(terms)].tolist()


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11))), st.sets(st.integers(0, 11), max_size=3))
def test_the_search_finds_shortest_paths(edges, starts):
    expected = dict.fromkeys(starts, 0)
    for depth in range(12):
        expected = {head: depth + 1 for tail, head in edges if expected.get(tail) == depth} | expected
    tails, heads = np.array(edges, dtype=int).reshape(-1, 2).T
    tree = breadth_first(tails, heads, np.isin(np.arange(12), list(starts)))
    hops, parents, roots = tree.hops, tree.parents, tree.roots
    assert hops.tolist() == [expected.get(node, -1) for node in range(12)]
    for node in np.flatnonzero(hops > 0):
        assert (parents[node], node) in edges
        assert (hops[parents[node]], roots[parents[node]]) == (hops[node] - 1, roots[node])
    assert all(roots[node] == node for node in starts)


def test_records_hops_and_shared_terms_follow_from_the_links(ward):
    graph = ward(patients=[":bob", "urn:x:ann"])
    assert at(graph, graph.records, "bob e2 ann e1 r1 q54 export") == [0, 0, 1, 1, 1, -1, -1]
    assert at(graph, graph.hops, "ann e1 r1 q54") == [0, 1, 2, 1]
    assert at(graph, graph.shared, 'q54 export Patient "K" "A" e1') == [True] * 4 + [False] * 2
    assert sorted(graph.values[~np.isnan(graph.values)]) == [1.5, 54]
    assert graph.hours[~np.isnan(graph.hours)].tolist() == [24]
    assert not graph.is_transductive
    assert ward(":ann :sibling :bob .", patient_class=":Patient").is_transductive


def test_absent_and_repeated_patients_are_counted(ward):
    with pytest.raises(InputError, match="1 of the 2 patient IRIs are not in the graph: :cy"):
        ward(patients=[":ann", ":cy"])
    with pytest.raises(InputError, match="repeat"):
        ward(patients=[":ann", "urn:x:ann"])


def test_messages_bring_each_patient_their_own_values_only(ward):
    data = ward(patient_class=":Patient").to_pyg()
    senders, receivers = data.edge_index.numpy()
    received = []
    for patient in data.patient_index.tolist():
        values = data.value.numpy()[
            breadth_first(receivers, senders, np.arange(data.num_nodes) == patient).reached
        ]
        received.append(sorted(values[~np.isnan(values)]))
    assert received == [[1.5, 54], [54]]
    assert {data.relations[kind] for kind in data.edge_type} >= {"^<urn:x:of>", "<urn:x:result>"}


def test_to_rdflib_equals_what_rdflib_parses(ward):
    assert isomorphic(ward(patient_class=":Patient").to_rdflib(), rdflib.Graph().parse(data=WARD))


@pytest.mark.parametrize("name", shipped_templates())
def test_a_built_graph_and_its_file_have_the_same_records(tmp_path, name):
    built = build_graph(generate_stays(20).cohort, load_template(name))
    write_graph(built, tmp_path / "graph.nq")
    own = PatientGraph.from_graph(built)
    read = PatientGraph.from_graph(read_graph(tmp_path / "graph.nq"), patients=own.texts(own.patients))
    nodes = np.flatnonzero(own.private)
    same = read.numbers(own.texts(nodes))
    assert len(own) == len(read)
    assert own.records[nodes].tolist() == read.records[same].tolist()
    assert own.hops[nodes].tolist() == read.hops[same].tolist()


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), st.integers(-840, 840))
def test_times_are_read_as_python_reads_them(naive, minutes):
    time = naive.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=minutes)))
    (hours,) = parse_hours(pa.array([f'"{time.isoformat()}"^^<{XSD}dateTime>']))
    assert hours == pytest.approx((time - datetime(2000, 1, 1, tzinfo=UTC)) / timedelta(hours=1), abs=1e-8)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_values_are_written_in_their_shortest_digits_and_read_back_exactly(values):
    texts = write_values(np.array(values, dtype=float)).to_pylist()
    assert texts == [np.format_float_positional(value, trim="-") for value in values]
    assert (
        parse_values(pa.array([f'"{text}"^^<{XSD}double>' for text in texts], pa.string())).tolist() == values
    )


def test_malformed_literals_are_no_numbers():
    texts = [("+7", "int"), ("INF", "double"), ("1,5", "decimal"), ("2023-02-29", "date"), ("2001", "gYear")]
    terms = pa.array([f'"{text}"^^<{XSD}{datatype}>' for text, datatype in texts])
    np.testing.assert_equal(parse_values(terms), [7, np.nan, np.nan, np.nan, np.nan])
    np.testing.assert_equal(parse_hours(terms), [np.nan] * 4 + [366 * 24])
