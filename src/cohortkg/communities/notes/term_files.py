"""Read a term list from a text file, a table, an ICD table, or an OBO or OWL ontology."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cohortkg.communities.notes.table_file import TableFile, TableLike
from cohortkg.communities.notes.terms import TermKey, TermList, term_key
from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells
from cohortkg.files.cells import words
from cohortkg.files.vocabularies import VocabularyTerm, read_vocabulary, short_id

__all__ = ["read_terms"]

log = logging.getLogger(__name__)

_RDF_ENDINGS = (".nt", ".owl", ".rdf", ".ttl")
# HPO's phenotypic abnormalities, and the diseases of Mondo and the Disease Ontology. Other branches hold
# words such as "Severe" and "Left".
_DISEASE_ROOTS = ("HP:0000118", "MONDO:0000001", "DOID:4")
_ICD_LABELS = ("label", "long title", "long description", "description", "title", "name", "display")
# External causes and reasons for contact: "Bus", "Fall", "Family history of ...".
_ICD_NOT_DISEASES = tuple("VWXYZ")
_ICD_UNSPECIFIED = re.compile(r"^unspecified |,? (?:unspecified|nos|not elsewhere classified)$", re.I)


def read_terms(table: TableLike, roots: Sequence[str] = ()) -> TermList:
    """Read a term list. The file's ending and a table's columns say which kind it is.

    Args:
        table: One of these:
            - a `.txt` file with a term on each line;
            - a table with a column `term` (or else its first), and perhaps a column `disease`;
            - an ICD table, with a column of codes, a column of labels, and perhaps `synonyms`;
            - an OBO or OWL file, of which the labels and exact synonyms are read.
        roots: The classes of an ontology whose descendants are wanted, or the starts of the ICD codes.
    """
    table = TableFile.of(table)
    ending = Path(table.path.name.lower().removesuffix(".gz")).suffix if table.path else ""
    if table.path and ending in (".obo", *_RDF_ENDINGS):
        found = read_vocabulary(table.path)
        entries = {name: term for name, term in found.items() if term.label and not term.is_obsolete}
        terms = _terms_of(_descendants(entries, roots, table), table)
    else:
        # A text file is split on a character that no text has, as terms hold commas.
        cells = (replace(table, header=False, separator="\x1f") if ending == ".txt" else table).read()
        if icd_columns := _icd_columns(cells):
            terms = _terms_of(_icd_entries(cells, *icd_columns, roots), table)
        elif roots:
            raise InputError(f"term_roots chooses from an ontology or an ICD table, and {table} is neither.")
        else:
            terms = _listed_terms(cells, has_header=table.header and ending != ".txt")
    try:
        return TermList(terms)
    except InputError as error:
        raise InputError(f"{table}: {error}") from error


def _listed_terms(cells: Cells, *, has_header: bool) -> dict[str, str]:
    columns = [column for column in cells.frame.columns if column != "row id"] or ["row id"]
    column = cells.find("term") or columns[0]
    if has_header and len(columns) == 1 and not any(map(cells.find, ("term", "terms", "disease"))):
        raise InputError(
            f"{cells.path}: {column!r} could be a term or the column's name. "
            "Put the word term in the first row, or save the list as a .txt file."
        )
    named = cells.find("disease")
    names = cells.frame[named] if named and named != column else [""] * len(cells.frame)
    terms: dict[str, str] = {}
    for row, term, name in zip(cells.frame.index, cells.frame[column], names, strict=True):
        if name and terms.get(term) not in (None, "", name):
            raise InputError(f"{cells.path}, row {row}: {term!r} is already named {terms[term]!r}. Keep one.")
        if term:
            terms[term] = name or terms.get(term, "")
    return terms


def _descendants(
    entries: Mapping[str, VocabularyTerm], roots: Sequence[str], table: TableFile
) -> list[VocabularyTerm]:
    """The roots that the user chose and all below them. By default, what lies below a known root."""
    chosen = [short_id(root) for root in roots]
    if unknown := [root for root in chosen if root not in entries]:
        raise InputError(
            f"term_roots names {some_of(unknown)}, which {table} lacks. Its classes look like "
            f"{some_of(entries, 1)}."
        )
    frontier = chosen or [root for root in _DISEASE_ROOTS if root in entries]
    if not frontier:
        log.warning(f"{table}: every class counts as a disease. 'term_roots=[ID]' chooses a branch.")
        return [entries[name] for name in sorted(entries)]
    log.info(f"{table}: using the classes below {some_of(frontier)}.")
    children = defaultdict(list)
    for name, entry in entries.items():
        for parent in entry.parents:
            children[parent].append(name)
    reached = set(chosen)
    while frontier:
        frontier = list({child for name in frontier for child in children[name]} - reached)
        reached.update(frontier)
    return [entries[name] for name in sorted(reached)]


def _icd_columns(cells: Cells) -> tuple[str, str] | None:
    """The columns of codes and of labels, if this is an ICD table."""
    code = next((name for name in cells.frame.columns if "code" in words(name)), None)
    label = next(filter(None, map(cells.find, _ICD_LABELS)), None)
    return (code, label) if code and label and not cells.find("term") else None


def _icd_entries(cells: Cells, code: str, label: str, roots: Sequence[str]) -> Iterator[VocabularyTerm]:
    """ICD puts optional words in parentheses, and synonyms in square brackets."""
    codes = cells.frame[code].str.upper().str.replace(".", "")
    starts = tuple(root.upper().replace(".", "") for root in roots)
    if unknown := [start for start in starts if not codes.str.startswith(start).any()]:
        raise InputError(f"term_roots names {some_of(unknown)}, and no code of {cells.path} starts so.")
    rows = cells.frame[codes.str.startswith(starts) if starts else ~codes.str.startswith(_ICD_NOT_DISEASES)]
    if not starts and len(rows) < len(codes):
        log.info(f"{cells.path}: left out {len(codes) - len(rows):,} codes in V to Z, which are no diseases.")
    column = cells.find("synonyms") or cells.find("synonym")
    for text, listed in zip(rows[label], rows[column] if column else [""] * len(rows), strict=True):
        plain = re.sub(r" ?\[[^\]]*\]", "", text)
        name, in_full = (
            _ICD_UNSPECIFIED.sub("", " ".join(re.sub(optional, "", plain).split()))
            for optional in (r" ?\([^)]*\)", r"[()]")
        )
        # Only a bracket at the end stands for the whole label: "Zoster [herpes zoster]". One word in it is
        # a fragment, unless it is an abbreviation: "[Wells]" would match every "well".
        bracketed = re.findall(r"\[([^\] ]+ [^\]]+|[A-Z]+)\]$", text)
        yield VocabularyTerm(
            name[:1].upper() + name[1:], [in_full, *bracketed, *re.split(r"\s*[|;]\s*", listed)]
        )


def _terms_of(entries: Iterable[VocabularyTerm], table: TableFile) -> dict[str, str]:
    """Each term with the label of its disease. Labels outrank synonyms, and a shared synonym is dropped."""
    labels: dict[TermKey, str] = {}
    synonyms: dict[TermKey, dict[str, str]] = defaultdict(dict)
    for label, others, *_ in entries:
        if key := term_key(label):
            name = labels.setdefault(key, label)
            for synonym in set(others) - {label}:
                if other := term_key(synonym):
                    synonyms[other][name] = synonym
    terms = {label: label for label in labels.values()}
    further = [meanings for key, meanings in synonyms.items() if key not in labels]
    unambiguous = {
        term: name for meanings in further if len(meanings) == 1 for name, term in meanings.items()
    }
    log.info(
        f"{table}: {len(terms):,} diseases and {len(unambiguous):,} synonyms. Left out "
        f"{len(further) - len(unambiguous):,} synonyms that mean several diseases."
    )
    return terms | unambiguous
