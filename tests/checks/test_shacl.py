"""The screened validation against plain pySHACL."""

from collections import Counter

import numpy as np
import pyshacl
import pytest
import rdflib
from rdflib import RDF, RDFS, SH

import cohortkg
from cohortkg.checks.shacl import engine
from cohortkg.checks.shacl.entailment import rdfs_closure
from cohortkg.checks.shacl.files import ShapeFiles
from cohortkg.graph.reading import as_graph, read_graph

EX = "https://example.org/"
PREFIXES = f"@prefix : <{EX}> . @prefix sh: <{SH}> . @prefix rdfs: <{RDFS}> . @prefix xsd: <{rdflib.XSD}> .\n"
LITERALS = ["1", "1.50e0", "1.5", '"7"^^xsd:int', '"high"^^xsd:integer', '"a"', '"a"@en']
LITERALS += ['"2020-01-01T00:00:00"^^xsd:dateTime', '"2020-01-01T05:00:00Z"^^xsd:dateTime']

CORE = [
    "sh:class :B",
    "sh:nodeKind sh:IRI",
    "sh:property [ sh:path :p ; sh:minCount 1 ; sh:maxCount 1 ]",
    "sh:property [ sh:path :p ; sh:class :A, :C ]",
    "sh:property [ sh:path [ sh:inversePath :q ] ; sh:minCount 1 ]",
    "sh:property [ sh:path [ sh:alternativePath ( :p :q ) ] ; sh:maxCount 1 ]",
    "sh:property [ sh:path [ sh:alternativePath ( :p [ sh:inversePath :q ] ) ] ; sh:maxCount 1 ]",
    "sh:property [ sh:path ( :p [ sh:zeroOrMorePath :q ] ) ; sh:maxCount 1 ]",
    "sh:property [ sh:path :v ; sh:or ( [ sh:datatype xsd:integer ] [ sh:in ( 1.50e0 'a' ) ] ) ]",
    "sh:property [ sh:path :v ; sh:minInclusive 1.5 ]",
    "sh:property [ sh:path :v ; sh:lessThan :w ]",
    "sh:property [ sh:path :p ; sh:node [ sh:property [ sh:path :q ; sh:minCount 1 ] ] ]",
    "sh:property [ sh:path :p ; sh:qualifiedValueShape [ sh:class :C ] ; sh:qualifiedMinCount 1 ]",
    "sh:and ( [ sh:path :p ; sh:maxCount 1 ] [ sh:path :q ; sh:maxCount 0 ] )",
    "sh:not [ sh:class :B ]",
    f"sh:closed true ; sh:ignoredProperties ( <{RDF.type}> :p :q :v )",
]
QUERIES = [
    "$this a ?class FILTER (!REGEX(STR($this), '(?!1)[0-9]$'))",
    "$this :v ?value ; :w ?limit FILTER (?value > ?limit)",
    "$this :p ?value FILTER (REGEX(STR(?value), 'org/n[13]'))",
    "$this :p ?value FILTER (REGEX(STR(?value), 'N1', 'i'))",
    "$this :p/a ?value FILTER (?value IN (:B, :C))",
    "$this :p [ :q ?value ] . ?value a/rdfs:subClassOf* :A",
    "$this :p+ ?value FILTER (?value = $this)",
    "{ $this :p :n1 } UNION { ?value :q $this FILTER (isBlank(?value) && !BOUND(?unused)) }",
    "$this :p ?value OPTIONAL { ?value :v ?number } FILTER (!BOUND(?number))",
    "$this :p ?value FILTER NOT EXISTS { ?value a :C }",
    "$this :v ?number BIND (?number * 2 AS ?value) FILTER (?value = 3)",
    "$this :p ?value . ?other :w 1 FILTER (?value = ?other)",
    "$this ?predicate 1.5",
    "FILTER (isBlank($this))",
]
TARGETS = [
    "?this :p/:q ?other",
    "?this a :B MINUS { ?this :absent ?x }",
    "?this a :B MINUS { ?this :p ?x }",
    "?this :v ?x FILTER (?x = 1)",
    "?this :p ?x . ?y :absent ?z",
]


def select(pattern):
    return f'sh:select """PREFIX : <{EX}> SELECT $this ?value {{ {pattern} }}"""'


SHAPES = [
    *(f"sh:targetClass :A ; {constraint}" for constraint in CORE),
    *(f"sh:targetClass :A ; sh:sparql [ {select(pattern)} ]" for pattern in QUERIES),
    *(f"sh:target [ a sh:SPARQLTarget ; {select(pattern)} ] ; sh:class :C" for pattern in TARGETS),
    "sh:targetObjectsOf :v ; sh:targetSubjectsOf :q ; sh:targetNode :absent ; sh:nodeKind sh:BlankNode",
]


def random_graph(seed, size=40):
    rng = np.random.default_rng(seed)
    nodes = [f"{'_' * (number % 5 == 0)}:n{number}" for number in range(size)]
    choices = {"a": [":A", ":B", ":C"], ":p": nodes, ":q": nodes, ":v": LITERALS, ":w": LITERALS}
    triples = (f"{rng.choice(nodes)} {p} {rng.choice(choices[p])} ." for p in choices for _ in range(size))
    return PREFIXES + ":B rdfs:subClassOf :A .\n" + "\n".join(triples)


def results(report):
    """Shapes that are blank nodes have no lasting name, so the message stands for them."""
    parts = (SH.focusNode, SH.value, SH.resultSeverity, SH.sourceConstraintComponent, SH.sourceShape)
    return Counter(
        (
            *(
                None if part == SH.sourceShape and isinstance(node, rdflib.BNode) else node
                for part, node in own
            ),
            *sorted(report.objects(result, SH.resultMessage)),
        )
        for result in report.objects(None, SH.result)
        for own in [[(part, report.value(result, part)) for part in parts]]
    )


@pytest.fixture
def files(tmp_path):
    def write(graph, shapes):
        (tmp_path / "g.ttl").write_text(graph)
        named = (f":S{number} a sh:NodeShape ; {shape} .\n" for number, shape in enumerate(shapes))
        (tmp_path / "s.ttl").write_text(PREFIXES + "".join(named))
        return read_graph(tmp_path / "g.ttl"), ShapeFiles([tmp_path / "s.ttl"])._shapes

    return write


@pytest.mark.parametrize(("seed", "size"), [(0, 20), pytest.param(1, 60, marks=pytest.mark.slow)])
def test_results_are_those_of_plain_pyshacl(files, seed, size):
    graph, shapes = files(random_graph(seed, size), SHAPES)
    run = engine.run_shapes(graph, shapes)
    assert results(run.report) == results(
        pyshacl.validate(graph.to_rdflib(), shacl_graph=shapes, advanced=True)[1]
    )
    assert sum(0 < shape.failing < shape.examined for shape in run.shapes) >= len(SHAPES) - 5


def test_a_filtered_target_that_matches_no_triple_is_not_left_to_rdflib(files, monkeypatch):
    target = select("?this :absent ?x ; a ?class FILTER (?x = 1)")
    graph, shapes = files(random_graph(0), [f"sh:target [ a sh:SPARQLTarget ; {target} ] ; sh:class :C"])
    monkeypatch.delattr(pyshacl.Shape, "focus_nodes")
    assert [shape.examined for shape in engine.run_shapes(graph, shapes).shapes] == [0]


def test_pyshacl_gets_only_the_nodes_in_doubt(files, monkeypatch):
    text = "".join(f":n{n} a :A ; :p [ a :C ] ; :v {n} ; :w {n + 1} ." for n in range(50))
    constraints = [
        "sh:property [ sh:path :p ; sh:class :C ; sh:minCount 1 ]",
        f"sh:sparql [ {select(QUERIES[1])} ]",
    ]
    graph, shapes = files(PREFIXES + text + ":n7 :v 99 .", [f"sh:targetClass :A ; {' ; '.join(constraints)}"])
    tasks, report = [], engine._Engine.report
    monkeypatch.setattr(engine._Engine, "report", lambda self, task: tasks.append(task) or report(self, task))
    (shape,) = engine.run_shapes(graph, shapes).shapes
    assert (shape.examined, shape.failing, [nodes for _, nodes in tasks]) == (
        50,
        1,
        [[rdflib.URIRef(f"{EX}n7")]],
    )


@pytest.mark.slow
def test_other_processes_give_the_same_results(files, monkeypatch):
    graph, shapes = files(random_graph(0), SHAPES)
    alone = engine.run_shapes(graph, shapes)
    monkeypatch.setattr(engine, "_NODES_PER_PROCESS", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(engine._Engine, "report", None)
    assert engine.run_shapes(graph, shapes).shapes == alone.shapes


def inferred_by_pyshacl(graph):
    pyshacl.validate(graph, shacl_graph=rdflib.Graph(), inference="rdfs", inplace=True)
    return graph


@pytest.mark.parametrize("seed", range(5))
def test_entailment_is_that_of_pyshacl(seed):
    rng, graph = np.random.default_rng(seed), rdflib.Graph()
    own = [rdflib.URIRef(f"{EX}{name}") for name in "abcdef"]
    predicates = [*own[:3], RDF.type, RDF.type, RDFS.subClassOf, RDFS.subPropertyOf, RDFS.domain, RDFS.range]
    objects = [*own * 2, RDFS.Class, RDFS.Datatype, RDFS.ContainerMembershipProperty, rdflib.Literal(1)]
    for _ in range(18):
        graph.add(tuple(terms[rng.integers(len(terms))] for terms in (own, predicates, objects)))
    assert set(rdfs_closure(as_graph(graph)).to_rdflib()) == set(inferred_by_pyshacl(graph))


@pytest.mark.slow
def test_sphns_shapes_find_planted_defects_as_plain_pyshacl_does(shared, tmp_path):
    folder, path = shared / "standards/sphn/2024.2", tmp_path / "graph.nt"
    options = {"shapes": folder / "shacl_2024-2.ttl", "vocabulary": folder / "sphn_rdf_schema.ttl"}
    cohortkg.build(cohortkg.generate_stays(3), schema="sphn_released").save(path)
    assert cohortkg.validate(path, **options).passed

    lines = path.read_text().splitlines()

    def damage(name, change):
        position = max(at for at, line in enumerate(lines) if f"#{name}> " in line)
        lines[position] = change(lines[position])

    damage("hasLabTest", lambda line: "")
    damage("hasValue", lambda line: line.replace("#double", "#decimal"))
    damage("hasUnit", lambda line: f"{line}\n{line.rsplit(maxsplit=2)[0]} <{EX}unit> .")
    damage(
        "hasStartDateTime", lambda line: f"{line}\n{line.replace('Start', 'End').replace('2000-', '1990-')}"
    )
    misnamed = next(line.split()[0] for line in reversed(lines) if "-Age-" in line.partition(" ")[0])
    path.write_text("\n".join(lines).replace(misnamed, f"<{EX}age>"))

    data = inferred_by_pyshacl(read_graph(path).to_rdflib())
    schema = read_graph(options["vocabulary"]).to_rdflib()
    data += (t for t in schema.triples((None, RDFS.subClassOf, None)) if rdflib.BNode not in map(type, t))
    shapes = rdflib.Graph().parse(data=options["shapes"].read_text().replace("?values", "?allowed"))
    expected = results(pyshacl.validate(data, shacl_graph=shapes, advanced=True)[1])
    found = results(cohortkg.validate(path, **options).report)
    assert found == expected
    components = {result[3].fragment.removesuffix("ConstraintComponent") for result in found}
    assert components >= {"MinCount", "MaxCount", "Class", "Or", "SPARQL"}
