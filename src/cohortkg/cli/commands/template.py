"""Start a schema of your own, or show how one lays out a patient.

    cohortkg template                             # list the shipped schemas
    cohortkg template new=mine [like=caresm]      # start a template folder
    cohortkg template schema=mine                 # its triples, diagram, paths and layers, and any mistake
    cohortkg template schema=mine cohort=table cohort.path=F        # the paths of your own features
    cohortkg template schema=sphn_released vocabulary=SCHEMA.ttl shapes=SHACL.ttl     # against a release

The triples shown are always those of an invented patient.
"""

from typing import TYPE_CHECKING, Any, Literal

from cohortkg.arguments import listed, typed
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError

if TYPE_CHECKING:
    from cohortkg.api.template import TemplateInspection

__all__ = ["run"]

Section = Literal["triples", "diagram", "paths"]
_PASSED_ON = ("time", "direction", "vocabulary", "shapes", "save_example")


def run(invocation: Invocation) -> int:
    from cohortkg.api.template import list_templates, new_template

    config = invocation.config()
    new, like = (typed(config[key], str | None, key) for key in ("new", "like"))
    if (like is not None and new is None) or (new is not None and "schema" in config):
        raise InputError("Start a template with new=FOLDER and perhaps like=NAME. Show one with schema=.")
    if "schema" in config:
        _inspect(config)
        return 0
    defaults = invocation.composer.packaged | {"time": "timestamps", "new": new, "like": like}
    if unread := [key for key, value in config.items() if value != defaults.get(key)]:
        raise InputError(f"{unread[0]}= is for showing a template. Add schema=NAME.")
    if new is None:
        print_table(list_templates())
        print("Show one with schema=NAME, or start your own with new=FOLDER.")
    else:
        print(f"Wrote {' and '.join(map(str, new_template(new, like)))}. Edit them, then see the result:")
        print(f"    cohortkg template schema={new}")
    return 0


def _inspect(config: dict[str, Any]) -> None:
    from cohortkg.api.template import TemplateRefused, inspect_template

    sections = typed(listed(config["show"]), list[Section], "show")
    diagram = typed(config["diagram"], str | None, "diagram")
    template, dataset = chosen_template(config), create(config, "cohort") if "cohort" in config else None
    try:
        inspection = inspect_template(template, dataset, **{key: config[key] for key in _PASSED_ON})
    except TemplateRefused as refusal:
        _show(refusal.inspection, sections, diagram)
        raise
    _show(inspection, sections, diagram)
    print(*inspection.verified, f"Layers needed: {inspection.layers}", sep="\n")


def _show(inspection: "TemplateInspection", sections: list[Section], diagram: str | None) -> None:
    from cohortkg.template.diagram import draw_text

    drawn = diagram and inspection.save(diagram)
    print(f"{inspection.template.name}: {inspection.template.manifest.description}\n")
    if "triples" in sections:
        print(inspection.triples)
    for title, own in inspection.diagrams.items() if "diagram" in sections else ():
        print(title, *draw_text(own), "", sep="\n")
    if "paths" in sections:
        paths = inspection.paths
        hops = [f"{row.hops}" if row.passable else f"{row.hops}, blocked" for row in paths.itertuples()]
        shown = paths.assign(hops=hops, features=paths["features"].map(", ".join))
        print_table(shown.drop(columns="passable"), "Paths from the patient")
    if drawn:
        print(f"Drew {drawn}.")
