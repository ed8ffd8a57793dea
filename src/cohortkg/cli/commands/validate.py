"""Check a graph for leaks, and for what a model could not reach.

    cohortkg validate cohort=table cohort.path=F cohort.outcome=COL schema=caresm    # builds the graph
    cohortkg validate graph=graph.nt schema=caresm layers=4                          # one that was built here
    cohortkg validate graph=FOLDER patient_class=sio:SIO_000498 layers=4 shapes=F    # one built elsewhere

A graph is .nt, .nq, .ttl, .trig, .rdf or .jsonld, with or without .gz. A term is a whole IRI or a prefixed
name. The exit status is 1 if a check fails. The SHACL report names nodes, so it goes to OUT/private.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError, some_of
from cohortkg.storage import OutputFolder, remove, write_csv, write_text

if TYPE_CHECKING:
    import pandas as pd

    from cohortkg.checks import Checks, Finding, GraphVerification, Verification

__all__ = ["run"]

_NO_LANDMARK = "Times were not checked: no landmark."
_SHORT_TABLE = 15
_ROWS_SHOWN = 40
_FOR_FILES = ("patient_class", "landmark", "admission", "value_predicates")
_LISTS = ("graph", "outcome_terms", "shapes", "vocabulary", "value_predicates")


@dataclass(frozen=True, kw_only=True)
class _Settings:
    layers: int | None
    direction: Literal["toward", "published", "both"]
    outcome_terms: tuple[str, ...]
    shapes: tuple[Path, ...]
    vocabulary: tuple[Path, ...]
    graph: tuple[Path, ...]
    patient_class: str | None
    landmark: float | str | None
    admission: str | None
    value_predicates: tuple[str, ...]


def run(invocation: Invocation) -> int:
    from cohortkg.checks import Checks

    config = invocation.config()
    own = {
        key: value
        for key, value in config.items()
        if key not in ("cohort", "schema", "time", "checks", "out")
    }
    settings = _Settings(**typed_arguments(_Settings, own | {key: listed(own[key]) for key in _LISTS}))
    checks = Checks(
        allow=typed(listed(config["checks"]["allow"]), tuple[str, ...], "checks.allow"),
        diagnostic=typed(config["checks"]["diagnostic"], bool, "checks.diagnostic"),
        outcome_terms=settings.outcome_terms,
        shapes=settings.shapes,
        vocabulary=settings.vocabulary,
    )
    given = {override.lstrip("+~").partition("=")[0].partition(".")[0] for override in invocation.overrides}
    _refuse_unused(settings, given)
    folder = OutputFolder.open(str(config["out"]), "validate")
    # A run that stops early must not leave an earlier verdict behind.
    for name in ("validation.ttl", "shapes.csv", "reach.csv"):
        remove(folder.private / name)

    check = _check_files if settings.graph else _check_cohort
    result, findings, reach = check(config, settings, checks)
    _print_shapes(result, folder)
    write_csv(folder.private / "reach.csv", reach)
    write_text(folder.private / "validation.ttl", result.report.serialize(format="turtle"))
    print(
        f"SHACL report: {folder.private / 'validation.ttl'}\nWhole tables: shapes.csv and reach.csv beside it"
    )
    let_through = checks.gate(findings)
    print(f"Passed, letting through {', '.join(let_through)}." if let_through else "Passed.")
    return 0


def _refuse_unused(settings: _Settings, given: set[str]) -> None:
    """A setting that is passed over in silence would look like a check that was made."""
    if not settings.graph:
        if unused := [key for key in _FOR_FILES if getattr(settings, key) not in (None, ())]:
            raise InputError(f"{unused[0]}= goes with graph=FILE. A cohort's landmark is cohort.landmark=.")
    elif unused := sorted(given & {"cohort", "time"}):
        raise InputError(f"graph= is checked as it is, so {unused[0]} settings do not apply. Leave one out.")
    elif ("schema" in given) == (settings.patient_class is not None):
        raise InputError(
            "With graph=, give either schema=NAME, if cohortkg built it, or patient_class=IRI, but not both."
        )


def _check_cohort(
    config: dict[str, Any], settings: _Settings, checks: "Checks"
) -> tuple["Verification", list["Finding"], "pd.DataFrame"]:
    from cohortkg.checks import check_proxies, verify
    from cohortkg.template import TimeSetting

    template, dataset = chosen_template(config), create(config, "cohort")
    cohort, outcome = dataset.cohort, dataset.outcome
    checks.refuse_unknown_names(cohort)
    result = verify(
        cohort,
        template,
        time=typed(config["time"], TimeSetting, "time"),
        direction=settings.direction,
        layers=settings.layers,
        outcome_names=[outcome.name] if outcome else [],
        checks=checks,
    )
    print(
        f"{dataset.name} under {template.name}: {len(cohort):,} patients, {result.triples:,} triples, "
        f"{result.layers} layers."
    )
    counts = result.ledger.sum()
    print(
        f"Observations: {counts['cohort']:,} in the cohort, {counts['graph']:,} in the graph, "
        f"{counts['model']:,} in the model's input."
    )
    print(
        f"Proxies of {outcome.name!r} were looked for."
        if outcome
        else "Proxies were not looked for: no outcome."
    )
    if cohort.landmark is None:
        print(_NO_LANDMARK)
    reached = result.hops["passable"] & (result.hops["hops"] <= result.layers)
    reach = result.hops.drop(columns="passable").assign(reached=reached.map({True: "yes", False: "no"}))
    grouped = reach.groupby(["hops", "part", "reached"], as_index=False)["feature"]
    print_table(grouped.agg(features=lambda names: some_of(names, 3)), "Reach")
    proxies = check_proxies(cohort, outcome, groups=dataset.groups) if outcome else []
    return result, [*result.findings, *proxies], reach


def _check_files(
    config: dict[str, Any], settings: _Settings, checks: "Checks"
) -> tuple["GraphVerification", list["Finding"], "pd.DataFrame"]:
    from cohortkg.checks import verify_graph
    from cohortkg.checks.findings import CHECK_NAMES
    from cohortkg.graph.reading import read_graph

    result = verify_graph(
        read_graph(settings.graph),
        template=None if settings.patient_class else chosen_template(config),
        patient_class=settings.patient_class,
        layers=settings.layers,
        direction=settings.direction,
        landmark=settings.landmark,
        admission=settings.admission,
        value_predicates=settings.value_predicates,
        checks=checks,
    )
    paths = result.paths
    known = {
        *CHECK_NAMES,
        *paths["path"],
        *(name for finding in result.findings for name in finding.features),
    }
    if unknown := [name for name in checks.allow if name not in known]:
        raise InputError(
            f"checks.allow names {some_of(map(repr, unknown))}, which is no check and no path here."
        )
    print(
        f"{some_of(settings.graph)}: {result.patients:,} patients, {result.triples:,} triples, "
        f"{result.layers} layers."
    )
    print("Proxies and accounting need the cohort, and were not checked.")
    if not settings.outcome_terms:
        print("Only well-known outcome terms were looked for. Name this graph's own with outcome_terms=.")
    if settings.landmark is None:
        print(_NO_LANDMARK)
    if result.patients:
        _print_paths(paths)
    return result, result.findings, paths


def _print_paths(paths: "pd.DataFrame") -> None:
    """Faults first, then values and times. The rest of a long table is only counted."""
    is_fault = (paths["verdict"] != "reached") & ~paths["verdict"].str.startswith("(")
    rank = (~is_fault * 2 + ~paths["holds"].isin(["values", "times"])).sort_values(kind="stable")
    shown = paths.loc[rank.index[(rank < 3) | (len(paths) <= _SHORT_TABLE)]]
    _print_counts(shown[["holds", "hops", "nodes", "patients", "verdict", "path"]], "Reach")
    if len(shown) < len(paths):
        print(f"Other paths, to classes, codes and texts, none at fault: {len(paths) - len(shown):,}.")


def _print_shapes(result: "Verification | GraphVerification", folder: OutputFolder) -> None:
    import pandas as pd

    table = pd.DataFrame(result.shapes)[["check", "shape", "examined", "failing", "warned", "sampled"]]
    write_csv(folder.private / "shapes.csv", table)
    used = table[table["examined"] > 0]
    is_clean = (used["failing"] == 0) & (used["warned"] == 0)
    is_many = is_clean & (is_clean.groupby(used["check"]).transform("sum") > _SHORT_TABLE)
    counts = is_many.groupby(used["check"]).transform("sum").astype(str)
    used = used.assign(shape=used["shape"].mask(is_many, counts + " shapes that hold"))
    used = used.groupby(["check", "shape"], as_index=False, sort=False).sum()
    used["on"] = used.pop("sampled").map(lambda sampled: "a sample" if sampled else "every patient")
    failing_first = used.sort_values("failing", key=lambda count: count == 0, kind="stable")
    _print_counts(failing_first, "Shapes, and the nodes or triples that each examined")
    if len(idle := table["shape"][(table["examined"] == 0) & (table["check"] != "leakage")]):
        print(f"Matched nothing: {some_of(idle)}.")


def _print_counts(table: "pd.DataFrame", title: str) -> None:
    shown = table.head(_ROWS_SHOWN)
    counts = {
        name: shown[name].map(lambda n: f"{n:,}" if n else "-") for name in shown.select_dtypes("number")
    }
    more = f" (the first {len(shown)} of {len(table):,})" if len(shown) < len(table) else ""
    print_table(shown.assign(**counts), title + more)
