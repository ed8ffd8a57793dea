"""Read a user's or a schema's SHACL files, and run them on whole graphs."""

import logging
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import rdflib
from rdflib.namespace import OWL, RDF, RDFS, SH
from rdflib.term import Node

from cohortkg.checks.shacl.entailment import rdfs_closure
from cohortkg.checks.shacl.results import ShapeRun
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph
from cohortkg.graph.editing import united
from cohortkg.graph.reading import as_graph, graph_files, read_graph
from cohortkg.graph.terms import has_ends, shorten
from cohortkg.resources import data_folder

__all__ = ["ShapeFiles"]

log = logging.getLogger(__name__)

# The W3C's shapes for shapes take about 4 ms a triple, which is 40 s for SPHN's.
_MAX_SYNTAX_TRIPLES = 1_500
_RULES = f"{SH}Rules"
_RDFS = "http://www.w3.org/ns/entailment/RDFS"
_ENTAILMENTS = {"http://www.w3.org/ns/entailment/Simple", _RDFS, _RULES}


class ShapeFiles:
    """The shapes of some files, merged into one shapes graph that can be run on any number of graphs.

    Args:
        vocabulary: RDF files whose class hierarchy the shapes rely on.
        rules: Whether `sh:rule` adds triples before validation. The shapes can also ask with `sh:entailment`.

    Attributes:
        not_verified: What the shapes ask for and did not get. Each is logged with its remedy.
    """

    def __init__(
        self, paths: Sequence[Path], vocabulary: Sequence[Path] = (), *, rules: bool = False
    ) -> None:
        self.paths = graph_files(paths)
        self.not_verified: list[str] = []
        self._shapes = rdflib.Graph()
        self._files: dict[Node, Path] = {}
        for path in self.paths:
            self._add(path)
        described = read_graph(vocabulary)
        self._hierarchy = _class_hierarchy(described)
        self._has_vocabulary = bool(vocabulary)
        self._is_rdfs = _RDFS in self._entailments(rules=rules)
        if self._is_rdfs and len(self._hierarchy):
            self.not_verified.append(
                "RDFS entailment from the vocabulary (only from the graph's own triples)"
            )
        self._note_imports(described)
        if not all(map(_is_shipped, self.paths)):
            self._check_syntax()

    def run(self, graph: Graph) -> ShapeRun:
        """Validate the union of a graph's named graphs."""
        # SPHN's shapes ask for RDFS, yet fail valid data once it is typed with its superclasses. So what
        # is inferred rests on the graph's own triples.
        data = united(rdfs_closure(graph.merged()) if self._is_rdfs else graph, self._hierarchy)
        self._note_subclasses(data)
        try:
            return _run_shapes(data, self._shapes)
        except Exception as error:
            # pySHACL and rdflib report ill-formed shapes and queries with many types, `Exception` among them.
            reason = getattr(error, "message", None) or error
            raise InputError(f"{some_of(self.paths)}: the shapes cannot be run: {reason}") from error

    def file_of(self, shape: Node) -> Path:
        return self._files.get(shape, self.paths[0])

    def is_standard(self, path: Path) -> bool:
        """Whether the file is a standard's, which has shapes for more classes than any one graph uses."""
        ontologies = self._shapes.subjects(RDF.type, OWL.Ontology)
        return self._has_vocabulary or any(self._files[node] == path for node in ontologies)

    def _add(self, path: Path) -> None:
        source = read_graph(path)
        for prefix, namespace in source.prefixes.items():
            self._shapes.bind(prefix, namespace, replace=True)
        # The reader numbers the blank nodes of every file, and of the data, from zero.
        nodes = {
            n: rdflib.BNode() if isinstance(t, rdflib.BNode) else t for n, t in source.rdflib_terms().items()
        }
        queries, unique_lang = {SH.select, SH.ask, SH.construct}, SH.uniqueLang
        for triple in np.c_[source.subjects, source.predicates, source.objects].tolist():
            subject, predicate, target = (nodes[number] for number in triple)
            if predicate in queries:
                # pySHACL takes this variable, which SPHN's shapes have, for the forbidden keyword VALUES.
                target = rdflib.Literal(re.sub(r"(?i)([?$]values)\b", r"\1_", str(target)))
            elif predicate == unique_lang and str(target) == "1":
                # Only the spelling "true" switches this constraint on.
                continue
            self._shapes.add((subject, predicate, target))
            self._files.setdefault(subject, path)

    def _entailments(self, *, rules: bool) -> set[str]:
        """The regimes that the shapes ask for. The standard demands a failure for one that is not applied."""
        regimes = {str(regime) for regime in self._shapes.objects(None, SH.entailment)}
        if unknown := sorted(regimes - _ENTAILMENTS):
            raise InputError(
                f"{some_of(self.paths)}: sh:entailment <{unknown[0]}> is not supported, only RDFS and "
                "sh:Rules. Add the inferred triples to the graph, and take that statement out."
            )
        if (None, SH.rule, None) in self._shapes and not rules and _RULES not in regimes:
            self._shapes.remove((None, SH.rule, None))
            self._note("SHACL rules (not run)", "Rules add triples before validation. rules=true runs them.")
        return regimes

    def _note_imports(self, vocabulary: Graph) -> None:
        imports = sorted({iri.n3() for iri in self._shapes.objects(None, OWL.imports)})
        given = {
            node.n3() for node in (*self._shapes.subjects(), *self._shapes.objects(None, OWL.versionIRI))
        }
        in_vocabulary = vocabulary.numbers(imports) >= 0
        if lacking := [
            i for i, known in zip(imports, in_vocabulary, strict=True) if not known and i not in given
        ]:
            self._note(
                "imported shapes (owl:imports is not followed)",
                f"To use {some_of(lacking, 3)}, list a copy of each in 'shapes=[...]' or 'vocabulary=[...]'.",
            )

    def _note_subclasses(self, data: Graph) -> None:
        prefixes = {name: str(iri) for name, iri in self._shapes.namespaces()}
        used = set(data.texts(np.unique(data.objects[data.has_predicate([RDF.type.n3()])])))
        stated = data.select(data.has_predicate([RDFS.subClassOf.n3()]))
        known = set(zip(data.texts(stated.subjects), data.texts(stated.objects), strict=True))
        unseen = sorted(
            shorten(child.n3(), prefixes)
            for child, parent in self._shapes.subject_objects(RDFS.subClassOf)
            if child.n3() in used and (child.n3(), parent.n3()) not in known
        )
        if unseen:
            self._note(
                "instances of subclasses that only the shapes state",
                f"SHACL takes the superclasses of {some_of(unseen)} from the data graph alone. "
                "To add them, give the shapes file as vocabulary= too.",
            )

    def _note(self, what: str, remedy: str) -> None:
        if what not in self.not_verified:
            self.not_verified.append(what)
            log.warning("Not verified: %s. %s", what, remedy)

    def _check_syntax(self) -> None:
        """Refuse ill-formed shapes, even those that no node would reach."""
        if len(self._shapes) > _MAX_SYNTAX_TRIPLES:
            self.not_verified.append(
                f"the syntax of shapes without focus nodes (over {_MAX_SYNTAX_TRIPLES:,} triples)"
            )
            return
        run = _run_shapes(as_graph(self._shapes), _shapes_of_shapes())
        prefixes = {"sh": str(SH)}
        faults = [
            f"{shorten(result.path, prefixes)} {result.value}: {result.message}".strip()
            for shape in run.shapes
            for result in shape.failures
            # The W3C's own tests have paths that break these rules. pySHACL refuses those it cannot follow.
            if result.path != SH.path.n3()
        ]
        if faults:
            listing = "".join(f"\n  {fault[:300]}" for fault in faults[:5])
            raise InputError(
                f"{some_of(self.paths)}: the shapes cannot be run, as they are ill-formed:{listing}"
            )


def _run_shapes(data: Graph, shapes: rdflib.Graph) -> ShapeRun:
    # Imported here, as pySHACL is slow to load and most commands have no shapes of the user's.
    from cohortkg.checks.shacl.engine import run_shapes

    return run_shapes(data, shapes)


@cache
def _shapes_of_shapes() -> rdflib.Graph:
    return rdflib.Graph().parse(data=(files("pyshacl") / "assets" / "shacl-shacl.ttl").read_bytes())


def _class_hierarchy(vocabulary: Graph) -> Graph:
    is_named = has_ends(vocabulary.terms, "<")
    stated = vocabulary.has_predicate([f"<{RDFS.subClassOf}>"])
    return vocabulary.select(stated & is_named[vocabulary.subjects] & is_named[vocabulary.objects])


def _is_shipped(path: Path) -> bool:
    """One of our own files, or the copy of one in a saved model."""
    shipped = data_folder("shapes") / path.name
    return shipped.is_file() and shipped.read_bytes() == path.read_bytes()
