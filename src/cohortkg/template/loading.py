"""A template folder: its manifest, and the template that it and its parents add up to."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import pyoxigraph
import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from cohortkg.cohort.features import check_group
from cohortkg.errors import InputError
from cohortkg.resources import data_folder
from cohortkg.storage import digest
from cohortkg.template.ontology import read_ontology, refuse_unknown_terms
from cohortkg.template.parsing import MAX_PATTERN_TRIPLES, MAX_TEMPLATE_BYTES, PatternReader
from cohortkg.template.placeholders import BASE, OWN_PREFIXES
from cohortkg.template.systems import CodeSystem, system_name
from cohortkg.template.terms import Term, Triple, spell

__all__ = [
    "DEFAULT_TEMPLATE",
    "MANIFEST",
    "PATTERNS",
    "Manifest",
    "Template",
    "load_shipped",
    "load_template",
    "shipped_templates",
    "template_files",
]

log = logging.getLogger(__name__)

MANIFEST, PATTERNS = "template.yaml", "patterns.trig"
DEFAULT_TEMPLATE = "sphn"
MAX_PARENTS = 10


class Manifest(BaseModel):
    """`template.yaml`. What it leaves out comes from the template that it extends.

    Attributes:
        extends: A shipped name or a path. This template's patterns are added to that one's.
        drop: Patterns of the parent to leave out first.
        verified: The release of a standard that graphs of this template were checked against. Not inherited.
        instances: The IRI of a patient's nodes.
        patient_node: What `$(node)` is in the patient's own IRI.
        order_within: Whether `time=relations` orders all of a patient's events, or those of a group.
        omits: What the schema cannot hold. The accounting check then accepts the loss and reports it.
        shapes: SHACL for the graph's structure, beside the manifest or in the shipped `shapes/`.
        ontology: Files beside the manifest that must define the terms used from their namespaces.
        code_systems: Further code systems, or other IRIs for the shipped ones. They add to the parent's.
        feature_groups: Further groups of features, which patterns may have as tags. Likewise added.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1]
    description: str = ""
    verified: str = ""
    extends: str | None = None
    drop: tuple[str, ...] = ()
    instances: str = Field(
        BASE + "data/$(node)-$(id)", pattern=r"^\w+:[^\s<>\"{}|\\^`$]*\$\(node\)[-/]\$\(id\)$"
    )
    patient_node: str = Field("patient", pattern=r"^[A-Za-z0-9_]+$")
    order_within: Literal["patient", "group"] = "patient"
    omits: tuple[Literal["time", "time_of_day", "repeats", "encounter_start", "encounter_end"], ...] = ()
    shapes: tuple[str, ...] = ()
    ontology: tuple[str, ...] = ()
    code_systems: dict[Annotated[str, AfterValidator(system_name)], CodeSystem] = {}
    feature_groups: tuple[Annotated[str, AfterValidator(check_group)], ...] = ()


@dataclass(frozen=True, eq=False)
class Template:
    """A schema, ready to lay out any cohort.

    Attributes:
        patterns: By name, such as `patient`, `quantity`, `quantity.age`, `timed` or `order`.
        patient: The term of a patient's own node.
        prefixes: As the pattern files declare them.
        spellings: How the pattern files write each node of a patient's record.
        ontologies: The files that its manifest and its parents' name.
    """

    name: str
    folder: Path
    manifest: Manifest
    patterns: dict[str, tuple[Triple, ...]]
    patient: Term
    prefixes: dict[str, str]
    shapes: tuple[Path, ...]
    spellings: dict[Term, str] = field(default_factory=dict)
    ontologies: tuple[Path, ...] = ()

    @cached_property
    def key(self) -> str:
        """Changes with anything that changes a graph or its checks, and not with a comment."""
        patterns = {
            name: [[t.text for t in triple.terms] for triple in ts] for name, ts in self.patterns.items()
        }
        settings = self.manifest.model_dump(include={"order_within", "omits"})
        if self.manifest.code_systems:
            settings |= self.manifest.model_dump(include={"code_systems"})
        return digest(patterns, self.patient.text, settings, *(path.read_bytes() for path in self.shapes))

    @cached_property
    def tags(self) -> frozenset[str]:
        """What the names of its patterns are qualified by, as `quantity.age` is by `age`."""
        return frozenset(tag for name in self.patterns for tag in name.split(".")[1:])

    @property
    def names_graphs(self) -> bool:
        return any(triple.context for triples in self.patterns.values() for triple in triples)

    @property
    def holds_encounters(self) -> bool:
        return "encounter" in self.patterns

    @property
    def source(self) -> Path:
        """The file to name in a message about a pattern."""
        return self.folder / PATTERNS

    def spell(self, term: Term) -> str:
        """A term as the pattern files write it, for messages and diagrams."""
        return spell(
            term,
            self.spellings,
            OWN_PREFIXES | self.prefixes,
        )


def shipped_templates() -> list[str]:
    return sorted(path.parent.name for path in data_folder("templates").glob(f"*/{MANIFEST}"))


def load_shipped(name: str) -> Template:
    """A shipped template, whatever folders the user has."""
    return load_template(data_folder("templates") / name)


def load_template(template: str | Path | Template, name: str | None = None) -> Template:
    """Load a shipped template by its name, or a user's own by the path of its folder.

    Where a name is both, the user's folder is taken and that is logged, so that shipping a new template
    changes nobody's results. Only the default's name always means the shipped one. A template that is
    already loaded is returned as it is.
    """
    if isinstance(template, Template):
        return template
    lineage = _lineage(_find(template, Path()))
    settings = {}
    for _, own in lineage:
        settings.update(own.model_dump(exclude_unset=True))
    settings["verified"] = lineage[-1][1].verified
    settings["code_systems"] = {k: system for _, own in lineage for k, system in own.code_systems.items()}
    settings["feature_groups"] = [group for _, own in lineage for group in own.feature_groups]
    manifest = Manifest.model_validate(settings)
    reader = PatternReader(
        manifest.instances, manifest.patient_node, manifest.feature_groups, manifest.code_systems
    )
    patterns: dict[str, tuple[Triple, ...]] = {}
    shapes: tuple[Path, ...] = ()
    ontologies = [read_ontology(folder / file) for folder, own in lineage for file in own.ontology]
    for folder, own in lineage:
        for dropped in own.drop:
            if patterns.pop(dropped, None) is None:
                raise InputError(
                    f"{folder / MANIFEST}: drop names {dropped!r}, which is no inherited pattern."
                )
        if own.extends is None or (folder / PATTERNS).exists():
            added = reader.read(folder / PATTERNS)
            refuse_unknown_terms(added, ontologies, folder / PATTERNS, reader.prefixes)
            for pattern, triples in added.items():
                patterns[pattern] = tuple(dict.fromkeys([*patterns.get(pattern, ()), *triples]))
                if len(patterns[pattern]) > MAX_PATTERN_TRIPLES:
                    raise InputError(
                        f"{folder / PATTERNS}: pattern:{pattern} has over {MAX_PATTERN_TRIPLES} triples. "
                        "A pattern describes one observation; leave the data to the cohort."
                    )
        if "shapes" in own.model_fields_set:
            shapes = tuple(_find_shapes(file, folder) for file in own.shapes)
    return Template(
        name or folder.name,
        folder,
        manifest,
        patterns,
        reader.patient,
        reader.prefixes,
        shapes,
        reader.spellings,
        tuple(ontology.path for ontology in ontologies),
    )


def template_files(template: Template) -> dict[str, bytes]:
    """A copy that needs no other file, by path. The template is in `0/`, its parent in `1/`, and so on.

    Its ontologies are left out: its terms have been checked against them, and they change no triple.
    """
    files: dict[str, bytes] = {}
    for number, (folder, own) in enumerate(reversed(_lineage(template.folder))):
        settings = own.model_dump(mode="json", exclude_unset=True, exclude={"ontology"})
        if own.extends is not None:
            settings["extends"] = f"../{number + 1}"
        if own.shapes:
            shapes = {
                f"shapes-{at}/{Path(file).name}": _find_shapes(file, folder)
                for at, file in enumerate(own.shapes)
            }
            files |= {f"{number}/{name}": path.read_bytes() for name, path in shapes.items()}
            settings["shapes"] = list(shapes)
        if (folder / PATTERNS).exists():
            files[f"{number}/{PATTERNS}"] = (folder / PATTERNS).read_bytes()
        files[f"{number}/{MANIFEST}"] = yaml.safe_dump(settings, sort_keys=False).encode()
    return files


def _find(template: str | Path, relative_to: Path) -> Path:
    folder = (relative_to / Path(template).expanduser()).resolve()
    if isinstance(template, str) and template in shipped_templates():
        shipped = data_folder("templates") / template
        if not (folder / MANIFEST).is_file() or folder == shipped.resolve():
            return shipped
        if template == DEFAULT_TEMPLATE:
            log.warning(f"{template} is the shipped default. For your own {folder}, write ./{template}.")
            return shipped
        log.warning(f"{template} is your template {folder}. To use the shipped one, rename that folder.")
    if not (folder / MANIFEST).is_file():
        names = ", ".join(shipped_templates())
        raise InputError(f"{folder} has no {MANIFEST}. Give a template's folder, or one of {names}.")
    return folder


def _lineage(folder: Path) -> list[tuple[Path, Manifest]]:
    lineage = [(folder, _read_manifest(folder / MANIFEST))]
    while (parent := lineage[0][1].extends) is not None:
        if len(lineage) > MAX_PARENTS:
            raise InputError(f"{folder / MANIFEST}: `extends` runs in a circle, or over {MAX_PARENTS} deep.")
        found = _find(parent, lineage[0][0])
        lineage.insert(0, (found, _read_manifest(found / MANIFEST)))
    return lineage


def _read_manifest(path: Path) -> Manifest:
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise InputError(f"{path} is over {MAX_TEMPLATE_BYTES:,} bytes. It should hold a few settings.")
    try:
        manifest = Manifest.model_validate(yaml.safe_load(path.read_bytes()))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(
            f"{path}: {key}: {problem['msg']}. The keys are {', '.join(Manifest.model_fields)}; "
            "this release reads `format: 1`."
        ) from error
    try:
        pyoxigraph.NamedNode(manifest.instances)
    except ValueError as error:
        raise InputError(f"{path}: instances: {manifest.instances!r} is not an IRI: {error}.") from error
    return manifest


def _find_shapes(file: str, folder: Path) -> Path:
    for path in (folder / file, data_folder("shapes") / file):
        if path.is_file():
            return path
    raise InputError(f"{folder / MANIFEST}: the shapes file {file!r} is not in {folder}.")
