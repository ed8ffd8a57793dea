"""Check a graph for leaks, and for what a model could not reach.

    cohortkg validate cohort=table cohort.path=F cohort.outcome=COL schema=caresm    # builds the graph
    cohortkg validate cohort=rdf cohort.path=F cohort.labels=F cohort.outcome=COL schema=as_is
    cohortkg validate graph=graph.nt schema=caresm layers=4                          # one that was built here
    cohortkg validate graph=FOLDER patient_class=sio:SIO_000498 layers=4 shapes=F    # one built elsewhere
    cohortkg validate graph=F shapes=F                                               # plain SHACL

A graph is .nt, .nq, .ttl, .trig, .rdf or .jsonld, with or without .gz. A term is a whole IRI or a prefixed
name. The exit status is 1 if a check fails. The SHACL report names nodes, so it goes to OUT/private.
"""

from typing import TYPE_CHECKING

from cohortkg.arguments import listed, typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_schema, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import CheckFailed, InputError, some_of

if TYPE_CHECKING:
    import pandas as pd

    from cohortkg.api.validate import Validation

__all__ = ["run"]

_SHORT_TABLE = 15
_ROWS_SHOWN = 40


def run(invocation: Invocation) -> int:
    from cohortkg.api.validate import clear_validation, validate
    from cohortkg.checks import Checks
    from cohortkg.checks.conformance import Conformance

    config = invocation.config()
    given = invocation.sections_given
    graph, out = typed(listed(config["graph"]), list[str], "graph"), typed(config["out"], str, "out")
    if graph and "cohort" in given:
        raise InputError("graph= is checked as it is, so cohort settings do not apply. Leave one out.")
    lists = {
        key: listed(config[key]) for key in ("outcome_terms", "shapes", "vocabulary", "value_predicates")
    }
    scalars = {
        key: config[key] for key in ("patient_class", "rules", "layers", "direction", "landmark", "admission")
    }
    options = typed_arguments(validate, scalars | lists)
    allow = listed(config["checks"]["allow"])
    checks = Checks(**typed_arguments(Checks, config["checks"] | {"allow": allow}, "checks."))

    # A run that stops early must not leave an earlier verdict behind.
    clear_validation(out)
    result = validate(
        graph or create(config, "cohort"),
        schema=chosen_schema(config) if not graph or "schema" in given else None,
        time=config["time"] if not graph or "time" in given else None,
        ontology=create(config, "ontology") if not graph or "ontology" in given else None,
        checks=checks,
        **options,
    )
    report, *tables = result.save(out)
    print(f"{result.subject}.")
    _print_details(result)
    print(f"SHACL report: {report}\nWhole tables: {' and '.join(path.name for path in tables)} beside it")
    print(result.verdict)
    if isinstance(result.details, Conformance) and result.findings:
        # Plain SHACL has no findings that could be allowed.
        raise CheckFailed(str(result.findings[0]))
    checks.gate(result.findings)
    return 0


def _print_details(result: "Validation") -> None:
    from cohortkg.checks.conformance import Conformance

    details = result.details
    if isinstance(details, Conformance):
        _print_shapes(result.shapes.drop(columns="sampled"))
        if not details.conforms:
            _print_counts(details.summary(), "Results, by shape and message")
        print(f"Conforms: {str(details.conforms).lower()}")
        return
    if "feature" in result.reach:
        counts = details.ledger.sum()
        print(
            f"Observations: {counts['cohort']:,} in the cohort, {counts['graph']:,} in the graph, "
            f"{counts['model']:,} in the model's input."
        )
        grouped = result.reach.groupby(["hops", "part", "reached"], as_index=False)["feature"]
        print_table(grouped.agg(features=lambda names: some_of(names, 3)), "Reach")
    elif details.patients:
        _print_paths(result.reach)
    _print_shapes(result.shapes)
    if details.absent_terms:
        print(f"Outcome terms that are absent from the graph: {', '.join(details.absent_terms)}.")


def _print_paths(paths: "pd.DataFrame") -> None:
    """Faults first, then values and times. The rest of a long table is only counted."""
    is_fault = (paths["verdict"] != "reached") & ~paths["verdict"].str.startswith("(")
    rank = (~is_fault * 2 + ~paths["holds"].isin(["values", "times", "numbers as text"])).sort_values(
        kind="stable"
    )
    shown = paths.loc[rank.index[(rank < 3) | (len(paths) <= _SHORT_TABLE)]]
    _print_counts(shown[["holds", "hops", "nodes", "patients", "verdict", "path"]], "Reach")
    if len(shown) < len(paths):
        print(f"Other paths, to classes, codes and texts, none at fault: {len(paths) - len(shown):,}.")


def _print_shapes(table: "pd.DataFrame") -> None:
    used = table[table["examined"] > 0]
    is_clean = (used["failing"] == 0) & (used["warned"] == 0)
    is_many = is_clean & (is_clean.groupby(used["check"]).transform("sum") > _SHORT_TABLE)
    counts = is_many.groupby(used["check"]).transform("sum").astype(str)
    used = used.assign(shape=used["shape"].mask(is_many, counts + " shapes that hold"))
    used = used.groupby(["check", "shape"], as_index=False, sort=False).sum()
    if "sampled" in used:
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
