import re

import ladybug
import networkx as nx
import pandas as pd
import pytest
import rdflib

from cohortkg.communities import Network, analyse
from cohortkg.communities.export import write_exports
from cohortkg.communities.notes.synthetic import synthetic_notes
from cohortkg.report.communities import summary, write_report
from cohortkg.report.communities.private import write_explorer, write_tables
from cohortkg.report.communities.tables import community_table
from cohortkg.storage import OutputFolder

MARKUP = "</script><img src=x onerror=alert(1)><b>gout</b> &amp;"
AWKWARD = {"gout": MARKUP, "tophi": 'a "b", c\\\nd; µg', "asthma": "=1+1", "cough": "x'}) DETACH DELETE n //"}


@pytest.fixture(scope="module")
def analysis():
    edges = synthetic_notes(200).edges.replace(AWKWARD)
    # A patient and a disease with one identifier, in a star that has no split.
    extra = pd.DataFrame([("007", "007"), ("007", "rare one"), ("007", "rare two")], columns=edges.columns)
    return analyse(Network.create(pd.concat([edges, extra]), patients=["unlinked"]), seeds=2)


@pytest.fixture(scope="module")
def exports(analysis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    write_exports(analysis, folder, ["rdf", "graphml", "neo4j"])
    return folder


def edges_of(analysis):
    labels = analysis.network.patients + analysis.network.names
    return {(labels[i], labels[j]) for i, j in analysis.network.edges}


def properties_of(analysis, kind):
    nodes = analysis.nodes().query(f"kind == '{kind}'")
    return {
        row.name: (row.community, pytest.approx(row.fiedler) if row.side else None, row.side or None)
        for row in nodes.itertuples()
    }


def test_rdf_reads_back(analysis, exports):
    graph = rdflib.Graph().parse(exports / "graph.nt")
    terms = rdflib.Namespace("https://cohortkg.example/terms#")

    def properties(node):
        values = (graph.value(node, terms[name]) for name in ("community", "fiedlerValue", "side"))
        return tuple(None if value is None else value.toPython() for value in values)

    def name(node):
        return str(graph.value(node, rdflib.RDFS.label) or node.rpartition("patient-")[2])

    assert {(name(a), name(b)) for a, b in graph.subject_objects(terms.has_diagnosis)} == edges_of(analysis)
    for kind in ("patient", "disease"):
        nodes = graph.subjects(rdflib.RDF.type, terms[kind.title()])
        assert {name(node): properties(node) for node in nodes} == properties_of(analysis, kind)


def test_graphml_reads_back(analysis, exports):
    graph = nx.read_graphml(exports / "graph.graphml")
    assert {(graph.nodes[a]["label"], graph.nodes[b]["label"]) for a, b in graph.edges} == edges_of(analysis)
    diseases = [data for _, data in graph.nodes(data=True) if data["kind"] == "disease"]
    found = {
        data["label"]: (data["community"], data.get("fiedler"), data.get("side") or None) for data in diseases
    }
    assert found == properties_of(analysis, "disease")


def test_the_neo4j_files_load_into_a_cypher_engine(analysis, exports):
    """The engine's tables are declared from the files' own headers, read by Neo4j's documented grammar."""
    connection = ladybug.Connection(ladybug.Database(buffer_pool_size=2**27, max_db_size=2**30))
    options = "(header=true, parallel=false, auto_detect=false)"
    types = {
        None: "STRING",
        "int": "INT32",
        "double": "DOUBLE",
        "LABEL": "STRING",
        "ID": "STRING PRIMARY KEY",
    }
    for file in ("patients.csv", "diseases.csv"):
        path = exports / "neo4j" / file
        fields = [
            re.fullmatch(r"(\w*)(?::(\w+)(?:\((\w+)\))?)?", name) for name in pd.read_csv(path, nrows=0)
        ]
        columns = ", ".join(f"{field[1] or 'tags'} {types[field[2]]}" for field in fields)
        connection.execute(f"CREATE NODE TABLE {fields[0][3]} ({columns})")
        connection.execute(f"COPY {fields[0][3]} FROM '{path}' {options}")
    path = exports / "neo4j/has_disease.csv"
    header = re.match(r":START_ID\((\w+)\),:END_ID\((\w+)\),:TYPE\n", path.read_text(encoding="utf-8"))
    connection.execute(f"CREATE REL TABLE HAS_DISEASE (FROM {header[1]} TO {header[2]}, kind STRING)")
    connection.execute(f"COPY HAS_DISEASE FROM '{path}' {options}")

    rows = connection.execute("MATCH (p:Patient)-[e {kind: 'HAS_DISEASE'}]->(d:Disease) RETURN p.id, d.name")
    assert set(map(tuple, rows)) == edges_of(analysis)
    rows = connection.execute("MATCH (d:Disease) RETURN d.name, d.community, d.fiedler, d.side")
    assert {name: tuple(rest) for name, *rest in rows} == properties_of(analysis, "disease")
    rows = connection.execute("MATCH (p:Patient {tags: 'Patient;Community1;SideB'}) RETURN count(p)")
    assert list(rows) == [[analysis.communities[0].sides[1].patients]]


def test_an_export_that_is_no_longer_wanted_is_removed(analysis, tmp_path):
    write_exports(analysis, tmp_path, ["graphml", "neo4j"])
    write_exports(analysis, tmp_path, [])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_private_tables_list_everyone_and_run_no_formula(analysis, tmp_path):
    write_tables(analysis, tmp_path)
    members = pd.read_csv(tmp_path / "memberships.csv", dtype=str, keep_default_na=False).set_index("patient")
    assert len(members) == 202
    assert members.loc["unlinked", "community"] == ""
    assert members.loc["007"].tolist() == ["7", "", "", "3", "007; rare one; rare two"]
    assert "'=1+1" in set(pd.read_csv(tmp_path / "diseases.csv")["name"])


def test_the_report_names_no_patient_and_no_rare_disease(analysis, tmp_path):
    folder = OutputFolder.open(tmp_path)
    write_report(analysis, folder)
    text = "".join(path.read_text(encoding="utf-8") for path in folder.report.iterdir())
    assert not re.search(r"\bP0\d{3}\b|rare one|<td>unlinked", text)
    assert MARKUP not in (folder.report / "index.html").read_text(encoding="utf-8")
    # The lone patient of community 7 must not follow from the total.
    shown = community_table(analysis)["patients"]
    assert 201 - sum(int(size) for size in shown if size.isdigit()) > 11


@pytest.mark.parametrize(
    ("sizes", "shown"), [((40, 11, 1), ["40"]), ((40, 30, 3), ["40", "hidden"]), ((4, 3), [])]
)
def test_a_listed_community_does_not_give_a_small_one_away(sizes, shown, tmp_path):
    pairs = [(f"{group}-{i}", f"d{group}") for group, size in enumerate(sizes) for i in range(size)]
    found = analyse(Network.create(pd.DataFrame(pairs)), seeds=1)
    assert community_table(found)["patients"].tolist() == shown
    assert summary(found)["patients"] == (sum(sizes) if shown else "<11")
    write_report(found, OutputFolder.open(tmp_path))
    commonest = re.search(
        r"(?s)Commonest diseases.*?</table>|$", (tmp_path / "report/index.html").read_text("utf-8")
    )
    cells = re.findall(r"<td>d\d</td><td>(\d+)", commonest[0])
    assert len(cells) == sum(size >= 11 for size in sizes)
    assert all(int(cell) >= 11 for cell in cells)


def test_a_named_disease_says_nothing_of_how_many_in_its_community_have_it():
    """Were 11 in the community required, naming it among 12 patients would leave at most one without."""

    def named(having):
        pairs = [(f"{group}{i}", f"{group} {n}") for group in "ab" for i in range(12) for n in range(2)]
        pairs += [(f"a{i}", "gout") for i in range(having)] + [(f"b{i}", "gout") for i in range(12 - having)]
        table = community_table(analyse(Network.create(pd.DataFrame(pairs)), seeds=1))
        return table["characteristic diseases"].tolist()

    assert named(12) == named(10) == ["a 0; a 1; gout", "b 0; b 1"]


@pytest.mark.browser
def test_the_explorer_draws_each_split_and_keeps_markup_as_text(analysis, page, tmp_path):
    write_explorer(analysis, tmp_path / "explorer.html")
    page.on("dialog", lambda dialog: pytest.fail("a name was run as a script"))
    page.goto((tmp_path / "explorer.html").as_uri())
    for i, part in enumerate(analysis.communities):
        page.select_option("#community", index=i)
        assert page.locator("#network circle").count() == part.patients
        assert page.locator("#network line").count() == part.edges
        assert page.locator("#network .B").count() == (len(part.sides[1].nodes) if part.sides else 0)
        assert page.locator("#title").text_content() == f"{part.number}: {part.name}"
        assert "NaN" not in page.locator("#network").inner_html()
    assert "repeated" in page.locator("#notice").inner_text()

    page.select_option(
        "#community", index=analysis.nodes().set_index("name").loc[MARKUP, "community"].item() - 1
    )
    assert MARKUP in page.locator("#groups td").all_inner_texts()
    page.fill("#find", "<B>GOUT")
    page.locator("#network .node:not(.faded)").dispatch_event("click")
    assert page.locator("#chosen").inner_text().startswith(f"{MARKUP} (side ")
    assert page.locator("img, b").count() == 0
