import gzip

import pyoxigraph
import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from cohortkg.errors import InputError
from cohortkg.files.rdf import FORMATS
from cohortkg.graph import reading
from cohortkg.graph.reading import read_graph

XSD = "http://www.w3.org/2001/XMLSchema#"
SPELLINGS = [
    f'"43.0"^^<{XSD}double>',
    f'"12345.678912345"^^<{XSD}double>',
    f'"007"^^<{XSD}int>',
    f'"2000-01-01T00:00:00.000+00:00"^^<{XSD}dateTime>',
    '"a \\"b\\" <urn:c> .\\nµ"',
    '"two words"@en',
    "<urn:x:object>",
]


def statements(graph):
    return b"".join(graph.lines(with_contexts=True)).decode().split("\n")[:-1]


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("ending", FORMATS)
def test_literals_keep_their_spelling(tmp_path, ending, packed):
    lines = [f"<urn:x:s> <https://example.org/p> {term} ." for term in SPELLINGS]
    quads = pyoxigraph.parse("\n".join(lines), pyoxigraph.RdfFormat.N_QUADS)
    content = pyoxigraph.serialize(quads, format=FORMATS[ending])
    path = tmp_path / f"graph{ending.upper()}{packed}"
    path.write_bytes(gzip.compress(content) if packed else content)
    graph = read_graph(path)
    assert sorted(statements(graph)) == sorted(lines)
    assert graph.contexts is None
    assert len(graph.patients) == 0


@given(st.lists(st.tuples(st.text('ab ."<>_:\\\n@^'), st.booleans()), unique=True))
def test_no_text_is_mistaken_for_a_graph_name(tmp_path_factory, texts):
    lines = [f"<urn:s> <urn:p> {pyoxigraph.Literal(text)}{' <urn:g>' * named} ." for text, named in texts]
    path = tmp_path_factory.getbasetemp() / "texts.nq"
    path.write_text("\n".join(lines * 2))
    assert statements(read_graph(path)) == lines


def test_agrees_with_rdflib_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_QUADS_PER_CHUNK", 3)
    text = "@prefix : <urn:x:> . :a :p [ :q ( :b _:c ) ], _:c . _:c :r 'text' ; :p :a ."
    path = tmp_path / "graph.ttl"
    path.write_text(text, encoding="utf-8-sig")
    graph = read_graph(path)
    ours = rdflib.Graph().parse(data="\n".join(statements(graph)), format="nt")
    assert isomorphic(ours, rdflib.Graph().parse(data=text))
    assert statements(graph) == statements(read_graph(path))
    assert graph.prefixes == {"": "urn:x:"}


def test_a_folder_is_merged_and_its_blank_nodes_stay_apart(tmp_path):
    for name in ("a.nt", "b.ttl"):
        (tmp_path / name).write_text("_:x <urn:p> <urn:o> .\n<urn:s> <urn:p> <urn:o> .\n")
    (tmp_path / "README.md").write_text("Not RDF.")
    assert len(read_graph(tmp_path)) == len(read_graph([tmp_path / "a.nt", tmp_path])) == 3


def test_an_empty_file_is_an_empty_graph(tmp_path):
    (tmp_path / "empty.nt").touch()
    assert len(read_graph(tmp_path / "empty.nt")) == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.nt", b"<urn:s> <urn:p> <urn:o> .\n<urn:s> <urn:p> oops .\n", "a.nt, line 2"),
        ("a.ttl", b"\n\nundeclared:s <urn:p> 1 .", "a.ttl, line 3"),
        ("a.jsonld", b'{"@id": "urn:s",\n "urn:p": oops}', "a.jsonld, line 2"),
        ("a.rdf", b'<a xmlns="urn:x:">\n</b>\n\n', "a.rdf, line 2: not valid RDF/XML"),
        ("a.nt", b'<urn:s> <urn:p> "\xb5" .', "a.nt, line 1"),
        ("a.nt.gz", gzip.compress(b"<urn:s> <urn:p> <urn:o> .\n" * 99)[:-12], "cannot be read"),
        ("a.nt.gz", b"<urn:s> <urn:p> <urn:o> .\n", "cannot be read"),
        ("a.ttl", b"<urn:s> <urn:p> <<( <urn:s> <urn:p> 1 )>> .", "RDF 1.2"),
        ("a.csv", b"", "should tell the format"),
    ],
)
def test_bad_files_are_named_with_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path / name)


def test_missing_files_and_folders_without_rdf_are_refused(tmp_path):
    with pytest.raises(InputError, match="is not there"):
        read_graph(tmp_path / "absent.nt")
    with pytest.raises(InputError, match="holds no file"):
        read_graph(tmp_path)


def test_no_context_or_import_is_followed(tmp_path):
    context, other = tmp_path / "context.jsonld", tmp_path / "other.nt"
    context.write_text('{"@context": {"p": "urn:p"}}')
    other.write_text("<urn:s> <urn:p> <urn:o> .")
    (tmp_path / "a.jsonld").write_text(f'{{"@context": "{context.as_uri()}", "@id": "urn:s", "p": 1}}')
    (tmp_path / "a.nt").write_text(f"<urn:s> <http://www.w3.org/2002/07/owl#imports> <{other.as_uri()}> .")
    with pytest.raises(InputError, match="put the context itself into the file"):
        read_graph(tmp_path / "a.jsonld")
    assert len(read_graph(tmp_path / "a.nt")) == 1
