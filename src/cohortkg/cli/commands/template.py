"""Start a schema of your own, or show how one lays out a patient.

    cohortkg template                             # list the shipped schemas
    cohortkg template new=mine [like=caresm]      # start a template folder
    cohortkg template schema=mine                 # its triples, diagram, paths and layers, and any mistake
    cohortkg template schema=mine cohort=table cohort.path=F        # the paths of your own features
    cohortkg template schema=sphn_released vocabulary=SCHEMA.ttl shapes=SHACL.ttl     # against a release

The triples shown are always those of an invented patient.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cohortkg.arguments import listed, typed
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import CheckFailed, InputError, some_of
from cohortkg.storage import write_text

if TYPE_CHECKING:
    from cohortkg.cohort import Cohort
    from cohortkg.template import Direction, Template, TimeSetting
    from cohortkg.template.diagram import Branch

__all__ = ["run"]

log = logging.getLogger(__name__)

Section = Literal["triples", "diagram", "paths"]


def run(invocation: Invocation) -> int:
    from cohortkg.template.scaffold import scaffold

    config = invocation.config()
    new, like = (typed(config[key], str | None, key) for key in ("new", "like"))
    if new is not None and "schema" not in config:
        written = scaffold(Path(new).expanduser(), like)
        print(f"Wrote {' and '.join(map(str, written))}. Edit them, then see the result:")
        print(f"    cohortkg template schema={new}")
    elif new is not None or like is not None:
        raise InputError("Start a template with new=FOLDER and perhaps like=NAME. Show one with schema=.")
    elif "schema" in config:
        _show(config)
    else:
        _list()
    return 0


def _list() -> None:
    import pandas as pd

    from cohortkg.template import load_template, shipped_templates
    from cohortkg.template.example import example_cohort
    from cohortkg.template.paths import feature_paths

    rows = [
        (t.name, feature_paths(example_cohort(t), t)["hops"].max(), t.manifest.description)
        for t in map(load_template, shipped_templates())
    ]
    print_table(pd.DataFrame(rows, columns=["schema", "layers", "description"]))
    print("Show one with schema=NAME, or start your own with new=FOLDER.")


def _show(config: dict[str, Any]) -> None:
    from cohortkg.graph.worked import worked_example
    from cohortkg.template import Direction, TimeSetting, assign_layouts
    from cohortkg.template.diagram import draw_svg, draw_text
    from cohortkg.template.example import example_cohort, probe_cohort
    from cohortkg.template.layout import covering_patients

    template = chosen_template(config)
    time = typed(config["time"], TimeSetting, "time")
    direction = typed(config["direction"], Direction, "direction")
    sections = typed(listed(config["show"]), list[Section], "show")
    diagram = typed(config["diagram"], Path | None, "diagram")
    if diagram and diagram.suffix.lower() != ".svg":
        raise InputError(f"diagram={diagram} should end in .svg.")
    ontologies, shapes = (typed(listed(config[key]), list[Path], key) for key in ("vocabulary", "shapes"))
    remarks = _check_terms(template, ontologies)
    # A loose end in any pattern is refused here, whether or not the cohort has a feature for it.
    assign_layouts(probe_cohort(template), template, "both")
    cohort = example_cohort(template)
    if "cohort" in config:
        cohort = covering_patients(create(config, "cohort").cohort)

    print(f"{template.name}: {template.manifest.description}\n")
    if "triples" in sections:
        print(worked_example(template, time))
    trees = _trees(cohort, template, time)
    for title, tree in trees.items() if "diagram" in sections else ():
        print(title, *draw_text(tree), "", sep="\n")
    if diagram:
        write_text(diagram, draw_svg(trees), shared=True)
        remarks.append(f"Drew {diagram}.")
    layers = _print_paths(cohort, template, time, direction, in_full="paths" in sections)
    remarks += _check(cohort, template, time, direction, shapes, ontologies)
    remarks += _keep_example(template, save=typed(config["save_example"], bool, "save_example"))
    if template.manifest.verified:
        remarks.append(f"This template was verified against {template.manifest.verified}.")
    print(*remarks, f"Layers needed: {layers}", sep="\n")


def _check_terms(template: "Template", paths: list[Path]) -> list[str]:
    from cohortkg.template.ontology import fixed_iris, read_ontology, refuse_unknown_terms

    ontologies = [read_ontology(path) for path in paths]
    refuse_unknown_terms(template.patterns, ontologies, template.source, template.prefixes)
    used = fixed_iris(triple for triples in template.patterns.values() for triple in triples)
    remarks = []
    for ontology in ontologies:
        count = sum(iri.startswith(ontology.namespace) for iri in used)
        if not count:
            raise InputError(
                f"{template.source} uses no term of <{ontology.namespace}>, which {ontology.path} defines, "
                "so nothing was checked. Compare the prefixes."
            )
        release = f" (release {ontology.release})" if ontology.release else ""
        remarks.append(f"{ontology.path.name}{release} defines all {count} terms used from its namespace.")
    return remarks


def _trees(cohort: "Cohort", template: "Template", time: "TimeSetting") -> dict[str, "Branch"]:
    from cohortkg.template import assign_layouts
    from cohortkg.template.diagram import tree_of

    trees = {}
    for placement in assign_layouts(cohort, template, time):
        layout, names = placement.layout, dict.fromkeys(c.feature.name for c in placement.concepts)
        title = f"pattern:{layout.pattern}{', timed' * layout.holds('time')} ({some_of(names)})"
        trees[title] = tree_of(layout, template)
    return dict(sorted(trees.items()))


def _print_paths(
    cohort: "Cohort", template: "Template", time: "TimeSetting", direction: "Direction", *, in_full: bool
) -> int:
    from cohortkg.template.paths import feature_paths

    paths = feature_paths(cohort, template, time, direction)
    if in_full:
        hops = [f"{row.hops}" if row.passable else f"{row.hops}, blocked" for row in paths.itertuples()]
        shown = paths.assign(hops=hops, features=paths["features"].map(", ".join))
        print_table(shown.drop(columns="passable"), "Paths from the patient")
    return max(paths["hops"], default=1)


def _check(
    cohort: "Cohort",
    template: "Template",
    time: "TimeSetting",
    direction: "Direction",
    shapes: list[Path],
    ontologies: list[Path],
) -> list[str]:
    from cohortkg.checks import Checks, verify
    from cohortkg.template.example import example_cohort, probe_cohort

    checks = Checks(shapes=tuple(shapes), vocabulary=tuple(ontologies) if shapes else ())
    if findings := verify(cohort, template, time=time, direction=direction, checks=checks).findings:
        raise CheckFailed("the checks would refuse this graph.\n" + "\n".join(f"  {f}" for f in findings))
    for finding in verify(probe_cohort(template), replace(template, shapes=()), time=time).findings:
        log.warning("Other cohorts may be refused. Invented features gave: %s", replace(finding, patients=()))
    if lacking := {f.kind for f in example_cohort().features} - template.patterns.keys():
        log.warning("There is no pattern:%s, so some features may have none.", some_of(sorted(lacking)))
    return [
        "Every observation reads back from the graph, and reaches the patient.",
        *(f"The graph meets the shapes of {path.name}." for path in shapes),
    ]


def _keep_example(template: "Template", *, save: bool) -> list[str]:
    from cohortkg.graph.worked import EXAMPLE, check_worked_example, worked_example

    path = template.folder / EXAMPLE
    if save:
        write_text(path, worked_example(template), overwrite=True, shared=True)
        return [f"Saved {path}. From now on, showing the template compares it with that."]
    if not path.exists():
        return []
    check_worked_example(template)
    return [f"The example patient's triples equal those in {EXAMPLE}."]
