"""The `fhir` template against HL7's ShEx schemas for R5."""

import re
import tarfile

import pytest

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_graph
from cohortkg.template import load_template
from cohortkg.template.example import example_cohort, probe_cohort

pyrudof = pytest.importorskip("pyrudof")

FHIR = "http://hl7.org/fhir/"
RESOURCES = {"Condition", "Encounter", "MedicationAdministration", "Observation", "Patient", "Procedure"}
PARTS = """
Base Element DataType PrimitiveType Resource DomainResource CodeableConcept CodeableReference Coding
Extension OneOrMore_Coding OneOrMore_Extension Period Quantity Reference code dateTime decimal string uri
"""


@pytest.fixture(scope="module")
def schema(shared):
    """The shapes of the types that the template writes, as published.

    They refer to some 2,500 others, which take 20 seconds to load. Here those match no node, and as the
    schemas negate nothing, that only makes validation stricter.
    """
    with tarfile.open(shared / "standards/fhir-r5/examples-and-shex.tar.xz") as archive:
        files = [archive.extractfile(member).read() for member in archive if member.name.endswith(".shex")]
    text = "\n".join(file.decode("utf-8-sig") for file in files)
    prefixes = sorted(set(re.findall(r"(?m)^PREFIX .*>", text)))
    text = re.sub(r"(?m)^(PREFIX|IMPORT|start=|#).*$", "", text)
    declared = {part.split()[0]: part for part in re.split(r"(?m)^(?=<|fhirvs:)", text)[1:]}
    kept = {f"<{name}>": declared[f"<{name}>"] for name in sorted({*RESOURCES, *PARTS.split()})}
    for label in sorted(set(re.findall(r"@(<.*?>|fhirvs:[\w-]+)", "".join(kept.values()))) - kept.keys()):
        kept[label] = declared[label] if label.startswith("fhirvs:") else f"{label} [fhir:nothing]"
    return "\n".join([*prefixes, *kept.values()])


@pytest.fixture(scope="module")
def invalid(schema):
    """The resources of some triples that do not conform to the shape of their type."""
    validator = pyrudof.Rudof(pyrudof.RudofConfig())
    validator.read_shex(schema, base=f"{FHIR}shape/")

    def check(triples):
        resources = re.findall(rf"(?m)^(\S+) <\S+#type> <{FHIR}({'|'.join(RESOURCES)})>", triples)
        validator.reset_data()
        validator.read_data(triples)
        validator.read_shapemap(",".join(f"{node}@<{FHIR}shape/{name}>" for node, name in resources))
        report = validator.validate_shex()
        assert len(report) >= len(resources)
        return len(report.violations), {name for _, name in resources}

    return check


def triples_of(cohort, time="timestamps"):
    return b"".join(build_graph(cohort, load_template("fhir"), time).lines()).decode()


def test_every_resource_conforms(invalid):
    assert invalid(triples_of(probe_cohort(load_template("fhir")))) == (0, RESOURCES)
    assert invalid(triples_of(generate_stays(1, visits=2).cohort, "none"))[0] == 0
    assert invalid(triples_of(example_cohort(load_template("fhir"))))[0] == 0


@pytest.mark.parametrize(
    ("pattern", "defect"),
    [
        ('"final"', '"finished"'),
        (r".*/occurence> .*\n", ""),
        ("/actualPeriod>", "/period>"),
        (r'"82"\^\^\S+', '"82"'),
        (r".*#rest> .*\n", ""),
        (r"(/encounterReference-\S+ \S+/link>) \S+", r"\1 <https://cohortkg.example/data/patient-p1>"),
    ],
)
def test_a_planted_defect_fails(invalid, pattern, defect):
    triples = triples_of(example_cohort(load_template("fhir")))
    assert invalid(re.sub(pattern, defect, triples, count=1))[0] > 0
