"""Project OWL ontologies to a plain graph, the first step of OWL2Vec*. No reasoner runs."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import pyoxigraph
from pyoxigraph import BlankNode, Literal, NamedNode

from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.files.rdf import statements_of
from cohortkg.files.vocabularies import is_english

__all__ = ["ANNOTATIONS", "LABEL", "SUBCLASS", "SUPERCLASS", "TYPE", "TYPE_OF", "Projection", "project"]

RDF, RDFS = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/2000/01/rdf-schema#"
OWL, SKOS = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2004/02/skos/core#"
OBO = "http://www.geneontology.org/formats/oboInOwl#"
TYPE, SUBCLASS, LABEL = f"{RDF}type", f"{RDFS}subClassOf", f"{RDFS}label"
SUPERCLASS, TYPE_OF = (f"http://www.semanticweb.org/owl2vec#{name}" for name in ("superClassOf", "typeOf"))

_BUILT_IN = (RDF, RDFS, OWL, "http://www.w3.org/2001/XMLSchema#")
ANNOTATIONS = {
    LABEL,
    f"{RDFS}comment",
    *(SKOS + name for name in ("prefLabel", "altLabel", "definition")),
    *(f"{OBO}has{kind}Synonym" for kind in ("Exact", "Related", "Broad", "Narrow")),
    "http://purl.obolibrary.org/obo/IAO_0000115",
    "http://purl.org/dc/terms/description",
}
_PROPERTIES = {f"{OWL}ObjectProperty", f"{OWL}DatatypeProperty", f"{RDF}Property"}
_AXIOMS = {SUBCLASS, f"{OWL}equivalentClass", f"{RDFS}domain", f"{RDFS}range"}
_FILLERS = {f"{OWL}{name}" for name in ("someValuesFrom", "allValuesFrom", "onClass", "complementOf")}

Edge = tuple[str, str, str]


@dataclass(eq=False)
class Projection:
    """Entities and predicates are IRIs. A literal is its text after a quotation mark.

    Attributes:
        axioms: Each as a sentence in the Manchester syntax.
    """

    edges: set[Edge] = field(default_factory=set)
    axioms: set[tuple[str, ...]] = field(default_factory=set)

    def add_subclass(self, child: str, parent: str) -> None:
        if child != parent and not parent.startswith(_BUILT_IN) and not child.startswith(_BUILT_IN):
            self.edges |= {(child, SUBCLASS, parent), (parent, SUPERCLASS, child)}

    def add_type(self, individual: str, kind: str) -> None:
        if not kind.startswith(_BUILT_IN):
            self.edges |= {(individual, TYPE, kind), (kind, TYPE_OF, individual)}


def project(files: Sequence[Path]) -> Projection:
    """The rules of Chen et al., "OWL2Vec*: Embedding of OWL Ontologies" (2021). No import is followed."""
    statements = [statement for file in files for statement in statements_of(file)]
    projector = _Projector(statements)
    try:
        projector.project_expressions(statements)
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"A class expression in {some_of(file.name for file in files)} is not valid OWL ({error}). "
            "Check the files with an ontology editor."
        ) from error
    return projector.finish()


class _Projector:
    def __init__(self, statements: Sequence[pyoxigraph.Quad]) -> None:
        self._result = Projection()
        self._said: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for subject, predicate, target, _ in statements:
            if isinstance(subject, NamedNode) and is_english(target):
                self._said[predicate.value].add(
                    (subject.value, '"' * isinstance(target, Literal) + target.value)
                )
        self._properties = {name for name, kind in self._said[TYPE] if kind in _PROPERTIES}
        self._between_classes: set[Edge] = set()
        self._ends: dict[str, dict[str, set[str]]] = {"domain": defaultdict(set), "range": defaultdict(set)}

    def project_expressions(self, statements: Sequence[pyoxigraph.Quad]) -> None:
        """What is said with restrictions, unions and intersections, as owlready2 reads them."""
        owl = import_extra("owlready2", "ontology")
        world = owl.World()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ontology = world.get_ontology("https://cohortkg.example/projected#")
                ontology.load(fileobj=io.BytesIO(self._expressions(statements)), format="ntriples")
            for named in list(world.classes()):
                for parent in named.is_a:
                    self._describe(named.iri, "SubClassOf", parent, owl)
                for twin in named.equivalent_to:
                    self._describe(named.iri, "EquivalentTo", twin, owl)
            for axiom in list(ontology.general_class_axioms()):
                for parent in _members(axiom.is_a, owl):
                    self._restrict(parent, axiom.left_side, owl)
                    for member in _members(getattr(axiom.left_side, "Classes", ()), owl):
                        if isinstance(axiom.left_side, owl.Or):
                            self._result.add_subclass(member, parent)
            for relation in list(world.object_properties()):
                for end, expressions in (("domain", relation.domain), ("range", relation.range)):
                    self._ends[end][relation.iri].update(_members(expressions, owl))
        finally:
            world.close()

    def finish(self) -> Projection:
        result, said = self._result, self._said
        for child, parent in said[SUBCLASS]:
            result.add_subclass(child, parent)
            result.axioms.add((child, "SubClassOf", parent))
        for first, second in said[f"{OWL}equivalentClass"]:
            result.add_subclass(first, second)
            result.add_subclass(second, first)
            result.axioms.add((first, "EquivalentTo", second))
        for first, second in said[same := f"{OWL}sameAs"]:
            result.edges |= {(first, same, second), (second, same, first)}
        for individual, kind in said[TYPE]:
            result.add_type(individual, kind)
            result.axioms.add((individual, "Type", kind))
        result.axioms = {axiom for axiom in result.axioms if not axiom[-1].startswith(_BUILT_IN)}

        asserted = {(s, relation, o) for relation in self._properties for s, o in said[relation]}
        result.axioms |= asserted
        named = {end: _by_subject(said[RDFS + end]) for end in self._ends}
        for relation in self._properties:
            domains, ranges = (self._ends[end][relation] | named[end][relation] for end in self._ends)
            self._between_classes.update(
                (first, relation, second)
                for first, second in product(domains, ranges)
                if not first.startswith(_BUILT_IN) and not second.startswith(_BUILT_IN)
            )
        for edges, place in ((self._between_classes, result.add_subclass), (asserted, result.add_type)):
            for first, relation, second in self._with_twins(edges):
                result.edges.add((first, relation, second))
                for node, end in ((first, "domain"), (second, "range")):
                    for kind in () if node.startswith('"') else named[end][relation]:
                        place(node, kind)
        result.edges |= {(s, name, o) for name in ANNOTATIONS for s, o in said[name] if o.startswith('"')}
        return result

    def _with_twins(self, edges: set[Edge]) -> Iterator[Edge]:
        equal, inverse = (
            _by_subject({*pairs, *((second, first) for first, second in pairs)})
            for pairs in (self._said[f"{OWL}equivalentProperty"], self._said[f"{OWL}inverseOf"])
        )
        for first, relation, second in edges:
            yield from ((first, twin, second) for twin in {relation, *equal[relation]})
            yield from ((second, twin, first) for twin in inverse[relation] if not second.startswith('"'))

    def _expressions(self, statements: Sequence[pyoxigraph.Quad]) -> bytes:
        """Only the anonymous classes, and a declaration of each name in them.

        Given the rest, owlready2 would fetch imports and run the Python modules that an ontology names.
        It also passes over a class that is not declared.
        """
        kept, classes, relations = [], set(), set()
        for subject, predicate, target, _ in statements:
            name = predicate.value
            if isinstance(subject, BlankNode) and name.startswith(_BUILT_IN) and name != f"{OWL}imports":
                if name in (*_FILLERS, *_AXIOMS, f"{RDF}first"):
                    classes.add(target)
                elif name == f"{OWL}onProperty":
                    relations.add(target)
                elif name == TYPE and target.value not in (f"{OWL}Class", f"{OWL}Restriction"):
                    continue
            elif name in _AXIOMS and isinstance(target, BlankNode):
                (relations if name in (f"{RDFS}domain", f"{RDFS}range") else classes).add(subject)
            else:
                continue
            kept.append(pyoxigraph.Triple(subject, predicate, target))
        for names, kind in ((classes - relations, "Class"), (relations, "ObjectProperty")):
            kept += [
                pyoxigraph.Triple(name, NamedNode(TYPE), NamedNode(OWL + kind))
                for name in names
                if isinstance(name, NamedNode) and not name.value.startswith(_BUILT_IN)
            ]
        self._properties |= {name.value for name in relations if isinstance(name, NamedNode)}
        return pyoxigraph.serialize(kept, format=pyoxigraph.RdfFormat.N_TRIPLES) or b""

    def _describe(self, named: str, keyword: str, expression: Any, owl: Any) -> None:
        if isinstance(expression, owl.Construct):
            self._result.axioms.add((named, keyword, *_spelled(expression, owl)))
            self._restrict(named, expression, owl)
            for member in _members([expression], owl):
                self._result.add_subclass(named, member)

    def _restrict(self, named: str, expression: Any, owl: Any) -> None:
        if isinstance(expression, owl.LogicalClassConstruct):
            for part in expression.Classes:
                self._restrict(named, part, owl)
        elif isinstance(expression, owl.Restriction) and expression.type != owl.VALUE:
            is_inverse = isinstance(expression.property, owl.Inverse)
            relation = (expression.property.property if is_inverse else expression.property).iri
            for filler in _members([expression.value], owl):
                self._between_classes.add(
                    (filler, relation, named) if is_inverse else (named, relation, filler)
                )


def _members(expressions: Sequence[Any], owl: Any) -> Iterator[str]:
    """The named classes among some expressions, and within their unions and intersections."""
    for expression in expressions:
        if isinstance(expression, owl.LogicalClassConstruct):
            yield from _members(expression.Classes, owl)
        elif isinstance(expression, owl.ThingClass) and not expression.iri.startswith(_BUILT_IN):
            yield expression.iri


def _spelled(expression: Any, owl: Any) -> list[str]:
    """In the Manchester syntax, without brackets, numbers and datatypes."""
    if isinstance(expression, owl.LogicalClassConstruct):
        joint = "or" if isinstance(expression, owl.Or) else "and"
        return [token for part in expression.Classes for token in (joint, *_spelled(part, owl))][1:]
    if isinstance(expression, owl.Not):
        return ["not", *_spelled(expression.Class, owl)]
    if isinstance(expression, owl.Inverse):
        return ["inverse", *_spelled(expression.property, owl)]
    if isinstance(expression, owl.Restriction):
        keywords = {
            owl.SOME: "some",
            owl.ONLY: "only",
            owl.MIN: "min",
            owl.MAX: "max",
            owl.EXACTLY: "exactly",
        }
        keyword = keywords.get(expression.type, "value")
        return [*_spelled(expression.property, owl), keyword, *_spelled(expression.value, owl)]
    iri = getattr(expression, "iri", OWL)
    return [] if iri.startswith(_BUILT_IN) else [iri]


def _by_subject(pairs: set[tuple[str, str]]) -> dict[str, set[str]]:
    grouped = defaultdict(set)
    for subject, target in pairs:
        grouped[subject].add(target)
    return grouped
