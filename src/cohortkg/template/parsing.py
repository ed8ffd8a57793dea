"""Read `patterns.trig`: each named graph is a pattern, whose terms may hold placeholders."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pyoxigraph

from cohortkg.cohort.features import CODE_SYSTEMS, GROUPS, KINDS
from cohortkg.errors import InputError
from cohortkg.files.rdf import open_rdf
from cohortkg.template.placeholders import BASE, PLACEHOLDERS, TIME_COLUMNS, VARIABLES, XSD
from cohortkg.template.terms import NEEDS, RDF_TYPE, Term, Triple, spell

__all__ = [
    "MAX_PATTERN_TRIPLES",
    "MAX_TEMPLATE_BYTES",
    "MAX_TEMPLATE_TRIPLES",
    "PATTERN_NAMESPACES",
    "PatternReader",
    "local_name",
]

MAX_TEMPLATE_BYTES = 1_000_000
MAX_TEMPLATE_TRIPLES = 5_000
MAX_PATTERN_TRIPLES = 200

PATTERN_NAMESPACES = [f"{BASE}{name}#" for name in ("pattern", "record", "var", "own", "earlier", "later")]
_PATTERN, _RECORD, _VAR, _OWN, _EARLIER, _LATER = PATTERN_NAMESPACES
_REFINABLE = (*KINDS, "observation", "concept", "timed", "ordered")
_MOVE_IT = "Move it to the pattern that has it."
_REMEDIES = {
    "patient": "Only var:patient, own: nodes and fixed terms belong to a patient as a whole.",
    "encounter": "Only the patient, the encounter's own nodes and times, and fixed terms belong to it.",
    "order": "Link a node of the earlier event to one of the later, as in earlier:x time:before later:x.",
}
_NAME = rf"(?:{'|'.join(sorted({*PLACEHOLDERS, *VARIABLES}))})\b"
# A placeholder as other languages write one: ${label}, $label, {label}, {{ label }}, %(label)s, "var:label".
_OTHER_SYNTAX = re.compile(
    rf"\$\{{[^}}]*\}}|\$(?: *[(\[{{] *)?{_NAME}|\{{+ *{_NAME} *\}}+|%\({_NAME}\)|\bvar:{_NAME}"
)
_DATATYPES = {
    "value": ("double", "float", "decimal", "integer"),
    **dict.fromkeys((*TIME_COLUMNS, "time_or_admission"), ("dateTime", "date")),
    "untimed": ("boolean",),
}
_ALLOWED = {
    "patient": {"patient"},
    "encounter": {"patient", "encounter", "encounter_start", "encounter_end"},
    "order": {"observation", "later"},
}
_NEEDABLE = ("value", "category", "unit", "code", "feature_code", *TIME_COLUMNS, "untimed")


def local_name(iri: str) -> str:
    """The last part of an IRI, with or without its angle brackets.

    >>> local_name("<http://www.w3.org/2006/time#before>")
    'before'
    """
    return re.split(r"[/#=]", iri.strip("<>").rstrip("/#"))[-1]


class PatternReader:
    """Reads the files of a template, parent first. A blank node's label means one node in all of them.

    Args:
        instances: The IRI of a patient's node, with the placeholders `$(node)` and `$(id)`.
        patient_node: What `$(node)` is for the patient.
        groups, systems: Those that the manifest adds, which may then be tags.
    """

    def __init__(
        self, instances: str, patient_node: str, groups: Iterable[str] = (), systems: Iterable[str] = ()
    ) -> None:
        self._instances = instances
        self._groups, self._systems = (*GROUPS, *groups), (*CODE_SYSTEMS, *systems)
        self._nodes: dict[str, Term] = {}
        self._names = {patient_node, "record"}
        self.patient = self._instance(patient_node, "patient")
        self.record = self._instance("record", "observation")
        self.prefixes: dict[str, str] = {}
        self.spellings = {self.patient: "var:patient", self.record: "var:record"}

    def read(self, path: Path) -> dict[str, list[Triple]]:
        quads, labels = self._parse(path)
        self._name_blank_nodes(quads, labels)
        patterns: dict[str, list[Triple]] = defaultdict(list)
        for quad in quads:
            name, context = self._pattern_of(quad, path)
            place = f"{path}, pattern {name}"
            subject, predicate, target = (self._term(term, place) for term in quad.triple)
            triple = Triple(subject, predicate, target, context)
            _refuse_misplaced(triple, name, place, self._spelled)
            patterns[name].append(triple)
        return patterns

    def _spelled(self, term: Term) -> str:
        return spell(term, self.spellings, self.prefixes)

    def _parse(self, path: Path) -> tuple[list[pyoxigraph.Quad], set[str]]:
        if not path.is_file():
            raise InputError(
                f"{path} is missing. `cohortkg template new=NAME` starts a folder with all its files."
            )
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise InputError(
                f"{path} is over {MAX_TEMPLATE_BYTES:,} bytes. It should hold patterns, not data."
            )
        text = path.read_text(encoding="utf-8", errors="replace")
        try:
            # A relative IRI would put the template's path into every graph.
            with open_rdf(path, relative_iris=False) as parser:
                quads = list(islice(parser, MAX_TEMPLATE_TRIPLES + 1))
        except InputError as error:
            number = getattr(error.__cause__, "lineno", None) or 0
            line = "".join(text.split("\n")[number - 1 : number]).strip()
            raise InputError(f"{error}\n    {line[:200]}".rstrip()) from error
        if len(quads) > MAX_TEMPLATE_TRIPLES:
            raise InputError(
                f"{path} has over {MAX_TEMPLATE_TRIPLES:,} triples. It should hold only patterns."
            )
        self.prefixes |= parser.prefixes
        return quads, set(re.findall(r"_:([\w.-]*\w)", text))

    def _name_blank_nodes(self, quads: list[pyoxigraph.Quad], labels: set[str]) -> None:
        """Name a node by its label or else its type or incoming predicate, so its IRIs are stable."""
        hints, incoming, types = (dict[str, str]() for _ in range(3))
        scopes: dict[str, str] = {}
        for quad in quads:
            subject, predicate, target = quad.triple
            blank = [term.value for term in (subject, target) if isinstance(term, pyoxigraph.BlankNode)]
            for node in blank:
                hints.setdefault(node, local_name(predicate.value))
            if isinstance(target, pyoxigraph.BlankNode):
                incoming.setdefault(target.value, local_name(predicate.value))
            elif blank and str(predicate) == RDF_TYPE and not str(target).startswith(f"<{_VAR}"):
                types.setdefault(blank[0], local_name(str(target)))
            if str(quad.graph_name) == f"<{_PATTERN}patient>":
                scopes |= dict.fromkeys(blank, "patient")
            elif str(quad.graph_name) == f"<{_PATTERN}encounter>":
                scopes = dict.fromkeys(blank, "encounter") | scopes
        for node, hint in (hints | incoming | types).items():
            self._node(node, node if node in labels else hint, scopes.get(node, "observation"))

    def _node(self, key: str, hint: str, scope: str) -> Term:
        if key not in self._nodes:
            # No hyphen, as that separates the name from the identifier.
            stem = name = re.sub(r"\W", "_", hint, flags=re.ASCII)
            repeats = 1
            while name in self._names:
                repeats += 1
                name = f"{stem}{repeats}"
            self._names.add(name)
            self._nodes[key] = self._instance(name, scope)
            self.spellings[self._nodes[key]] = key if key.startswith("own:") else f"_:{name}"
        return self._nodes[key]

    def _instance(self, name: str, scope: str) -> Term:
        return Term(f"<{self._instances}>").renamed("node", name).renamed("id", f"$({scope})")

    def _pattern_of(self, quad: pyoxigraph.Quad, path: Path) -> tuple[str, Term | None]:
        graph = str(quad.graph_name).strip("<>")
        if not graph.startswith((_PATTERN, _RECORD)):
            raise InputError(
                f"{path}: the triple {quad.triple} lies outside every pattern. "
                f"Put it in a block such as pattern:quantity {{ ... }}, where pattern: is <{_PATTERN}>."
            )
        name = graph.partition("#")[2]
        stem, *refinements = name.split(".", 1)
        if stem not in _REFINABLE and name not in _ALLOWED:
            raise InputError(f"{path}: pattern:{name} is not one of {', '.join([*_REFINABLE, *_ALLOWED])}.")
        for tag in refinements[0].split(".") if refinements else []:
            is_word = tag in (*KINDS, *self._groups, "coded", "encounter")
            if not is_word and tag.partition("-")[0] not in (*self._systems, "UCUM"):
                raise InputError(
                    f"{path}: in pattern:{name}, {tag!r} is neither a group ({', '.join(self._groups)}), "
                    f"'coded', 'encounter', a code system ({', '.join(self._systems)}), a code such as "
                    "LOINC-8867-4 (with _ for a dot) nor a unit such as UCUM-mgperdL. The manifest can add "
                    "`feature_groups` and `code_systems`."
                )
        return name, self.record if graph.startswith(_RECORD) else None

    def _term(self, term: Any, place: str) -> Term:
        if isinstance(term, pyoxigraph.BlankNode):
            return self._nodes[term.value]
        if isinstance(term, pyoxigraph.Triple):
            raise InputError(f"{place}: the quoted triple {term} is not supported. Use a node of its own.")
        namespace, _, name = term.value.partition("#")
        if isinstance(term, pyoxigraph.NamedNode):
            if f"{namespace}#" == _VAR:
                return self._variable(name, place)
            if f"{namespace}#" == _OWN:
                return self._node(f"own:{name}", name, "patient")
            if f"{namespace}#" in (_EARLIER, _LATER):
                node = self.record if name == "record" else self._nodes.get(name)
                if node is None or "observation" not in node.placeholders:
                    raise InputError(
                        f"{place}: {self._spelled(Term(str(term)))} names no _:{name} of an observation."
                    )
                return node.renamed("observation", "$(later)") if f"{namespace}#" == _LATER else node
        return _checked(Term(str(term)), place)

    def _variable(self, name: str, place: str) -> Term:
        known = {"patient": self.patient, "record": self.record} | {k: Term(v) for k, v in VARIABLES.items()}
        if name not in known:
            raise InputError(f"{place}: var:{name} is not a placeholder. Use one of {', '.join(known)}.")
        return known[name]


def _checked(term: Term, place: str) -> Term:
    if misspelt := next(filter(None, map(_OTHER_SYNTAX.search, term.pieces[::2])), None):
        raise InputError(
            f"{place}: {misspelt[0]} in {term.text} would be written as it stands. "
            "Inside a literal or an IRI, write a placeholder as $(name), such as $(label)."
        )
    if unknown := sorted(term.placeholders - PLACEHOLDERS):
        raise InputError(
            f"{place}: $({unknown[0]}) in {term.text} is not a placeholder. "
            f"Use one of {', '.join(sorted(PLACEHOLDERS))}."
        )
    if not term.is_iri and "$(" in term.text.rpartition('"')[2]:
        raise InputError(f"{place}: the datatype of {term.text} holds a placeholder. Give a fixed one.")
    for placeholder, datatypes in _DATATYPES.items():
        if placeholder in term.placeholders and term.text not in (
            f'"$({placeholder})"^^<{XSD}{name}>' for name in datatypes
        ):
            raise InputError(
                f"{place}: in {term.text}, $({placeholder}) must be a whole literal of type "
                f"xsd:{' or xsd:'.join(datatypes)}, or a model could not read it. Write var:{placeholder}."
            )
    return term


def _refuse_misplaced(triple: Triple, pattern: str, place: str, spelled: Callable[[Term], str]) -> None:
    stem = pattern.partition(".")[0]
    for term in (triple.subject, triple.predicate):
        if not term.is_iri:
            raise InputError(f"{place}: {spelled(term)} is a literal, which can only be an object.")
    if not triple.predicate.is_shared:
        raise InputError(f"{place}: the predicate {spelled(triple.predicate)} differs between patients.")
    if triple.predicate == NEEDS and (
        not triple.subject.is_private
        or triple.subject.scope == "patient"
        or triple.object.text not in (VARIABLES[name] for name in _NEEDABLE)
    ):
        raise InputError(
            f"{place}: {' '.join(map(spelled, triple[:3]))} is no condition. Give a blank node of an "
            f"observation or encounter pattern:needs with one of var:{', var:'.join(_NEEDABLE)}."
        )
    allowed = set(_ALLOWED.get(stem, PLACEHOLDERS))
    allowed -= {"quantity": {"category"}, "category": {"value"}, "event": {"value", "category"}}.get(
        stem, set()
    )
    for term in triple.terms:
        if term.placeholders - allowed:
            raise InputError(f"{place}: {spelled(term)} has no meaning here. {_REMEDIES.get(stem, _MOVE_IT)}")
    ends = [*triple.subject.placeholders, *triple.object.placeholders]
    if stem == "order" and ends != ["observation", "later"]:
        raise InputError(f"{place}: {' '.join(map(spelled, triple[:3]))} orders nothing. {_REMEDIES[stem]}")
