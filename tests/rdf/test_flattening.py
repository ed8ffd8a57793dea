import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortkg import build, describe_rdf, generate_stays, load_rdf, load_template, validate
from cohortkg.errors import InputError
from cohortkg.graph import read_back
from cohortkg.graph.messages import message_graph
from cohortkg.graph.reading import read_graph

LABS = """
:a :sex "F" ; :lab [ :code "Na" ; :value 140 ; :unit "mM" ; :status "final" ; :by :ann ],
                   [ :code "K" ; :value 4 ; :unit "mM" ; :status "final" ; :by :ann ] .
:b :sex "F" ; :lab [ :code "Na" ; :value 131 ; :unit "mM" ; :status "amended" ; :by :ann ],
                   [ :code "K" ; :value 5 ; :unit "mM" ; :status "final" ; :by :ann ] .
"""


def disguised(path, seed=0):
    """The export with blank inner nodes, a vocabulary that says nothing, and its lines shuffled."""
    names = {}

    def rename(match):
        iri = match[1]
        if "XMLSchema" in iri or iri.endswith("#type") or re.search("patient-|PseudoIdentifier-", iri):
            return match[0]
        number = names.setdefault(iri, len(names))
        is_inner = re.search(r"/data/|sphn-resource/cohortkg-(?!Code|Unit|ucum|Data|Source|provider)", iri)
        return f"_:n{number}" if is_inner else f"<http://other.org/t{number}>"

    lines = re.sub("<([^<>]*)>", rename, path.read_text()).splitlines(keepends=True)
    path.write_text("".join(np.random.default_rng(seed).permutation(lines)))


def columns(cohort, ids):
    """What each feature or level holds, without its name."""
    frame = cohort.to_frame().astype({"category": object, "patient": object})
    frame = frame.assign(patient=frame["patient"].map(ids)).fillna({"category": "", "value": -1, "hours": -1})
    return Counter(
        tuple(sorted(own[["patient", "value", "hours"]].itertuples(index=False, name=None)))
        for _, own in frame.groupby(["feature", "category"], observed=True)
    )


@pytest.fixture(scope="module")
def stays():
    return generate_stays(40, codes_per_family=1)


def exported(dataset, schema, folder):
    build(dataset, schema=schema).save(folder / "graph.nt", outcomes=folder / "labels.csv")
    labels = pd.read_csv(folder / "labels.csv", dtype=str)
    settings = {"labels": folder / "labels.csv", "outcome": "outcome"}
    return folder / "graph.nt", settings, dict(zip(labels["iri"], labels["patient"], strict=True))


@pytest.mark.parametrize("schema", ["sphn", "caresm", "sphn_released"])
def test_a_disguised_export_flattens_to_the_cohort_that_it_was_built_from(stays, schema, tmp_path):
    path, settings, ids = exported(stays, schema, tmp_path)
    disguised(path)
    dataset = load_rdf(path, admission="2000-01-01T00:00:00Z", **settings)
    found, expected = dataset.cohort, stays.cohort
    if schema == "sphn_released":
        # SPHN demands a time of everything, so admission stands in for those that are unknown.
        found, expected = (
            type(c).create(c.patients, c.features, c.to_frame().replace({"hours": {0: np.nan}}))
            for c in (found, expected)
        )
    assert columns(found, ids) == columns(expected, {name: name for name in expected.patients})
    assert not validate(dataset, schema="as_is").findings


def test_sphn_converted_to_caresm_reads_back_to_the_same_observations(stays, tmp_path):
    path, settings, ids = exported(stays, "sphn", tmp_path)
    converted = build(load_rdf(path, **settings), schema="caresm")
    assert list(converted.conversion) == ["code left out, as caresm names its feature instead"]
    cohort = converted.dataset.cohort
    found = read_back(converted.graph(), load_template("caresm"), cohort, "timestamps").observations
    assert found.equals(cohort.observations)
    assert columns(cohort, ids) == columns(stays.cohort, {name: name for name in stays.cohort.patients})
    assert {f.code for f in cohort.features if f.kind == "event"} == {
        f.code for f in stays.cohort.features if f.kind == "event"
    }
    assert converted.save(tmp_path / "caresm.nt") == len(read_graph(tmp_path / "caresm.nt"))


def test_a_status_does_not_split_a_measurement_unless_told_to(load, rows):
    dataset = load(LABS)
    assert rows(dataset) == [
        ("a", "K", 4, None), ("a", "Na", 140, None), ("a", "Na: status", "final", None),
        ("b", "K", 5, None), ("b", "Na", 131, None), ("b", "Na: status", "amended", None),
    ]  # fmt: skip
    assert dataset.cohort.features[0].unit == "mM"
    assert dataset.cleaning["fact that is the same for every patient, not flattened"] == 2


def test_a_form_gives_its_fields_side_by_side(load, rows):
    text = ':a :form [ :age "54" ; :smoker true ; :zip "01" ] . :b :form [ :age "60.5" ; :smoker false ] .'
    text += ':c :form [ :age "7" ; :smoker true ; :zip "01" ] . :d :form [ :age "8" ; :smoker false ] .'
    assert rows(load(text, ["ex:a", "ex:b", "ex:c", "ex:d"]))[:5] == [
        ("a", "age", 54, None), ("a", "smoker", "true", None), ("a", "zip", "01", None),
        ("b", "age", 60.5, None), ("b", "smoker", "false", None),
    ]  # fmt: skip


def test_numbers_can_be_codes_and_codes_numbers(load, rows):
    text = ":a :ward 1 ; :conceptId 7 . :b :ward 2 ; :conceptId 7 . :c :ward 1 ; :conceptId 9 ."
    everyone = ["ex:a", "ex:b", "ex:c"]
    kinds = lambda **settings: [f.kind for f in load(text, everyone, **settings).cohort.features]  # noqa: E731
    assert kinds() == ["category", "quantity"]
    assert kinds(codes=["ex:ward"], numbers=["ex:conceptId"]) == ["quantity", "category"]


def test_a_long_list_is_within_reach(load, rows):
    members = " ".join(f":d{number}" for number in range(40))
    dataset = load(f":a :problems ({members}) . :b :problems ({members} :rare) .")
    assert rows(dataset) == [("b", "rare", None, None)]
    assert dataset.cleaning["position in a list left out"] == 81
    assert validate(dataset, schema="as_is").details.layers == 1


def test_shared_value_nodes_are_numbers_to_tables_and_networks(load, rows, triples):
    text = ":a :age :q54 . :b :age :q54 . :c :age :q60 . :q54 :hasValue 54 . :q60 :hasValue 60 ."
    dataset = load(text, ["ex:a", "ex:b", "ex:c"])
    assert [row[2] for row in rows(dataset)] == [54, 54, 60]
    assert triples(dataset).count("hasValue") == 3


def test_the_time_of_a_named_graph_is_that_of_its_observation(load, rows):
    text = "".join(
        f":g{n} {{ :{who} :had :e{n} . :e{n} :code :{drug} . }} "
        f':g{n} :during :t{n} . :t{n} :start "2020-01-0{n}T00:00:00"^^xsd:dateTime . '
        for n, (who, drug) in enumerate([("a", "x"), ("a", "y"), ("b", "y"), ("b", "x")], 1)
    )
    assert rows(load(text)) == [
        ("a", "x", None, 0),
        ("a", "y", None, 24),
        ("b", "x", None, 24),
        ("b", "y", None, 0),
    ]


@pytest.mark.parametrize("patient", ["<http://h.org/fhir/Patient/{0}>", "_:{0}"])
def test_fhir_references_are_followed(load, rows, patient):
    text = "".join(f'{patient.format(who)} a fhir:Patient ; fhir:id [ fhir:v "{who}" ] .' for who in "ab")
    for who, code, value in [
        ("a", "2160-0", 1.5),
        ("a", "718-7", 9),
        ("b", "2160-0", 2.5),
        ("b", "718-7", 8),
    ]:
        text += f"""[] a fhir:Observation ; fhir:status [ fhir:v "final" ] ;
            fhir:subject [ fhir:reference [ fhir:v "Patient/{who}" ] ] ;
            fhir:code [ fhir:coding ( [ fhir:code [ fhir:v "{code}" ] ] ) ] ;
            fhir:value [ fhir:value [ fhir:v {value} ] ; fhir:unit [ fhir:v "g/dL" ] ] ."""
    dataset = load(text, ["Patient/a", "Patient/b"])
    assert [row[:3] for row in rows(dataset)] == [
        ("a", "2160-0", 1.5), ("a", "718-7", 9), ("b", "2160-0", 2.5), ("b", "718-7", 8),
    ]  # fmt: skip
    assert {feature.unit for feature in dataset.cohort.features} == {"g/dL"}


def test_a_cohort_file_corrects_the_tables_and_the_triples(load, rows, triples, tmp_path):
    plain = load(LABS)
    labels = pd.DataFrame({"who": ["ex:a", "ex:b"], "relapse": ["0", "1"]})
    description = describe_rdf(tmp_path / "ward.trig", labels=labels, outcome="relapse")
    assert description.columns.set_index("feature").loc["K", ["values", "path"]].tolist() == [
        "4 to 5",
        ":lab/:value",
    ]
    file = description.save(tmp_path / "cohort.yaml")
    assert load(LABS, file=file).cohort.key == plain.cohort.key

    text = file.read_text().replace("K: {type: quantity", "K: {name: potassium, type: category")
    file.write_text(text.replace("Na: {type: quantity", "Na: {type: ignore"))
    corrected = load(LABS, file=file)
    assert rows(corrected) == [("a", "potassium", "4", None), ("b", "potassium", "5", None)]
    assert not re.search('140|"Na"|amended', triples(corrected))
    assert '"K"' in triples(corrected)
    for edit, message in [("Ka: {type: quantity", "no feature.*'K'"), ("K: {time: 3", "applies to tables")]:
        file.write_text(text.replace("K: {name: potassium, type: category", edit))
        with pytest.raises(InputError, match=message):
            load(LABS, file=file)


def test_accounting_fails_if_the_table_has_what_the_triples_lack(load):
    dataset = load(LABS)
    dataset = replace(dataset, own_graph=replace(dataset.own_graph, carriers=dataset.own_graph.carriers[1:]))
    assert "accounting" in validate(dataset, schema="as_is").verdict
    assert "reach" in validate(load(LABS), schema="as_is", layers=1).verdict
    assert "reach" in validate(load(LABS + '[] :code "K" ; :value 3 .'), schema="as_is").verdict


def test_a_limit_is_a_value_and_is_counted(load, rows):
    dataset = load(LABS.replace(":value 4 ", ':value "< 2.5" ') + ':a :band "<50" . :b :band "<50" .')
    assert ("a", "K", 2.5, None) in rows(dataset)
    assert dataset.cleaning["value given as a limit, such as <5, read as the limit"] == 1


def test_codes_and_times_have_their_hops_under_as_is(load):
    reach = validate(load(LABS.replace(":status", ':at "2020-01-01" ; :status')), schema="as_is").reach
    assert reach.query("feature == 'K'")[["part", "hops"]].to_numpy().tolist() == [
        ["concept", 2], ["value", 2], ["time", 2],
    ]  # fmt: skip


def test_a_conversion_counts_the_codes_that_its_schema_has_no_place_for(load):
    dataset = load(LABS.replace('"K"', "<http://loinc.org/rdf/2823-3>"))
    assert "LOINC:2823-3" in [str(feature.code) for feature in dataset.cohort.features]
    lost = {
        schema: [
            count for step, count in build(dataset, schema=schema).conversion.items() if "code left" in step
        ]
        for schema in ("caresm", "fhir")
    }
    assert lost == {"caresm": [1], "fhir": []}


def test_the_categories_of_a_form_do_not_split_the_scale_of_its_values(load):
    text = "".join(f":p{n} :form [ :age {n} ; :weight {50 + n} ; :ward :w{n % 3} ] ." for n in range(6))
    dataset = load(text, [f"ex:p{n}" for n in range(6)])
    own = dataset.own_graph.restricted(dataset.cohort)
    for pools, channels in ((False, 6), (True, 2)):
        inputs = message_graph(own.graph, "toward", own.feature_of_triple, pools_values=pools).inputs
        assert inputs.query("channel != 0")["channel"].nunique() == channels
