"""Rewrite the ways of saying a thing that would hide it from a model. Each rewrite is counted."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import rdflib

from cohortkg.checks.landmarks import typed_times
from cohortkg.checks.needed import is_naming
from cohortkg.errors import InputError
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.contents import describes_terms
from cohortkg.graph.editing import with_objects, with_terms, with_triples
from cohortkg.graph.model import DEFAULT_GRAPH, Mask, Numbers, Positions, joined
from cohortkg.graph.outcomes import words_of
from cohortkg.graph.property_paths import path_triples
from cohortkg.graph.terms import CKG, PREFIXES, has_ends, matches
from cohortkg.template.parsing import local_name
from cohortkg.template.placeholders import XSD
from cohortkg.traversal import breadth_first

__all__ = ["listed_triples", "normalised", "referenced_nodes", "with_own_values"]

_FHIR = f"<{PREFIXES['fhir']}"
_RESOURCE = r"(?P<key>[A-Z][A-Za-z]+/[A-Za-z0-9.-]{1,64})(?:/_history/[^/]+)?"
_CODE_WORDS = {"id", "identifier", "code", "mrn", "zip", "postcode", "phone", "fax", "isbn"}
_VALUE_PREDICATE = r"(?i)[/#:]((has)?[_-]?(numeric)?[_-]?value|SIO_000300|inXSD\w+)>$"
_LIMIT = r'^"\s*(?:[<>]=?|≤|≥)\s*(-?\d*\.?\d+)\s*"(?:\^\^<[^<>]*>)?$'
# Among fewer whole numbers than this, measurements may well be all different.
_FEWEST_IDENTIFIERS = 50


def normalised(graph: Graph, codes: Sequence[str], numbers: Sequence[str], counts: Counter[str]) -> Graph:
    """Merge the named graphs, unroll lists, follow FHIR's references and give literals their datatypes.

    Args:
        codes, numbers: Property paths whose literals are codes, or numbers, whatever they look like.
    """
    graph = _with_references(_without_lists(_merged(graph, counts), counts), counts)
    is_code, is_number = listed_triples(graph, codes, "codes"), listed_triples(graph, numbers, "numbers")
    graph = _with_limits(_with_numbers(graph, is_code, is_number, counts), is_code, counts)
    return _with_times(graph, is_code, counts)


def listed_triples(graph: Graph, paths: Sequence[str], setting: str) -> Mask:
    """The last steps of the property paths that a setting lists. One that matches nothing is refused."""
    listed = np.zeros(len(graph), dtype=bool)
    for path in paths:
        if not (triples := path_triples(graph, path)).any():
            raise InputError(
                f"cohort.{setting} has {path}, which matches no triple. Check its spelling and namespace; "
                "`cohortkg describe` shows the graph's paths."
            )
        listed |= triples
    return listed


def referenced_nodes(graph: Graph, references: pa.Array) -> Numbers:
    """For each FHIR reference, such as `Patient/7`, the one node that it names; or -1."""

    def keys(texts: pa.Array, pattern: str) -> pd.Index:
        return pd.Index(pc.struct_field(pc.extract_regex(texts, pattern), "key").to_pandas())

    nodes = np.flatnonzero(graph.term_mask(graph.subjects))
    named = pd.Series(nodes, keys(graph.terms.take(nodes), f"^<.*/{_RESOURCE}>$"))
    # A resource without an IRI still states its type and its id.
    is_value = graph.has_predicate([f"{_FHIR}v>", f"{_FHIR}value>"])
    stated = [
        pd.DataFrame({near: graph.subjects[triples], far: graph.objects[triples]})
        for near, far, triples in (
            ("node", "type", path_triples(graph, "rdf:type")),
            ("node", "holder", graph.has_predicate([f"{_FHIR}id>", f"{_FHIR}Resource.id>"])),
            ("holder", "id", is_value),
        )
    ]
    own = stated[1].merge(stated[2]).merge(stated[0])
    spelled = zip(graph.texts(own["type"].to_numpy()), graph.texts(own["id"].to_numpy()), strict=True)
    by_id = pd.Series(own["node"].to_numpy(), [f"{local_name(kind)}/{id_[1:-1]}" for kind, id_ in spelled])
    known = pd.concat([named[named.index.notna()], by_id]).reset_index().drop_duplicates()
    known = known.drop_duplicates(known.columns[0], keep=False)
    found = pd.Index(known.iloc[:, 0]).get_indexer(keys(references, f"^(?:.*/)?{_RESOURCE}$"))
    by_key = np.append(known.iloc[:, 1].to_numpy(), -1)[found]
    by_iri = graph.numbers(joined(["<", references, ">"]))
    return np.where(by_iri >= 0, by_iri, by_key).astype(np.int32)


def with_own_values(graph: PatientGraph, counts: Counter[str]) -> PatientGraph:
    """Copy each shared node that stands for a value, as SPHN's quantities do, into the records that use it.

    A model reads a shared node as a name, so 54 years would be no nearer to 55 than to 90.
    """
    is_measured = ~np.isnan(graph.values) | ~np.isnan(graph.hours)
    stated = graph.shared[graph.subjects] & is_measured[graph.objects]
    stated &= matches(graph, graph.term_mask(graph.predicates[stated]), _VALUE_PREDICATE)[graph.predicates]
    is_value = graph.term_mask(graph.subjects[stated]) & ~graph.is_class
    uses = np.flatnonzero(graph.private[graph.subjects] & is_value[graph.objects])
    if not len(uses):
        return graph
    counts["shared node of a value copied into a record"] += len(uses)
    is_described = graph.term_mask(graph.objects[uses])[graph.subjects]
    extended, copies = with_terms(graph, [f"_:value{number}" for number in range(len(uses))])
    rows = pd.DataFrame({"node": graph.objects[uses], "copy": copies}).merge(
        pd.DataFrame({"node": graph.subjects[is_described], "triple": np.flatnonzero(is_described)})
    )
    triples, extended = rows["triple"].to_numpy(), with_objects(extended, uses, copies).select(~is_described)
    extended = with_triples(
        extended, rows["copy"].to_numpy(), graph.predicates[triples], graph.objects[triples]
    )
    return extended.with_patients(graph.patients)


def _merged(graph: Graph, counts: Counter[str]) -> Graph:
    """CARE-SM states an observation's time of the named graph that holds it, so the union must link the two.

    A graph's name is linked to the one node that heads it, if that name has links of its own.
    """
    if (contexts := graph.contexts) is None:
        return graph
    subjects, objects = graph.subjects, graph.objects
    is_linked = graph.term_mask(subjects[~graph.is_literal[objects] & ~describes_terms(graph)])
    home = np.full(len(graph.terms), DEFAULT_GRAPH, dtype=np.int32)
    home[subjects] = contexts
    for ends in (subjects, objects):
        home[ends[home[ends] != contexts]] = DEFAULT_GRAPH
    is_own = np.append(is_linked, False)[home] & ~graph.term_mask(contexts)
    heads = np.flatnonzero(is_own & ~graph.term_mask(objects[is_own[subjects]]))
    heads = heads[~pd.Index(home[heads]).duplicated(keep=False)]
    counts["named graph linked to the observation that it holds"] += len(heads)
    merged, (predicate,) = with_terms(graph.merged(), [f"<{CKG.inGraph}>"])
    return (
        with_triples(merged, heads, np.full(len(heads), predicate), home[heads])
        if len(heads)
        else graph.merged()
    )


def _without_lists(graph: Graph, counts: Counter[str]) -> Graph:
    """`:a :p (:b :c)` becomes `:a :p :b, :c`, or the last member would lie beyond any model's depth."""
    is_first, is_rest = (graph.has_predicate([f"<{name}>"]) for name in (rdflib.RDF.first, rdflib.RDF.rest))
    is_index = graph.has_predicate([f"{_FHIR}index>"])
    counts["position in a list left out"] += int(is_index.sum() + is_first.sum())
    if not is_first.any():
        return graph.select(~is_index) if is_index.any() else graph
    is_cell = graph.term_mask(np.r_[graph.subjects[is_first], graph.numbers([f"<{rdflib.RDF.nil}>"])])
    is_head = is_cell & ~graph.term_mask(graph.objects[is_rest])
    heads = breadth_first(graph.subjects[is_rest], graph.objects[is_rest], is_head).roots
    members = pd.DataFrame({"head": heads[graph.subjects[is_first]], "member": graph.objects[is_first]})
    has_list = is_cell[graph.objects] & ~is_rest
    rows = pd.DataFrame({"head": graph.objects[has_list], "triple": np.flatnonzero(has_list)}).merge(members)
    triples, kept = rows["triple"].to_numpy(), ~(is_cell[graph.subjects] | has_list | is_index)
    unrolled = with_triples(
        graph.select(kept), graph.subjects[triples], graph.predicates[triples], rows["member"].to_numpy()
    )
    # A list of lists has further heads among its members.
    nested = np.flatnonzero(is_first & is_cell[graph.objects])
    if len(nested):
        name = graph.texts(graph.predicates[triples[is_cell[rows["member"]]]][:1])
        raise InputError(f"The graph has a list of lists under {''.join(name)}. Give the inner lists a node.")
    return unrolled


def _with_references(graph: Graph, counts: Counter[str]) -> Graph:
    pattern = rf'^"(urn:uuid:[^"]+|([^" ]*/)?{_RESOURCE})"$'
    literals = np.flatnonzero(matches(graph, graph.is_literal, pattern))
    if not len(literals):
        return graph
    nodes = np.full(len(graph.terms), -1, dtype=np.int32)
    nodes[literals] = referenced_nodes(graph, pc.utf8_slice_codeunits(graph.terms.take(literals), 1, -1))
    triples = np.flatnonzero((nodes[graph.objects] >= 0) & (nodes[graph.objects] != graph.subjects))
    counts["reference in a literal read as a link"] += len(triples)
    return with_objects(graph, triples, nodes[graph.objects[triples]])


def _with_numbers(graph: Graph, is_code: Mask, is_number: Mask, counts: Counter[str]) -> Graph:
    spelled, typed = graph.literals.values(untyped=True), graph.values
    # SIO states an identifier with the same predicate as a measurement.
    is_identifier = graph.term_mask(graph.subjects[graph.has_predicate([f"<{PREFIXES['sio']}SIO_000020>"])])
    is_code = is_code | (is_identifier[graph.subjects] & ~is_number)
    is_plain = has_ends(graph.terms, '"', '"')[graph.objects]
    texts = pd.DataFrame({"predicate": graph.predicates[is_plain], "term": graph.objects[is_plain]})
    texts["value"] = spelled[texts["term"]]
    texts["is_padded"] = matches(graph, ~np.isnan(spelled), r'^"0\d')[texts["term"]]
    candidates = texts[texts["predicate"].isin(texts["predicate"][texts["value"].notna()].unique())]
    numeric = [
        own["predicate"].iloc[0] for _, own in candidates.groupby("predicate") if _measures(graph, own)
    ]
    is_number = is_number | (graph.term_mask(np.array(numeric, dtype=int))[graph.predicates] & ~is_code)
    to_number = np.flatnonzero(is_number & ~np.isnan(spelled)[graph.objects])

    is_typed = ~np.isnan(typed)[graph.objects]
    predicates = np.flatnonzero(graph.term_mask(graph.predicates[is_typed]))
    coding = [not _CODE_WORDS.isdisjoint(_words(graph, number)[-1:]) for number in predicates.tolist()]
    is_coding = graph.term_mask(predicates[np.array(coding, dtype=bool)])[graph.predicates]
    to_code = np.flatnonzero(is_typed & (is_code | (is_coding & ~is_number)))

    counts["number in a plain string read as a number"] += len(to_number)
    counts["number read as a code or an identifier"] += len(to_code)
    graph = _respelled(graph, to_number, r'^"\s*(\S+?)\s*"$', rf'"\1"^^<{XSD}double>')
    return _respelled(graph, to_code, r"\^\^<[^<>]*>$", "")


def _with_limits(graph: Graph, is_code: Mask, counts: Counter[str]) -> Graph:
    """A result beyond an assay's range, such as "<0.5", is read as that limit, as from OMOP and FHIR."""
    is_limit = matches(graph, graph.is_literal, _LIMIT)[graph.objects] & ~is_code
    if not is_limit.any():
        return graph
    holds_numbers = graph.term_mask(graph.predicates[~np.isnan(graph.values)[graph.objects]])
    triples = np.flatnonzero(is_limit & holds_numbers[graph.predicates])
    counts["value given as a limit, such as <5, read as the limit"] += len(triples)
    return _respelled(graph, triples, _LIMIT, rf'"\1"^^<{XSD}double>')


def _measures(graph: Graph, texts: pd.DataFrame) -> bool:
    """Whether the plain strings of one predicate are measurements, where they spell a number."""
    number, values = texts["predicate"].iloc[0], texts["value"].dropna()
    (predicate,) = graph.texts(np.array([number]))
    # FHIR gives every number its datatype, so its plain strings are codes.
    if (
        predicate.startswith(_FHIR)
        or is_naming(local_name(predicate))
        or {"source", *_CODE_WORDS} & {*_words(graph, number)}
    ):
        return False
    if matches(graph, graph.term_mask(np.array([number])), _VALUE_PREDICATE).any():
        return True
    is_identifier = len(values) >= _FEWEST_IDENTIFIERS and values.is_unique and (values % 1 == 0).all()
    return 2 * len(values) > len(texts) and not is_identifier and not texts["is_padded"].any()


def _words(graph: Graph, predicate: int) -> list[str]:
    return words_of(local_name(graph.texts(np.array([predicate]))[0]))


def _respelled(graph: Graph, triples: Positions, pattern: str, replacement: str) -> Graph:
    if not len(triples):
        return graph
    literals, inverse = np.unique(graph.objects[triples], return_inverse=True)
    texts = pc.replace_substring_regex(graph.terms.take(literals), pattern, replacement)
    graph, numbers = with_terms(graph, texts)
    return with_objects(graph, triples, numbers[inverse])


def _with_times(graph: Graph, is_code: Mask, counts: Counter[str]) -> Graph:
    literals = np.flatnonzero(matches(graph, graph.is_literal, r'^"\d{4}-\d\d-\d\d[^"]*"$'))
    if not len(literals):
        return graph
    graph, numbers = with_terms(graph, typed_times(graph.terms.take(literals)))
    typed = np.arange(len(graph.terms), dtype=np.int32)
    typed[literals] = numbers
    triples = np.flatnonzero((typed[graph.objects] != graph.objects) & ~is_code)
    counts["time in a plain string read as a time"] += len(triples)
    return with_objects(graph, triples, typed[graph.objects[triples]])
