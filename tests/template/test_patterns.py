"""What the pattern language means, and how each mistake in it is reported."""

import gzip
from dataclasses import replace

import pandas as pd
import pytest

from cohortkg.checks import verify
from cohortkg.cohort import Code, Cohort, Feature
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.graph import build_graph, read_back
from cohortkg.template import assign_layouts, load_template, routes_of
from cohortkg.template.example import example_cohort, probe_cohort
from cohortkg.template.layout import covering_patients, layout_of

LINKED = "var:patient ex:has _:x . _:x ex:of var:concept"
VALUED = f"pattern:quantity {{ {LINKED} ; ex:value var:value . }}"
ONTOLOGY = """@prefix ex: <https://example.org/schema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
ex:has a owl:ObjectProperty . ex:of a owl:ObjectProperty . ex:value a owl:DatatypeProperty .
<http://www.w3.org/2006/time#after> a owl:ObjectProperty ."""
WEIGHT = Feature("weight", "quantity")


def one(feature=WEIGHT, **columns):
    return Cohort.create(["p"], [feature], pd.DataFrame({"patient": "p", "feature": feature.name, **columns}))


def lines(cohort, folder, time="timestamps"):
    text = b"".join(build_graph(cohort, load_template(folder), time).lines(with_contexts=True)).decode()
    for base in (
        "https://cohortkg.example/",
        "https://example.org/schema#",
        "http://www.w3.org/2001/XMLSchema#",
    ):
        text = text.replace(base, "")
    return text.splitlines()


def test_blank_nodes_become_iris_and_unbound_triples_are_left_out(written):
    folder = written(
        "pattern:quantity { var:patient ex:has [ ex:value var:value; ex:unit var:unit; ex:at var:time ] }"
    )
    assert sorted(lines(one(value=[70.5, 71], hours=[1.5, None]), folder)) == [
        '<data/has-p-1> <at> "2000-01-01T01:30:00Z"^^<dateTime> .',
        '<data/has-p-1> <value> "70.5"^^<double> .',
        '<data/has-p-2> <value> "71"^^<double> .',
        "<data/patient-p> <has> <data/has-p-1> .",
        "<data/patient-p> <has> <data/has-p-2> .",
    ]


@pytest.mark.parametrize("rival", ["x-p-1", "$(feature)-p-1", "x-$(patient)-1"])
def test_a_node_is_one_term_however_else_a_pattern_spells_it(written, rival):
    iri = f"<https://cohortkg.example/data/{rival}>"
    folder = written(f"pattern:quantity {{ {LINKED} ; ex:value var:value ; ex:like {iri} }}")
    terms = build_graph(one(Feature("x", "quantity"), value=[1]), load_template(folder)).terms.to_pylist()
    assert terms.count("<https://cohortkg.example/data/x-p-1>") == 1


def test_a_record_block_is_a_named_graph_and_an_own_node_is_stated_once(written):
    folder = written(
        "pattern:quantity { var:patient ex:has own:file } record:quantity { own:file ex:is var:value }"
    )
    assert lines(one(value=[1, 2]), folder) == [
        "<data/patient-p> <has> <data/file-p> .",
        '<data/file-p> <is> "1"^^<double> <data/record-p-1> .',
        '<data/file-p> <is> "2"^^<double> <data/record-p-2> .',
    ]


def test_placeholders_that_fill_alike_give_one_triple(written):
    folder = written("pattern:quantity { var:patient ex:has _:x . _:x ex:of var:code, var:concept }")
    assert lines(one(value=[1]), folder)[1:] == ["<data/x-p-1> <of> <feature/weight> ."]


@pytest.mark.parametrize(
    ("feature", "chosen"),
    [
        (Feature("f", "quantity"), "quantity"),
        (Feature("f", "quantity", unit="mg/dL"), "quantity.UCUM-mgperdL"),
        (Feature("f", "quantity", unit="mg/dL", code=Code("ATC", "N")), "quantity.coded"),
        (Feature("f", "quantity", code=Code("ICD10CM", "I60")), "quantity.ICD10CM"),
        (Feature("f", "quantity", "lab", code=Code("ICD10CM", "I60")), "quantity.lab"),
        (Feature("f", "quantity", "lab", code=Code("ICD10CM", "I60.9")), "quantity.ICD10CM-I60_9"),
    ],
)
def test_the_most_specific_pattern_is_chosen(written, feature, chosen):
    tags = ["", ".ICD10CM-I60_9", ".lab", ".ICD10CM", ".coded", ".UCUM-mgperdL"]
    template = load_template(written("".join(f"pattern:quantity{tag} {{ {LINKED} }}" for tag in tags)))
    assert layout_of(template, feature, "none").pattern == chosen


def test_a_category_is_chosen_for_by_the_code_of_its_level():
    sex = Feature("sex", "category", "sex", level_codes={"f": Code("SNOMED", "248152002")})
    placements = assign_layouts(one(sex, category=["f", "unknown"]), load_template("sphn_released"), "none")
    assert {p.concepts[0].category: p.layout.pattern for p in placements} == {
        "f": "category.sex.SNOMED",
        "unknown": "category",
    }


def test_a_template_extends_another_by_a_path_from_its_own_folder(written):
    parent = load_template(written(VALUED + f"pattern:event {{ {LINKED} }}", "verified: X 1", "parent"))
    child = load_template(written("pattern:quantity { _:x a ex:New }", "extends: ../parent\ndrop: [event]"))
    assert child.patterns.keys() == {"quantity"}
    assert child.patterns["quantity"][:-1] == parent.patterns["quantity"]
    assert child.patterns["quantity"][-1].subject == parent.patterns["quantity"][0].object
    assert (parent.manifest.verified, child.manifest.verified) == ("X 1", "")


def test_the_key_changes_with_a_pattern_but_not_with_a_comment(written):
    texts = (VALUED, f"# Remark.\n{VALUED}", VALUED.replace("ex:has", "ex:had"))
    plain, commented, edited = (load_template(written(text)).key for text in texts)
    assert plain == commented != edited


def test_messages_cannot_climb_against_a_triple_in_the_published_direction():
    def passable(schema, direction):
        layout = layout_of(load_template(schema), WEIGHT, "none")
        return {route.passable for route in routes_of(layout, direction)}

    assert passable("meds", "toward") == passable("meds", "both") == passable("sphn", "published") == {True}
    assert passable("meds", "published") == {False}


def test_a_template_that_names_only_codes_reads_back_two_candidates(written):
    template = load_template(written(VALUED.replace("var:concept", "var:code")))
    twins = [Feature(name, "quantity", code=Code("LOINC", "1")) for name in "ab"]
    cohort = Cohort.create("p", twins, pd.DataFrame({"patient": "p", "feature": ["a", "b"], "value": [1, 2]}))
    assert len(read_back(build_graph(cohort, template), template, cohort).observations) == 4


def test_covering_patients_have_every_shared_term_of_the_cohort():
    cohort, template = generate_stays(300, codes_per_family=2).cohort, load_template("sphn_released")
    few = covering_patients(cohort)
    whole, covered = (build_graph(c, template, "both") for c in (cohort, few))
    assert len(few) < 50
    assert set(whole.terms.filter(whole.shared).to_pylist()) == set(
        covered.terms.filter(covered.shared).to_pylist()
    )


MISTAKES = {
    "pattern:quantity {\n var:patient ex:has ex:a ex:b }": ["line 10", "var:patient ex:has ex:a ex:b"],
    "pattern:quantity { var:patient fhir:has var:value }": ["line 9", "fhir:"],
    "pattern:quantity { var:patient ex:has var:valeu }": ["pattern quantity", "var:valeu", "Use one of"],
    'pattern:quantity { var:patient ex:has "$(nmae)" }': ["$(nmae)"],
    'pattern:quantity { var:patient ex:has "$(value) mg" }': ["$(value) mg", "Write var:value"],
    'pattern:quantity { var:patient ex:has "1"^^<urn:$(unit)> }': ["datatype"],
    "pattern:quantty { var:patient ex:has var:value }": ["pattern:quantty"],
    "pattern:quantity.labs { var:patient ex:has var:value }": ["'labs'"],
    "var:patient ex:has var:value .": ["outside every pattern"],
    "pattern:event { var:patient ex:has var:value }": ["pattern event", "var:value has no meaning"],
    "pattern:patient { var:patient ex:at var:time }": ["pattern patient", "var:time has no meaning"],
    "pattern:quantity { var:value ex:of var:patient }": ["var:value is a literal"],
    "pattern:quantity { var:patient var:record var:value }": ["predicate var:record"],
    "pattern:quantity { var:patient ex:has <<( ex:a ex:b ex:c )>> }": ["quoted triple"],
    "pattern:order { earlier:x ex:before later:x }": ["earlier:x names no _:x"],
    VALUED + "pattern:order { earlier:x ex:before ex:end }": ["_:x ex:before ex:end orders nothing"],
    f"pattern:quantity {{ {LINKED} . _:y ex:value var:value }}": ["var:value is not connected", "Link _:y"],
    f"pattern:quantity {{ {LINKED} ; ex:v var:value . _:y ex:v var:value }}": ["Link _:y"],
    f"pattern:quantity {{ {LINKED} . _:y ex:of var:concept ; ex:v var:value }}": ["Link _:y"],
    f"pattern:quantity {{ {LINKED} . var:concept ex:v var:value }}": ["var:value hangs on var:concept"],
    VALUED + "pattern:timed { _:t ex:at var:time }": ["pattern timed", "var:time is not connected"],
    VALUED + "pattern:event { var:patient ex:had _:e } pattern:order { earlier:x ex:before later:x }": [
        "pattern:event has no _:x"
    ],
    f"pattern:quantity {{ var:patient ex:has {', '.join(map(str, range(201)))} }}": ["over 200 triples"],
    "pattern:quantity { var:patient ex:has " + "[ex:a " * 6000 + "1" + "]" * 6000 + "}": [
        "over 5,000 triples"
    ],
    "pattern:quantity { var:patient ex:has [ pattern:needs var:label ] }": ["is no condition"],
    "pattern:encounter { var:patient ex:had [ ex:at var:time ] }": ["pattern encounter", "encounter's own"],
    "#" * 1_000_000: ["over 1,000,000 bytes"],
}


@pytest.mark.parametrize(("patterns", "said"), MISTAKES.items(), ids=[said[-1] for said in MISTAKES.values()])
def test_a_mistake_in_a_pattern_is_reported_with_file_and_term(written, patterns, said):
    folder = written(patterns)
    with pytest.raises(InputError) as refusal:
        template = load_template(folder)
        assign_layouts(probe_cohort(template), template, "both")
    for words in [str(folder / "patterns.trig"), *said]:
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    "term",
    [
        '"${label}"',
        '"${labl}"',
        '"of $label"',
        '"{label}"',
        '"{{ unit }}"',
        '"%(label)s"',
        '"$(label"',
        '"var:label"',
        "<urn:x:$code>",
    ],
)
def test_a_placeholder_in_another_syntax_is_refused(written, term):
    with pytest.raises(InputError, match=r"pattern concept: .* would be written as it stands"):
        load_template(written(f"{VALUED} pattern:concept {{ _:x ex:note {term} }}"))
    load_template(
        written(f'{VALUED} pattern:concept {{ _:x ex:note "$5 value of $(label) in {{beats}}/min" }}')
    )


@pytest.mark.parametrize(
    "nested",
    [
        "[ ex:code var:unit ]",
        '[ a ex:Unit ; ex:system ex:ucum ; ex:coding [ a ex:Coding ; ex:code "$(unit)" ] ]',
        "[ ex:at var:time ]",
    ],
)
def test_a_nested_node_is_left_out_with_its_unknown_value(written, nested):
    folder = written(f"pattern:quantity {{ {LINKED} ; ex:value var:value ; ex:nested {nested} }}")
    assert lines(one(value=[1]), folder) == lines(one(value=[1]), written(VALUED, name="plain"))
    known = one(Feature("weight", "quantity", unit="kg"), value=[1], hours=[2])
    assert any("<nested>" in line for line in lines(known, folder))


def test_an_untimed_event_that_only_its_predicate_names_is_kept(written):
    folder = written("pattern:event { var:patient ex:hadDrain [ ex:at var:time ] }")
    assert len(lines(one(Feature("drain", "event"), hours=[None]), folder)) == 1


def test_an_apostrophe_in_a_unit_is_spelled_as_sphn_does():
    cohort = one(Feature("alt", "quantity", unit="[arb'U]/mL"), value=[1])
    assert any("ucum/sblarbapoUsbrpermL>" in line for line in lines(cohort, "sphn_released"))


def test_a_feature_without_a_pattern_is_named(written):
    with pytest.raises(InputError, match=r"patterns.trig has no pattern for 'drain'. Add pattern:event"):
        build_graph(example_cohort(), load_template(written(VALUED)))


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ("format: 2", "format: 1"),
        ("shape: [a.ttl]", "shape: Extra"),
        ("shapes: [a.ttl]", "'a.ttl' is not in"),
        ("extends: .", "circle"),
        ("extends: sphn\ndrop: [timed]", "'timed'"),
        ("instances: 'urn:%zz$(node)-$(id)'", "not an IRI"),
        ("description: [", "not valid YAML"),
        ("description: " + "[" * 600, "not valid YAML"),
    ],
    ids=lambda text: text[:16],
)
def test_a_mistake_in_the_manifest_is_reported_with_file_and_key(written, manifest, said):
    with pytest.raises(InputError, match=rf"(?s)template\.yaml.*{said}"):
        load_template(written(VALUED, manifest))


def test_a_term_that_the_named_ontology_lacks_is_reported_with_the_nearest(written):
    folder = written(
        VALUED + "pattern:timed { _:x <http://www.w3.org/2006/time#at> var:time }", "ontology: [o.ttl.gz]"
    )
    (folder / "o.ttl.gz").write_bytes(gzip.compress(ONTOLOGY.encode()))
    # The ontology mentions a term of OWL-Time, but does not speak for that namespace.
    load_template(folder)
    written(VALUED.replace("ex:value", "ex:valeu"), "ontology: [o.ttl.gz]")
    said = r"patterns.trig, pattern quantity: o.ttl.gz has no term ex:valeu. Did you mean ex:value\?"
    with pytest.raises(InputError, match=said):
        load_template(folder)


@pytest.mark.parametrize(
    ("name", "text"), [("o.ttl", ""), ("o.ttl", "ex:a"), ("o.doc", ONTOLOGY), ("o.owl", None)]
)
def test_an_ontology_that_cannot_serve_is_refused(written, name, text):
    folder = written(VALUED, f"ontology: [{name}]")
    if text is not None:
        (folder / name).write_text(text)
    with pytest.raises(InputError, match=name):
        load_template(folder)


@pytest.mark.parametrize("needed", ["time", "unit", "code"])
def test_a_branch_that_needs_something_unknown_is_left_out_whole(written, needed):
    branch = f"[ pattern:needs var:{needed} ; a ex:Branch ; ex:twig [ a ex:Twig ; ex:says var:label ] ]"
    folder = written(f"pattern:quantity {{ {LINKED} ; ex:value var:value ; ex:nested {branch} }}")
    plain = lines(one(value=[1]), written(VALUED, name="plain"))
    assert lines(one(value=[1]), folder) == plain
    known = one(Feature("weight", "quantity", unit="kg", code=Code("LOINC", "1")), value=[1], hours=[2])
    assert len(lines(known, folder)) == len(plain) + 5


def test_a_question_and_its_answer_each_have_a_code_and_a_system(written):
    codes = '"$(feature_system_uri)|$(feature_code)", "$(system_uri)|$(code)", var:system'
    smoking = Feature(
        "smoking", "category", code=Code("LOINC", "72166-2"), level_codes={"no": Code("SNOMED", "2")}
    )
    text = "\n".join(
        lines(one(smoking, category=["no"]), written(f"pattern:category {{ {LINKED}, {codes} }}"))
    )
    for term in ('"http://loinc.org|72166-2"', '"http://snomed.info/sct|2"', "<http://snomed.info/sct>"):
        assert term in text


def test_a_manifest_adds_code_systems_and_groups(written):
    manifest = "feature_groups: [imaging]\ncode_systems:\n  ICD-10-GM: {base: 'urn:gm:', uri: 'urn:gm'}"
    patterns = (
        f"{VALUED} pattern:quantity.imaging.ICD10GM {{ {LINKED}, var:code, var:system ; ex:v var:value }}"
    )
    written(patterns, manifest, "parent")
    folder = written("", "extends: ../parent\nfeature_groups: [other_own]")
    scan = Feature("scan", "quantity", "imaging", code=Code.parse("icd10-gm:I60.9"))
    assert {"<data/x-p-1> <of> <urn:gm:I60.9> .", "<data/x-p-1> <of> <urn:gm> ."} < set(
        lines(one(scan, value=[1]), folder)
    )
    template = load_template(folder)
    assert len(assign_layouts(probe_cohort(template), template, "both")) == 2
    written(patterns, manifest.replace("urn:gm:", "urn:other:"), "parent")
    assert load_template(folder).key != template.key


def test_an_integer_is_written_only_for_a_whole_number(written):
    folder = written(VALUED.replace("var:value", '"$(value)"^^xsd:integer'))
    assert '<data/x-p-1> <value> "70"^^<integer> .' in lines(one(value=[70.0]), folder)
    with pytest.raises(InputError, match="'weight' has values that are not whole"):
        lines(one(value=[70, 70.5]), folder)


def test_dates_alone_lose_the_hour_and_a_known_hour_is_judged_by_itself(written):
    patterns = VALUED + 'pattern:timed { _:x ex:on "$(time)"^^xsd:date }'
    cohort = replace(one(value=[1, 2], hours=[-1, 30]), landmark=36)
    assert [line[-23:] for line in lines(cohort, written(patterns)) if "<on>" in line] == [
        '"1999-12-31Z"^^<date> .',
        '"2000-01-02Z"^^<date> .',
    ]
    assert [f.check for f in verify(cohort, load_template(written(patterns))).findings] == ["accounting"]
    declared = load_template(written(patterns, "omits: [time_of_day]"))
    assert verify(cohort, declared).findings == []
    assert {f.check for f in verify(replace(cohort, landmark=30), declared).findings} == {"leakage"}


def test_a_users_folder_comes_before_a_shipped_template_and_that_is_said(
    written, tmp_path, monkeypatch, caplog
):
    folders = {name: written(VALUED, name=name) for name in ("omop", "sphn")}
    assert load_template("omop").folder != folders["omop"] and not caplog.text
    monkeypatch.chdir(tmp_path)
    assert load_template("omop").folder == folders["omop"] and "omop is your template" in caplog.text
    assert load_template("sphn").folder != folders["sphn"] and "write ./sphn" in caplog.text
