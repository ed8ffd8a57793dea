import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pyoxigraph
import pytest

import cohortkg
from cohortkg.cohort.synthetic import generate_stays

AGES = "SELECT ?age { ?patient ckg:hasAge/sphn:hasQuantity/sphn:hasValue ?age } ORDER BY ?patient"


@pytest.fixture
def ask(cli):
    Path("g.trig").write_text(
        '@prefix ex: <urn:x:> . ex:a ex:n -12345.678912345e0 ; ex:service "=cmd(), SERVICE ${x}" .'
        "ex:g { ex:b ex:n 2 } ex:h { ex:b ex:n 2 }"
    )
    return lambda query, *settings: cli("query", "graph=g.trig", f"sparql={query}", *settings)


def test_a_file_and_a_cohort_give_the_cohorts_ages(cli):
    rows = generate_stays(4).cohort.to_frame()
    Path("ages.rq").write_text(AGES)
    cli("build", "cohort.patients=4", "output=g.ttl.gz")
    for source in ("graph=g.ttl.gz", "cohort.patients=4"):
        assert cli("query", source, "sparql=ages.rq", "output=ages.csv").status == 0
        assert pd.read_csv("ages.csv")["age"].tolist() == rows[rows["feature"] == "age"]["value"].tolist()


def test_the_function_gives_a_typed_frame_and_names_synthetic_patients():
    dataset = generate_stays(4)
    rows, result = dataset.cohort.to_frame(), cohortkg.query(dataset, AGES)
    assert result.to_frame()["age"].sum() == pytest.approx(rows["value"][rows["feature"] == "age"].sum())
    assert repr(result) == "<QueryResult on synthetic patients: age>"
    assert cohortkg.query(cohortkg.build(dataset).graph().to_rdflib(), "ASK { ?s ckg:hasAge ?o }").boolean


def test_named_graphs_are_apart_unless_merged(ask):
    count = "SELECT (COUNT(*) AS ?n) { ex:b ?p ?o }"
    apart, merged = ask(count), ask(count, "union=true")
    assert (apart.out.split()[2], merged.out.split()[2]) == ("0", "1")
    assert "union=true" in apart.err and not merged.err
    assert ask("ASK { GRAPH ex:g { ex:b ex:n 2 } }").out == "true\n"


def test_csv_keeps_numbers_exact_and_defuses_formulas(ask):
    ask("SELECT ?n ?text ?none { ex:a ex:n ?n ; ex:service ?text }", "output=r.csv")
    assert Path("r.csv").read_text() == 'n,text,none\n-12345.678912345,"\'=cmd(), SERVICE ${x}",\n'


def test_results_are_saved_in_standard_formats_and_cut_short_only_on_screen(ask):
    everything = "{ ?s ?p ?o }"
    assert "first 1 results" in ask(f"SELECT * {everything}", "rows=1").out
    ask(f"SELECT * {everything}", "rows=1", "output=r.json")
    assert len(json.loads(Path("r.json").read_text())["results"]["bindings"]) == 2
    ask(f"CONSTRUCT WHERE {everything}", "output=r.rdf", "union=true")
    assert len(list(pyoxigraph.parse(path="r.rdf"))) == 3


def test_the_word_service_is_harmless_in_names_strings_and_comments(ask):
    query = (
        'PREFIX service: <urn:x:>\nASK { ?service service:service "=cmd(), SERVICE ${x}" } # SERVICE <a:b> {}'
    )
    assert ask(query).out == "true\n"


@pytest.fixture
def server():
    """A local endpoint, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/", requests
        http.shutdown()


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("SELECT * { SERVICE <URL> { ?s ?p ?o } }", 2),
        ("ASK { service silent <URL> { ?s ?p ?o } }", 2),
        ("PREFIX : <URL> SELECT * { ?s ?p ?o.SERVICE:x{ ?s ?p ?o } }", 2),
        ("ASK { \\u0053ERVICE <URL> { ?s ?p ?o } }", 2),
        ("LOAD <URL>", 2),
        ("SELECT * FROM <URL> { ?s ?p ?o }", 0),
    ],
)
def test_no_query_reaches_a_server(ask, server, query, status):
    address, requests = server
    assert (ask(query.replace("URL", address)).status, requests) == (status, [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["SELECT * { ?s no:such ?o }"], "not valid SPARQL"),
        (["INSERT DATA { ex:a ex:b ex:c }"], "update"),
        (["absent.rq"], "absent.rq"),
        (["ASK { FILTER(" + "1+" * 10_000 + "1) }"], "operators"),
        (["ASK " + "{" * 101 + "}" * 101], "100 deep"),
        (["ASK {}", "output=r.txt"], "r.txt"),
        (["CONSTRUCT {} {}", "output=g.trig"], "also an input"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_query_gets_a_message(ask, arguments, said):
    refused = ask(*arguments)
    assert (refused.status, said in refused.err) == (2, True)
