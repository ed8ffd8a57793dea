import pandas as pd
import pytest

from cohortkg import load_rdf

PREFIXES = """@prefix : <http://x.org/> . @prefix ex: <http://x.org/> . @prefix fhir: <http://hl7.org/fhir/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""


@pytest.fixture
def load(tmp_path):
    """Load Turtle or TriG whose patients are `:a` and `:b`, unless others are listed."""

    def from_text(text, patients=("ex:a", "ex:b"), **settings):
        (tmp_path / "ward.trig").write_text(PREFIXES + text)
        if patients:
            labels = pd.DataFrame({"who": patients, "relapse": [str(n % 2) for n in range(len(patients))]})
            settings = {"labels": labels, "outcome": "relapse", **settings}
        return load_rdf(tmp_path / "ward.trig", **settings)

    return from_text


@pytest.fixture
def rows():
    """A dataset's observations as (patient, feature, value or level, hours), with None for what is absent."""

    def listed(dataset):
        frame = dataset.cohort.to_frame().astype(object)
        frame["value"] = frame["value"].where(frame["value"].notna(), frame["category"])
        frame["patient"] = frame["patient"].str.replace(r".*[:/]", "", regex=True)
        frame = frame[["patient", "feature", "value", "hours"]]
        return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))

    return listed


@pytest.fixture
def triples():
    """What `as_is` trains on, as N-Triples."""
    return lambda dataset, *time: b"".join(
        dataset.own_graph.restricted(dataset.cohort, *time).graph.lines()
    ).decode()
