import gzip
import json
import tarfile
import zipfile
from collections import Counter
from datetime import datetime, timedelta

import pytest

from cohortkg import load_fhir
from cohortkg.errors import InputError

SNOMED, LOINC = "http://snomed.info/sct", "http://loinc.org"
RXNORM, ICD = "http://www.nlm.nih.gov/research/umls/rxnorm", "http://hl7.org/fhir/sid/icd-10-cm"
START, EARLIER = "2020-01-01T10:00:00+01:00", "2020-01-01T09:00:00+01:00"


def concept(system, code, display=None):
    return {"coding": [{"system": system, "code": code, "display": display}], "text": "said by Ann Example"}


def record(kind, patient="Patient/a", **elements):
    subject = "patient" if kind in ("Immunization", "AllergyIntolerance") else "subject"
    return {"resourceType": kind, subject: {"reference": patient, "display": "Ann Example"}, **elements}


def condition(code, onset=EARLIER, **elements):
    return record("Condition", code=concept(SNOMED, code), onsetDateTime=onset, **elements)


def observation(code, time=EARLIER, **elements):
    return record("Observation", code=concept(LOINC, code), effectiveDateTime=time, **elements)


def person(name="a", reference=None, **elements):
    patient = {
        "resourceType": "Patient",
        "id": name,
        "name": [{"family": "Example"}],
        "address": [{"postalCode": "99999"}],
        "identifier": [{"system": "urn:mrn", "value": f"mrn-{name}"}],
    }
    stay = {"id": f"stay-{name}", "class": {"system": "local", "code": "IMP"}}
    period = {"start": START, "end": "2020-01-09T10:00:00+01:00"}
    return [patient | elements, record("Encounter", reference or f"Patient/{name}", period=period, **stay)]


def lines(resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def bundle(*entries):
    entries = [{"fullUrl": url, "resource": resource} for url, resource in entries]
    return {"resourceType": "Bundle", "entry": entries}


@pytest.fixture
def load(tmp_path):
    def from_resources(*resources, **settings):
        (tmp_path / "all.ndjson").write_text(lines(resources))
        plain = {"min_patients": 1, "repeated": "single", "encounters": False}
        return load_fhir(tmp_path / "all.ndjson", **plain | settings)

    return from_resources


@pytest.fixture
def facts(observed):
    return lambda dataset: {row[1:] for row in observed(dataset) if row[1] != "local:IMP"}


def left_out(dataset):
    return {step.removesuffix(": left out"): n for step, n in dataset.cleaning.items() if "left out" in step}


def test_results_components_and_each_type_of_resource(load, facts):
    pressures = [
        {
            "code": concept(LOINC, code, label),
            "valueQuantity": {"value": value, "unit": "mmHg", "code": "mm[Hg]"},
        }
        for code, label, value in [("8480-6", "Systolic", 120), ("8462-4", "Diastolic", 80)]
    ]
    drug = {"medicationCodeableConcept": concept(RXNORM, "1")}
    dataset = load(
        *person(gender="female", birthDate="1970"),
        observation("85354-9", component=pressures, category=[concept("x", "vital-signs")]),
        observation("1-1", valueCodeableConcept=concept(SNOMED, "5", "Smoker")),
        observation("1-2", valueBoolean=False),
        observation("1-3", valueInteger=0),
        observation("1-4", valueString="1 Example Street"),
        record("Procedure", code=concept(SNOMED, "6"), performedPeriod={"start": START, "end": "2021"}),
        record(
            "Immunization", vaccineCode=concept("http://hl7.org/fhir/sid/cvx", "08"), occurrenceDateTime=START
        ),
        record("AllergyIntolerance", code=concept(RXNORM, "1"), recordedDate=START),
        record("MedicationRequest", authoredOn=EARLIER, **drug),
        record("MedicationAdministration", effectiveDateTime=START, **drug),
        record("MedicationDispense", whenHandedOver="2020-01-01T10:00:00Z", **drug),
        record("MedicationStatement", dateAsserted="2020-01-01T06:00:00-05:00", **drug),
        record("Claim"),
    )
    assert facts(dataset) == {
        *[
            ("sex", "female"),
            ("age", 49.5),
            ("LOINC:8480-6 [mm[Hg]]", -1, 120),
            ("LOINC:8462-4 [mm[Hg]]", -1, 80),
        ],
        *[("LOINC:1-1 (answer)", -1, "Smoker"), ("LOINC:1-2 (answer)", -1, "no"), ("LOINC:1-3", -1, 0)],
        *[("LOINC:1-4", -1), ("SNOMED:6", 0), ("CVX:08", 0), ("Allergy:RXNORM:1", 0)],
        *[("RXNORM:1", hours) for hours in (-1, 0, 1, 2)],
    }
    assert [f.label for f in dataset.cohort.features if f.group == "vital"] == ["Diastolic", "Systolic"]
    assert dataset.cleaning["resources of type Claim: not read"] == 1
    everything = str(dataset.cohort.features) + dataset.cohort.to_frame().to_csv()
    assert not any(private in everything for private in ("Example", "99999", "mrn"))


def test_a_record_counts_only_if_it_surely_existed_before_the_landmark(load, facts):
    dataset = load(
        *person(),
        condition("in", "2020-01-02T03:59:00-05:00"),
        condition("out", "2020-01-02T04:00:00-05:00"),
        condition("day", "2020-01-01"),
        condition("next day", "2020-01-02"),
        condition("month", "2019-12"),
        condition("this month", "2020-01"),
        condition("backdated", "2019", recordedDate="2020-02-01"),
        condition("billed", encounter={"reference": "Encounter/stay-a"}),
        condition("undated", None, encounter={"reference": "Encounter/stay-a"}),
        condition("noted", recordedDate=START, encounter={"reference": "Encounter/stay-a"}),
        observation("1-1", issued="2020-01-03T00:00:00Z", valueInteger=1),
        record(
            "Observation", code=concept(LOINC, "1-2"), effectivePeriod={"start": START, "end": "2020-01-03"}
        ),
    )
    # Dates are read at +01:00, the export's commonest offset.
    assert facts(dataset) == {
        ("SNOMED:in", 1439 / 60),
        ("SNOMED:day", -10),
        ("SNOMED:month", -754),
        ("SNOMED:noted", -1),
    }
    assert left_out(dataset) == {
        "records from after the landmark": 1,
        "records that may have been made only after the landmark": 7,
    }


def test_what_did_not_happen_is_counted_and_is_no_outcome(load, facts):
    drug = {"medicationCodeableConcept": concept(RXNORM, "1"), "authoredOn": START}
    dataset = load(
        *person(),
        *person("b"),
        condition("9", "2020-01-05", patient="Patient/b"),
        condition("9", "2020-01-05", verificationStatus=concept("x", "refuted")),
        condition("1", verificationStatus=concept("x", "entered-in-error")),
        condition(
            "2",
            id="x",
            meta={"lastUpdated": "2021-01-01T00:00:00Z"},
            verificationStatus=concept("x", "refuted"),
        ),
        condition("2", id="x", meta={"lastUpdated": "2020-01-01T00:00:00Z"}),
        condition("3", modifierExtension=[{"url": "negated"}]),
        observation("1-1", status="entered-in-error"),
        observation("1-2", focus=[{"reference": "RelatedPerson/1"}]),
        record("Procedure", code=concept(SNOMED, "4"), status="not-done"),
        record("MedicationRequest", doNotPerform=True, **drug),
        record("MedicationRequest", intent="proposal", **drug),
        record("MedicationStatement", status="not-taken", **drug),
        record("Condition", code={"text": "Ann Example's cough"}, onsetDateTime=START),
        outcome="SNOMED:9",
    )
    assert (facts(dataset), dataset.outcome.labels.tolist()) == (set(), [0, 1])
    assert sorted(left_out(dataset).items()) == [
        ("observations of someone or something other than the patient", 1),
        ("records entered in error", 2),
        ("records from after the landmark", 1),
        ("records of what was not done, or only planned", 4),
        ("records with a modifier extension, which may reverse their meaning", 1),
        ("records without a code", 1),
        ("refuted records", 2),
        ("repeats or earlier versions of a resource", 1),
    ]


def test_references(load, observed, caplog):
    def order(patient, medication, **more):
        return record(
            "MedicationRequest",
            patient,
            authoredOn=START,
            medicationReference={"reference": medication},
            **more,
        )

    def medication(code, **more):
        return {"resourceType": "Medication", "code": concept(RXNORM, code), **more}

    server = "https://a.example/fhir/"
    first, second = person("u", "urn:uuid:1"), person("v")
    dataset = load(
        bundle(
            ("urn:uuid:1", first[0]),
            ("urn:uuid:2", first[1]),
            ("urn:uuid:3", order("urn:uuid:1", "urn:uuid:4")),
            ("urn:uuid:4", medication("1")),
        ),
        bundle(
            (f"{server}Patient/v", second[0]),
            (f"{server}Encounter/1", second[1]),
            (f"{server}MedicationRequest/1", order("Patient/v/_history/2", "Medication/m")),
            ("https://b.example/fhir/Condition/1", condition("other server", patient="Patient/v")),
        ),
        order("Patient/a", "Medication/absent"),
        order("Patient/a", "#own", contained=[medication("3", id="own")]),
        order(f"{server}Patient/a", "Medication/mixed"),
        condition("by identifier", patient="Patient?identifier=urn:mrn|mrn-a"),
        condition("merged", patient="Patient/old"),
        medication("2", id="m"),
        {
            "resourceType": "Medication",
            "id": "mixed",
            "ingredient": [{"itemCodeableConcept": concept(RXNORM, n)} for n in "45"],
        },
        person("old", link=[{"type": "replaced-by", "other": {"reference": "Patient/a"}}])[0],
        *person(),
    )
    assert dataset.cohort.patients == ("a", "u", "v")
    assert {row[:2] for row in observed(dataset) if row[1] != "local:IMP"} == {
        *[("u", "RXNORM:1"), ("v", "RXNORM:2"), ("a", "SNOMED:by identifier"), ("a", "SNOMED:merged")],
        *[("a", f"RXNORM:{n}") for n in "345"],
    }
    assert left_out(dataset) == {
        "records of an unknown patient": 1,
        "records that refer to a Medication that the export lacks": 1,
    }
    assert any("Medication" in message and "all.ndjson, line 3" in message for message in caplog.messages)


def test_an_encounter_groups_the_records_that_refer_to_it(load, facts, caplog):
    def during(reference, element="encounter"):
        return {element: {"reference": reference}}

    period = {"start": "2020-01-01T12:00:00+01:00", "end": "2020-01-01T14:00:00+01:00"}
    drug = {"medicationCodeableConcept": concept(RXNORM, "1"), "effectiveDateTime": START}
    stay, scan = during("Encounter/stay-a"), during("urn:uuid:7")
    dataset = load(
        *person(),
        observation("1-1", START, **stay),
        observation("1-2", START, **during("Encounter/absent")),
        record("MedicationAdministration", **drug, **during("Encounter/stay-a", "context")),
        bundle(("urn:uuid:7", record("Encounter", id="scan", period=period))),
        observation("1-3", period["start"], **scan),
        observation("1-4", None, **scan),
        observation("1-5", None, **stay),
        encounters=True,
    )
    # After the hours come the encounter's number, start and end. The stay is open at the landmark.
    assert facts(dataset) == {
        *[("LOINC:1-1", 0, 1, 0), ("RXNORM:1", 0, 1, 0), ("LOINC:1-2", 0)],
        *[(name, 2, 2, 2, 4) for name in ("visit:unspecified", "LOINC:1-3", "LOINC:1-4")],
    }
    assert any("visit that the source lacks" in m and "all.ndjson, line 4" in m for m in caplog.messages)


def test_any_coding_or_ancestor_names_an_outcome(load, tmp_path):
    both = {
        "coding": [
            {"system": "urn:own", "code": "x"},
            {"system": ICD, "code": "I604"},
            {"system": SNOMED, "code": "2"},
        ]
    }
    resources = [*person(), *person("b"), record("Condition", code=both, onsetDateTime="2020-01-05")]
    file = tmp_path / "part.ttl"
    file.write_text(
        "<http://snomed.info/id/2> <http://www.w3.org/2000/01/rdf-schema#subClassOf> "
        "<http://snomed.info/id/1> ."
    )
    for outcome in ("ICD10CM:I60", "urn:own|x", "SNOMED:1"):
        assert load(*resources, outcome=outcome, hierarchy=[file]).outcome.labels.tolist() == [1, 0]


def test_deaths_and_the_last_record_end_observation(load):
    dataset = load(
        *person(deceasedDateTime="2020-02-01T10:00:00+01:00"),
        *person("b"),
        *person("c", deceasedBoolean=True),
        *person("d", deceasedDateTime="2020"),
        outcome="death",
    )
    assert (dataset.outcome.labels.tolist(), dataset.follow_up.times.tolist()) == ([1, 0], [30 * 24, 7 * 24])
    assert [step.reason for step in dataset.exclusions] == ["died at an unknown time", "died by the landmark"]


def test_a_folder_and_an_archive_give_the_same_cohort(load, tmp_path):
    resources = [*person(gender="male"), condition("1")]
    folder = tmp_path / "export"
    folder.mkdir()
    (folder / "Condition.NDJSON.gz").write_bytes(gzip.compress(lines(resources[2:]).encode() + b"\r\n"))
    (folder / "a.json").write_text(
        json.dumps(bundle(*((None, one) for one in resources[:2])), indent=1), "utf-8-sig"
    )
    (folder / "._a.json").write_bytes(b"\0")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive, tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
        for file in folder.iterdir():
            archive.write(file, file.name)
            tar.add(file, f"./{file.name}")
    keys = {load_fhir(tmp_path / name, min_patients=1).cohort.key for name in ("export", "a.zip", "a.tgz")}
    assert keys == {load(*resources, encounters=True).cohort.key}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"resourceType": "Cond', "line 3 is not valid JSON"),
        (json.dumps(condition("1", "2020-02-30")), "line 3 is not valid FHIR R4: '2020-02-30' is no date"),
        (json.dumps(condition("1", verificationStatus="refuted")), "line 3 is not valid FHIR R4"),
        (
            json.dumps(observation("1", valueQuantity={"value": 1, "unit": 5})),
            "line 3 .* unit should be text",
        ),
        ('{"resourceType": "OperationOutcome", "issue": [{"severity": "fatal"}]}', "line 3 is a server's"),
        (json.dumps(person(gender="male")[0]), "Two different patients .* line 1 and .* line 3"),
    ],
)
def test_bad_input(tmp_path, line, message):
    (tmp_path / "a.ndjson").write_text(lines(person()) + line)
    with pytest.raises(InputError, match=message):
        load_fhir(tmp_path)


def test_a_cut_off_file_and_an_export_without_patients(tmp_path, load):
    (tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(lines(person()).encode())[:-20])
    with pytest.raises(InputError, match=r"a\.ndjson\.gz cannot be read"):
        load_fhir(tmp_path)
    (tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(InputError, match=r"a\.ndjson\.gz is empty"):
        load_fhir(tmp_path)
    with pytest.raises(InputError, match="holds no Patient"):
        load(condition("1"))


@pytest.mark.parametrize(("sample", "patients"), [("bulk-13", 13), ("synthea-300", 300)])
@pytest.mark.slow
def test_public_samples_agree_with_plain_json(shared, sample, patients):
    folder = shared / "data/fhir" / sample
    resources = [
        json.loads(line)
        for file in folder.glob("*.gz")
        for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    for file in folder.glob("*.xz"):
        with tarfile.open(file) as tar:
            bundles = (json.load(tar.extractfile(member)) for member in tar if member.isfile())
            wanted = ("Patient", "Encounter", "Condition")
            resources = [
                e["resource"] for b in bundles for e in b["entry"] if e["resource"]["resourceType"] in wanted
            ]

    def of(kind):
        return [one for one in resources if one["resourceType"] == kind]

    def owner(resource):
        return resource["subject"]["reference"][-36:]

    dataset = load_fhir(folder, outcome="death", landmark="10y", min_patients=1, repeated="single")

    kept = set(dataset.cohort.patients)
    assert len(kept) + sum(step.patients for step in dataset.exclusions) == len(of("Patient")) == patients
    dead = {p for p, label in zip(dataset.cohort.patients, dataset.outcome.labels, strict=True) if label}
    assert dead == {one["id"] for one in of("Patient") if "deceasedDateTime" in one} & kept != set()
    cutoff = {}
    for visit in of("Encounter"):
        time = datetime.fromisoformat(visit["period"]["start"]) + timedelta(days=3652.5)
        cutoff[owner(visit)] = min(time, cutoff.get(owner(visit), time))
    expected = Counter(
        (owner(one), f"SNOMED:{one['code']['coding'][0]['code']}")
        for one in of("Condition")
        if owner(one) in kept and datetime.fromisoformat(one["recordedDate"]) < cutoff[owner(one)]
    )
    diagnoses = dataset.cohort.select_features(
        {f.name for f in dataset.cohort.features if f.group == "diagnosis"}
    )
    assert Counter(map(tuple, diagnoses.to_frame()[["patient", "feature"]].to_numpy())) == expected
    assert len(expected) > 20
