"""The page of one patient's graph, and the diagram of a template."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

import cohortkg
from cohortkg.cohort import Cohort, Dataset, Feature
from cohortkg.errors import InputError
from cohortkg.template import assign_layouts, load_template, shipped_templates
from cohortkg.template.diagram import diagram_of, draw_svg, opaque_labels
from cohortkg.template.example import example_cohort

EXAMPLE = Dataset("example", example_cohort(load_template("omop")))
MARKUP = ["<script>alert(1)</script>", "<<b>x</b>>", r"a\Nb\lc\\", "&lt;&amp; ]]> {{ 1 }}", '"><img src=x>']


def drawings(path):
    return [ElementTree.fromstring(svg) for svg in re.findall(r"(?s)<svg.*?</svg>", path.read_text())]


@pytest.mark.parametrize("schema", shipped_templates())
def test_every_triple_is_drawn_and_no_name_is_opaque(schema):
    (panel,) = cohortkg.draw_patient(EXAMPLE, schemas=[schema], time="both").panels
    assert len(panel.edges) + sum(len(node.lines) - 1 for node in panel.nodes) == panel.triples
    text = " ".join([*(line for node in panel.nodes for line in node.lines), *(e.label for e in panel.edges)])
    assert "Nimodipine" in text and "131.5" in text
    assert not re.search(r"SIO_|NCIT_|OBI_", text)


def test_what_lies_beyond_the_layers_is_what_the_reach_check_refuses():
    def layers(schema, direction="toward"):
        (panel,) = cohortkg.draw_patient(
            EXAMPLE, schemas=[schema], features=["sodium"], direction=direction
        ).panels
        return next(node.layers for node in panel.nodes if node.role == "value")

    assert [layers(schema) for schema in ("omop", "sphn", "caresm", "fhir")] == [2, 3, 4, 5]
    assert layers("omop", "published") == float("inf")


def test_markup_in_a_label_stays_text(tmp_path):
    features = [Feature(text, "event", label=text) for text in MARKUP]
    cohort = Cohort.create(MARKUP[:1], features, pd.DataFrame({"patient": MARKUP[0], "feature": MARKUP}))
    drawing = cohortkg.draw_patient(Dataset(MARKUP[4], cohort))
    path = drawing.save(tmp_path)
    (svg,) = drawings(path)
    assert {f"“{text}”" for text in MARKUP} <= {text.text for text in svg.iter("text")}
    assert path.read_text().count("<script") == 1 and "<img" not in path.read_text()
    assert path.parent.name == "private" and MARKUP[0] not in repr(drawing)


@pytest.mark.browser
def test_in_a_browser_the_slider_moves_the_shade_and_markup_does_nothing(page, tmp_path):
    features = [replace(f, label=MARKUP[0]) if f.name == "sodium" else f for f in EXAMPLE.cohort.features]
    dataset = Dataset(MARKUP[4], replace(EXAMPLE.cohort, features=tuple(features)))
    drawing = cohortkg.draw_patient(dataset, schemas=["sphn", "omop"], features=["sodium"], layers=2)
    page.goto(drawing.save(tmp_path).as_uri())
    sphn, omop = page.locator(".panels section").all()
    assert "leaves out the encounters" in sphn.inner_text() and "leaves out" not in omop.inner_text()
    assert MARKUP[0] in sphn.text_content() and page.locator("script, img").count() == 1
    assert sphn.locator(".node.beyond", has_text="131.5").count() == 1
    sphn.locator("input.layers").fill("3")
    assert sphn.locator(".node.beyond", has_text="131.5").count() == 0


def test_an_unknown_patient_and_an_unreadably_large_graph_are_refused():
    with pytest.raises(InputError, match="from_frame"):
        cohortkg.draw_patient(pd.DataFrame())
    with pytest.raises(InputError, match="no patient 'p2'"):
        cohortkg.draw_patient(EXAMPLE, "p2")
    with pytest.raises(InputError, match="at most 3,000"):
        cohortkg.draw_patient(cohortkg.generate_stays(1, visits=100), schemas=["fhir"])


def test_a_diagram_has_labels_each_node_once_and_the_order():
    template = load_template("caresm")
    (placement,) = assign_layouts(example_cohort().select_features(["drain"]), template, "both")
    svg = draw_svg({"drain": diagram_of(placement.layout, template, opaque_labels(template))})
    texts = [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert {"has role", "time:before"} <= set(texts) and not any("SIO_" in text for text in texts)
    assert [texts.count(node) for node in ("var:patient", "_:point", "var:time")] == [1, 1, 1]
