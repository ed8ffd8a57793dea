import random
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cohortkg import from_frame
from cohortkg.cohort import Cohort, Feature
from cohortkg.communities import Network, analyse, detection, read_edges, read_names
from cohortkg.communities.notes import TableFile
from cohortkg.communities.notes.synthetic import synthetic_notes
from cohortkg.communities.shuffles import shuffled
from cohortkg.errors import InputError
from cohortkg.report.communities.text import findings, technical_remarks, warnings


def clique(name, patients=6, diseases=4):
    return [(f"{name}{i}", f"{name}-d{j}") for i in range(patients) for j in range(diseases)]


def network_of(pairs):
    return Network.create(pd.DataFrame(pairs))


def random_pairs():
    draw = random.Random(0)
    return [(f"p{i}", f"d{j}") for i in range(300) for j in draw.sample(range(100), 6)]


def test_the_published_network(shared):
    network = read_edges(shared / "data/notes/spectral-blog/case_has_disease.csv")
    found = analyse(network)
    assert (len(network.patients), len(network.diseases), len(network.edges)) == (739, 1119, 6400)
    assert (found.components, str(found.diameter)) == (1, "10")
    assert round(found.algebraic_connectivity, 4) == 0.1102
    assert found.partition.modularity >= 0.54

    assert found.shuffle_test.modularity == pytest.approx(0.36, abs=0.01)
    assert "well above chance" in findings(found)[0]
    assert "no structure" in findings(analyse(shuffled(network, seed=99)))[0]

    graph = nx.Graph(network.edges.tolist())
    groups = [part.nodes.tolist() for part in found.communities]
    assert found.partition.modularity == pytest.approx(nx.community.modularity(graph, groups))
    for part in found.walk():
        assert part.conductance == pytest.approx(nx.conductance(graph, part.nodes.tolist()))
    for part, nodes in zip(found.communities, groups, strict=True):
        inner = graph.subgraph(nodes)
        for spectrum, matrix in (
            (part.plain, nx.laplacian_matrix),
            (part.normalised, nx.normalized_laplacian_matrix),
        ):
            assert spectrum.value == pytest.approx(np.linalg.eigvalsh(matrix(inner).toarray())[1])
    smallest = found.communities[6]
    theirs = nx.algebraic_connectivity(graph.subgraph(groups[6]), method="tracemin_lu", seed=0)
    assert smallest.plain.value == pytest.approx(theirs)


@pytest.mark.parametrize("method", ["leiden", "louvain", "label_propagation"])
def test_two_cliques_with_a_bridge_are_recovered(method):
    found = analyse(network_of([*clique("a"), *clique("b"), ("a0", "b-d0")]), method=method)
    nodes = found.nodes()
    assert adjusted_rand_score(nodes["id"].str[0], nodes["community"]) == 1
    assert found.communities[0].conductance == pytest.approx(1 / 49)
    assert {each.disease for each in found.communities[0].characteristic} == {f"a-d{j}" for j in range(4)}


def test_shuffled_rows_give_the_same_communities_and_splits():
    pairs = random_pairs()
    first = analyse(network_of(pairs), seeds=2).nodes()
    random.Random(1).shuffle(pairs)
    pd.testing.assert_frame_equal(analyse(network_of(pairs), seeds=2).nodes(), first, check_exact=True)


def test_a_random_network_is_reported_as_unstable():
    found = analyse(network_of(random_pairs()), seeds=4)
    assert found.partition.stable is False
    assert "unstable" in warnings(found)[1]
    assert found.shuffle_test.structure == "none"
    assert found.partition.modularity > 0.3


def test_a_shuffle_keeps_degrees_and_sides_and_little_else():
    network = Network.create(synthetic_notes(200).edges)
    copy = shuffled(network)
    before, after = ({*map(tuple, each.edges)} for each in (network, copy))
    assert np.array_equal(copy.degrees, network.degrees)
    assert len(after) == len(before)
    assert copy.edges[:, 0].max() < len(network.patients) <= copy.edges[:, 1].min()
    assert len(before & after) < 0.15 * len(before)
    assert np.array_equal(shuffled(network).edges, copy.edges)
    assert not np.array_equal(shuffled(network, seed=1).edges, copy.edges)


def test_a_sparse_network_of_high_modularity_is_not_oversold():
    """Each patient has one to three diseases, of which a share come from the patient's own group."""

    def sparse(share):
        draw = random.Random(0)
        return network_of(
            (f"p{i}", i % 10 * 15 + draw.randrange(15) if draw.random() < share else draw.randrange(150))
            for i in range(500)
            for _ in range(draw.randint(1, 3))
        )

    found = [analyse(sparse(share), seeds=3) for share in (0, 0.7, 1)]
    assert min(each.partition.modularity for each in found) > 0.55
    assert [each.shuffle_test.structure for each in found] == ["none", "weak", "clear"]


def test_independent_categories_have_no_structure_and_shuffle_within_themselves():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"c{i}": rng.choice(["a", "b"], 400) for i in range(12)})
    network = Network.from_cohort(from_frame(frame.assign(patient_id=range(400))).cohort)
    assert analyse(network, seeds=3).shuffle_test.structure == "none"
    pairs = {(i, network.category_of[network.diseases[j - 400]]) for i, j in shuffled(network).edges}
    assert len(pairs) == 400 * 12

    dependent = frame.assign(c1=frame["c0"], c2=frame["c0"], c3=frame["c0"], patient_id=range(400))
    assert (
        analyse(Network.from_cohort(from_frame(dependent).cohort), seeds=3).shuffle_test.structure != "none"
    )


def test_a_category_that_one_patient_has_is_shuffled_without_complaint():
    network = replace(network_of([*clique("a"), ("a0", "rare")]), category_of={"rare": "own"})
    assert np.array_equal(shuffled(network).degrees, network.degrees)


def test_label_propagation_is_not_credited_with_failing_on_the_shuffles():
    found = analyse(Network.create(synthetic_notes(200).edges), method="label_propagation", seeds=2)
    assert found.shuffle_test.modularity > 0.25


def test_leiden_stops_although_every_iteration_gains(monkeypatch):
    network = network_of(clique("a"))
    graph_type, calls = type(network.to_igraph()), []
    leiden = graph_type.community_leiden

    def counted(graph, *arguments, **options):
        calls.append(options["n_iterations"])
        return leiden(graph, *arguments, **options)

    monkeypatch.setattr(graph_type, "community_leiden", counted)
    monkeypatch.setattr(detection, "MIN_GAIN", -np.inf)
    detection.detect(network, seeds=1)
    assert calls == [1] * detection.MAX_ITERATIONS


def test_a_higher_resolution_gives_more_communities():
    network = network_of(random_pairs())
    low, high = (detection.detect(network, resolution=value, seeds=1).counts[0] for value in (0.5, 3))
    assert low < high


@pytest.mark.parametrize("laplacian", ["plain", "normalised"])
def test_the_split_finds_the_planted_subtypes(laplacian):
    planted = synthetic_notes(300)
    found = analyse(Network.create(planted.edges), seeds=2, laplacian=laplacian, depth=2)
    patients = found.nodes().merge(planted.table, left_on="id", right_on="patient")
    for _, group in patients.groupby("community"):
        assert adjusted_rand_score(group["subtype"], group["side"].str[0]) > 0.85
    assert set(patients["side"]) == {"AA", "AB", "BA", "BB"}
    for part in found.walk():
        if part.sides:
            assert sorted(np.concatenate([side.nodes for side in part.sides])) == part.nodes.tolist()
    sides = [
        {each.disease for each in part.characteristic[:4]} for part in found.walk() if len(part.number) == 2
    ]
    assert {"gout", "tophi", "kidney stones", "hyperuricemia"} in sides


def test_a_disconnected_network():
    found = analyse(network_of([*clique("a"), ("x", "gout")]), seeds=2)
    assert (found.components, found.algebraic_connectivity, str(found.diameter)) == (2, 0, "2")
    assert found.plain.value == pytest.approx(4)
    assert "disconnected" in technical_remarks(found)[0]


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": 0},
        {"seeds": 0},
        {"shuffles": 1},
        {"depth": 99},
        {"method": "label_propagation", "resolution": 2},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError):
        analyse(network_of(clique("a")), **options)


def test_a_cohort_gives_its_events_and_levels():
    features = [
        Feature("age", "quantity"),
        Feature("sex", "category"),
        Feature("mi", "event", label="infarct"),
    ]
    rows = [("a", "age", 50, None), ("c", "age", 60, None), ("a", "sex", None, "F"), ("b", "sex", None, "M")]
    rows += [("a", "mi", None, None)] * 2
    cohort = Cohort.create(
        "abc", features, pd.DataFrame(rows, columns=["patient", "feature", "value", "category"])
    )
    network = Network.from_cohort(cohort)
    labels = network.patients + network.names
    assert {(labels[i], labels[j]) for i, j in network.edges} == {
        ("a", "infarct"),
        ("a", "sex: F"),
        ("b", "sex: M"),
    }
    assert network.unlinked == ("c",)


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("patient,disease\n007,NA\n7,NA\n7,7\n", {}),
        ("\ufeffPatient;Disease;Note\r\n\r\n7; 7 ;x\r\n7;NA;\r\n007;NA;\r\n7;NA;again\r\n", {}),
        (",patient,disease\n0,007,NA\n1,7,NA\n2,7,7\n", {}),
        ("007\tNA\n7\tNA\n7\t7\n", {"header": False}),
        ("Code,Patient ID\nNA,007\nNA,7\n7,7\n", {"columns": ("patient_id", "code")}),
    ],
)
def test_an_edge_file_however_it_is_saved(tmp_path, text, layout):
    (tmp_path / "edges.csv").write_text(text, encoding="utf-8", newline="")
    network = read_edges(TableFile(tmp_path / "edges.csv", **layout))
    assert (network.patients, network.diseases) == (("007", "7"), ("7", "NA"))
    assert network.edges.tolist() == [[0, 3], [1, 2], [1, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p1,gout\np2,gout\n", "header=false"),
        ("patient,disease\np1,gout\n,asthma\n", "row 3: no patient"),
        ("patient\np1\n", "one column"),
        ("visit,Patient ID,code\n1,p1,gout\n", "'Patient ID', seems to hold patients"),
        ("patient,disease\n", "links no patient"),
        ("patient,disease\np1,Gout\np2,gout\n", "ignore_case"),
        ("patient,disease\np1,go\x07ut\n", "control characters"),
    ],
)
def test_a_bad_edge_file_is_explained(tmp_path, text, message):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_edges(tmp_path / "edges.csv")


def test_case_and_names(tmp_path):
    (tmp_path / "edges.csv").write_text("patient,disease\np1,Gout\np2,gout\np3,gout\n")
    assert read_edges(tmp_path / "edges.csv", ignore_case=True).diseases == ("gout",)
    (tmp_path / "names.csv").write_text("id,name\nGout,podagra\ngout,podagra\n")
    network = read_edges(tmp_path / "edges.csv", ignore_case=False).named(read_names(tmp_path / "names.csv"))
    assert network.names == ("podagra (Gout)", "podagra (gout)")
