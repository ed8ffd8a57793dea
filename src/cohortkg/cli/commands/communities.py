"""Find communities of patients and diseases, and the spectral split inside each.

    cohortkg communities                                # invented notes with six planted syndromes
    cohortkg communities edges=F out=DIR                # a row per patient and disease
    cohortkg communities notes=F terms=F                # notes and a term list, offline
    cohortkg communities notes=F ner.model=NAME         # notes and a Hugging Face model
    cohortkg communities cohort=table cohort.path=F     # a cohort's categories and events

DIR/report/ holds aggregates only. DIR/private/ holds memberships, the explorer page and the exports.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cli.config import Invocation, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError, import_extra
from cohortkg.storage import OutputFolder, write_csv

if TYPE_CHECKING:
    from cohortkg.communities import Network
    from cohortkg.communities.notes import Finder, Layout, Notes

__all__ = ["run"]

Config = dict[str, Any]

_LAYOUT = ("columns", "header", "encoding", "separator", "sheet", "first_row")
_ANALYSIS = ("method", "resolution", "seeds", "seed", "laplacian", "depth")
_PRINTED = 20


def run(invocation: Invocation) -> int:
    config = invocation.config()
    import_extra("igraph", "communities")
    from cohortkg.communities import analyse
    from cohortkg.communities.export import Export, write_exports
    from cohortkg.report.communities import community_table, findings, warnings, write_report
    from cohortkg.report.communities.private import write_explorer, write_tables

    _refuse_idle_settings(config)
    options = typed_arguments(analyse, {key: config[key] for key in _ANALYSIS})
    formats = typed(listed(config["export"] or None), list[Export], "export")
    folder = OutputFolder.open(str(config["out"]), "communities")
    network, method, unwritten = _network(config, folder)
    analysis = analyse(network, **options)
    invented = all(config.get(source) is None for source in ("edges", "notes", "cohort"))
    write_report(analysis, folder, method=method, invented=invented)
    write_tables(analysis, folder.private)
    write_explorer(analysis, folder.private / "explorer.html")
    write_exports(analysis, folder.private, formats)

    for what, count in network.cleaning.items():
        print(f"{what}: {count:,}")
    if len(table := community_table(analysis)):
        print_table(table.head(_PRINTED))
    print(*findings(analysis), *warnings(analysis), sep="\n")
    print(f"\nReport: {folder.report / 'index.html'}\nExplorer: {folder.private / 'explorer.html'}")
    if unwritten:
        print(f"The endpoint failed for {unwritten:,} notes. Run the same command to ask for those again.")
    return 1 if unwritten else 0


def _refuse_idle_settings(config: Config) -> None:
    """A setting that another makes pointless is more likely a mistake than a wish."""
    given = {
        **config,
        "ner.model": config["ner"]["model"],
        "generate.endpoint": config["generate"]["endpoint"],
    }
    exclusive = [("edges", "notes", "cohort", "generate.endpoint"), ("terms", "ner.model")]
    exclusive += [(source, key) for source in ("edges", "cohort") for key in ("terms", "ner.model", "merges")]
    for keys in exclusive:
        if len(named := [key for key in keys if given.get(key) is not None]) > 1:
            raise InputError(f"{named[0]}= and {named[1]}= do not go together. Leave one out.")
    if config["names"] is not None and config["edges"] is None:
        raise InputError("names= names the diseases of edges=. For notes, rename diseases with merges=.")
    if (config["generate"]["endpoint"] is None) != (config["generate"]["model"] is None):
        raise InputError("Give both generate.endpoint=URL and generate.model=NAME.")


def _network(config: Config, folder: OutputFolder) -> tuple["Network", dict[str, str], int]:
    """The network, how it was made, and how many notes an endpoint still owes."""
    from cohortkg.communities import Network, read_edges, read_names

    if config.get("cohort") is not None:
        network = Network.from_cohort(create(config, "cohort").cohort)
        return network, {"Edges": "A cohort's events, and the levels of its categories."}, 0
    if config["edges"] is None:
        return _from_notes(config, folder)
    ignore_case = typed(config["ignore_case"], bool | None, "ignore_case")
    network = read_edges(str(config["edges"]), _layout(config), ignore_case=ignore_case)
    if config["names"] is not None:
        names = read_names(str(config["names"]), _layout(config, "names_layout"))
        if names.keys().isdisjoint(network.diseases):
            raise InputError(
                f"{config['names']} names none of the diseases, such as {network.diseases[0]!r}. "
                "Choose its columns with 'names_layout.columns=[IDENTIFIER,NAME]'."
            )
        network = network.named(names)
    return network, {"Edges": "Read from a file."}, 0


def _from_notes(config: Config, folder: OutputFolder) -> tuple["Network", dict[str, str], int]:
    from cohortkg.communities import Network
    from cohortkg.communities.notes import extract, read_merges, read_notes, write_merges
    from cohortkg.communities.notes.merging import refuse_overwriting_edits

    options = typed_arguments(extract, {key: config[key] for key in ("context", "threshold")})
    table = folder.private / "merges.csv"
    given = None if config["merges"] is None else Path(str(config["merges"])).expanduser()
    corrections = read_merges(given, _layout(config, "merges_layout")) if given else None
    if given and table.exists() and given.samefile(table):
        # The user's corrections live in that file now, so it is theirs.
        table = table.with_name("merges-applied.csv")
    refuse_overwriting_edits(table)
    notes = None if config["notes"] is None else read_notes(str(config["notes"]), _layout(config))
    # Before any note is paid for, in case the model does not load.
    finder, found_by = _finder(config, folder)
    source, unwritten = "Read from a file.", 0
    if notes is None:
        notes, source, unwritten = _generated(config, folder)
    extraction = extract(notes, finder, corrections=corrections, **options)
    write_merges(table, extraction.merges)
    write_csv(folder.private / "mentions.csv", extraction.mentions.drop(columns="note"))
    write_csv(folder.private / "edges.csv", extraction.edges)
    context = "Negated, hypothetical and family mentions make " + (
        "no edge." if options["context"] else "edges too."
    )
    network = Network.create(extraction.edges, patients=notes.patients, cleaning=extraction.cleaning)
    return network, {"Notes": source, "Mentions": f"{found_by} {context}"}, unwritten


def _finder(config: Config, folder: OutputFolder) -> tuple["Finder", str]:
    from cohortkg.communities.notes import DEFAULT_MODEL, TermList, TokenClassifier, read_terms
    from cohortkg.communities.notes.synthetic import SYNTHETIC_TERMS

    if config["terms"] is not None:
        return read_terms(str(config["terms"]), _layout(config, "terms_layout")), "Found with a term list."
    if config["notes"] is None and config["generate"]["endpoint"] is None and config["ner"]["model"] is None:
        return TermList(SYNTHETIC_TERMS), "Found with the generator's own terms."
    settings = {**config["ner"], "model": config["ner"]["model"] or DEFAULT_MODEL}
    options = typed_arguments(TokenClassifier, settings, "ner.")
    name = "a model in a folder" if Path(options["model"]).expanduser().is_dir() else options["model"]
    return TokenClassifier(**options, cache=folder.private / "entities.sqlite"), f"Found by {name}."


def _generated(config: Config, folder: OutputFolder) -> tuple["Notes", str, int]:
    from cohortkg.communities.notes import Notes
    from cohortkg.communities.notes.endpoint import Endpoint, generate_notes
    from cohortkg.communities.notes.synthetic import synthetic_notes

    settings = config["generate"]
    patients, seed, workers = (
        typed(settings[key], int, f"generate.{key}") for key in ("patients", "seed", "workers")
    )
    if settings["endpoint"] is None:
        table, source = synthetic_notes(patients, seed=seed).table, "Invented, with six planted syndromes."
    else:
        timeout = typed(settings["timeout"], float, "generate.timeout")
        key = os.environ.get("COHORTKG_API_KEY")
        endpoint = Endpoint(str(settings["endpoint"]), str(settings["model"]), key, timeout)
        table = generate_notes(
            endpoint, folder.private / "generated", patients=patients, seed=seed, workers=workers
        )
        source = "Invented by a language model."
    written = table["note"] != ""
    write_csv(folder.private / "notes.csv", table[written])
    return Notes.create(table), source, int((~written).sum())


def _layout(config: Config, section: str | None = None) -> "Layout":
    from cohortkg.communities.notes import Layout

    settings, prefix = (
        (config[section], f"{section}.") if section else ({key: config[key] for key in _LAYOUT}, "")
    )
    return Layout(**typed_arguments(Layout, settings, prefix), prefix=prefix)
