import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cohortkg.template import load_template, shipped_templates

TUTORIAL = Path(__file__).resolve().parents[2] / "docs/own-schema.md"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_without_a_schema_the_shipped_ones_are_listed(cli):
    listing = cli("template").out
    assert all(name in listing for name in shipped_templates())
    assert re.search(r"caresm +4 ", listing)


def test_a_refused_template_is_still_shown(cli, written):
    folder = written("pattern:quantity { var:patient ex:has [ ex:of var:concept ] }")
    refused = cli("template", f"schema={folder}")
    assert refused.status == 1 and "values are missing" in refused.err and "ex:has" in refused.out
    assert "Add schema=NAME" in cli("template", "diagram=idle.svg").err


def test_a_new_folder_works_and_shows_triples_diagram_paths_and_layers(cli):
    assert cli("template", "new=mine").status == 0
    shown = cli("template", "schema=mine", "time=both", "diagram=mine.svg")
    assert (shown.status, shown.err) == (0, "")
    assert 'ex:value "131.5"^^xsd:double' in shown.out
    assert "─ ex:value → var:value  [value]" in shown.out
    assert re.search(r"value +2 +ex:hasObservation / ex:value +age, pulse, sodium", shown.out)
    assert shown.out.endswith("Layers needed: 3\n")
    assert {"var:patient", "ex:value", "var:value"} <= set(ElementTree.parse("mine.svg").getroot().itertext())


def test_a_copy_of_a_shipped_template_has_its_patterns_but_not_its_claim(cli):
    cli("template", "new=mine", "like=sphn_released")
    copy = load_template("mine")
    assert copy.patterns == load_template("sphn_released").patterns
    assert not copy.manifest.verified


@pytest.mark.parametrize(
    "arguments",
    [["new=mine"], ["new=sphn"], ["new=x", "like=y"], ["like=sphn"], ["schema=mine", "diagram=a.png"]],
)
def test_bad_usage_changes_no_file(cli, arguments):
    cli("template", "new=mine")
    edit("mine/patterns.trig", "ex:Patient", "ex:Mine")
    assert cli("template", *arguments).status == 2
    assert [path.name for path in Path().iterdir()] == ["mine"]
    assert "ex:Mine" in Path("mine/patterns.trig").read_text()


def test_the_paths_of_a_cohort_are_shown_but_none_of_its_patients(cli):
    shown = cli("template", "schema=sphn", "cohort=synthetic", "cohort.patients=5")
    assert re.search(r"value +3 +ckg:hasDiagnosis / sphn:hasQuantity / sphn:hasValue .*glucose", shown.out)
    assert "stay0" not in shown.out


def test_a_direction_that_blocks_values_fails(cli):
    shown = cli("template", "schema=meds", "direction=published")
    assert (shown.status, "2, blocked" in shown.out, "reach" in shown.err) == (1, True, True)


def test_a_lost_value_fails_and_features_that_may_be_confused_are_warned_of(cli):
    cli("template", "new=mine")
    edit("mine/patterns.trig", "ex:Measurement ;", "ex:Measurement ; ex:coded var:code ;")
    edit("mine/patterns.trig", "ex:of var:concept", "ex:of var:code")
    with Path("mine/patterns.trig").open("a") as file:
        file.write("pattern:concept.coded { var:code a ex:Code }")
    shown = cli("template", "schema=mine")
    assert (shown.status, "quantity.coded (twin)" in shown.err) == (0, True)
    edit("mine/patterns.trig", "ex:value var:value ;", "")
    shown = cli("template", "schema=mine")
    assert shown.status == 1
    assert "values are missing" in shown.err and "mine/patterns.trig" in shown.err


def test_a_saved_example_fails_once_the_template_gives_other_triples(cli):
    cli("template", "new=mine")
    assert cli("template", "schema=mine", "save_example=true").status == 0
    assert "equal those in example.trig" in cli("template", "schema=mine").out
    edit("mine/patterns.trig", "ex:Patient", "ex:Person")
    shown = cli("template", "schema=mine")
    assert shown.status == 1
    assert re.search(r"no longer: .*#Patient>,?\s+new: .*#Person>", shown.err)


def test_a_release_is_given_by_path_and_named(cli, shared):
    meds = shared / "standards/meds"
    release = [f"vocabulary={meds / 'meds.ttl'}", f"shapes={meds / 'meds-shapes.ttl'}"]
    shown = cli("template", "schema=meds", *release)
    assert shown.status == 0
    assert "meds-ontology/1.0.2" in shown.out and "meets the shapes of meds-shapes.ttl" in shown.out
    assert "nothing was checked" in cli("template", "schema=sphn", release[0]).err

    cli("template", "new=mine", "like=meds")
    edit("mine/patterns.trig", "a meds:Subject ;", "a meds:Code ;")
    assert cli("template", "schema=mine", *release).status == 1
    edit("mine/patterns.trig", "meds:numericValue", "meds:numericalValue")
    assert "Did you mean meds:numericValue?" in cli("template", "schema=mine", *release).err


@pytest.mark.wheel
@pytest.mark.slow
def test_the_tutorial_takes_sixty_lines_and_three_commands_from_the_wheel(installed, tmp_path):
    tutorial = TUTORIAL.read_text().split("\n## ")[1]
    commands, lines, printed = [], 0, ""
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", tutorial):
        if file := re.match(r"# file: (\S+)\n", block):
            (tmp_path / file[1]).write_text(block)
            lines += len(block.splitlines())
        for command in block.replace("\\\n", "").splitlines() if language == "bash" else ():
            commands.append(command)
            arguments = [installed, *shlex.split(command)[1:]]
            printed += subprocess.run(
                arguments, cwd=tmp_path, check=True, capture_output=True, text=True
            ).stdout
    assert len(commands) == 3
    assert 0 < lines + len((tmp_path / "fhir/template.yaml").read_text().splitlines()) <= 60
    assert "a fhir:Observation" in printed and "Layers needed: 4" in printed
    assert "rgcn/fhir" in (tmp_path / "results/benchmark/report/folds.csv").read_text()


def test_a_users_schema_config_works_and_one_named_like_ours_is_reported(cli, tmp_path, monkeypatch):
    configs, elsewhere = tmp_path / "configs", tmp_path / "elsewhere"
    (configs / "schema").mkdir(parents=True)
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    assert cli("template", f"new={configs / 'mine'}").status == 0
    (configs / "schema/own.yaml").write_text("template: ../mine\n")
    build = ["build", "--config-dir", "../configs", "cohort.patients=2", "output=graph.nt"]
    assert cli(*build, "schema=own").status == 0
    assert "<https://example.org/schema#hasObservation>" in (elsewhere / "graph.nt").read_text()

    (configs / "schema/sphn.yaml").write_text("template: ../mine\n")
    clash = cli(*build, "schema=sphn")
    assert clash.status == 2
    assert "schema/sphn.yaml has the name of a packaged config" in clash.err
