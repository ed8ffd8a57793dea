"""A template's worked example: the triples of the example patient, kept beside it as its test."""

import pyoxigraph
from pyoxigraph import RdfFormat

from cohortkg.errors import CheckFailed, some_of
from cohortkg.files.rdf import statements_of
from cohortkg.graph.building import build_graph
from cohortkg.template import Template, TimeSetting
from cohortkg.template.example import describe_example, example_cohort

__all__ = ["EXAMPLE", "check_worked_example", "worked_example"]

EXAMPLE = "example.trig"


def worked_example(template: Template, time: TimeSetting = "both") -> str:
    """The example patient in TriG, which is plain Turtle unless the template names graphs."""
    cohort = example_cohort(template)
    graph = build_graph(cohort, template, time)
    quads = list(pyoxigraph.parse(b"".join(graph.lines(with_contexts=True)), RdfFormat.N_QUADS))
    terms = "\n".join(graph.terms.to_pylist())
    prefixes = {name: iri for name, iri in graph.prefixes.items() if f"<{iri}" in terms}
    text = pyoxigraph.serialize(quads, format=RdfFormat.TRIG, prefixes=prefixes)
    assert text is not None
    heading = [f"Patient p1, with time={time}:", *(f"  {line}" for line in describe_example(cohort))]
    return "".join(f"# {line}\n" for line in heading) + "\n" + text.decode().expandtabs(4)


def check_worked_example(template: Template) -> None:
    """Raise `CheckFailed` unless the template gives exactly the statements of its `example.trig`."""
    path = template.folder / EXAMPLE
    recorded = set(map(str, statements_of(path)))
    given = set(map(str, pyoxigraph.parse(worked_example(template), RdfFormat.TRIG)))
    differences = [f"\n  no longer: {line}" for line in sorted(recorded - given)]
    differences += [f"\n  new: {line}" for line in sorted(given - recorded)]
    if differences:
        raise CheckFailed(
            f"{template.name} does not give the triples of {path}:{some_of(differences, 8)}\n"
            "If that is intended, save the example again with save_example=true."
        )
