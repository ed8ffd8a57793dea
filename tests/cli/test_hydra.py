"""What Hydra's users expect works, or is refused. Nothing is ignored."""

import dataclasses
import json
import subprocess
from pathlib import Path

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

from cohortkg import load_results
from cohortkg.cli import composing
from cohortkg.cli.config import Invocation
from cohortkg.cli.runs import runs_of
from cohortkg.cli.signatures import import_target, signature_of
from cohortkg.errors import InputError
from cohortkg.models.rgcn import RGCN
from cohortkg.resources import data_folder
from cohortkg.template import shipped_templates

ONE = ("schema=sphn", "model=rgcn")
TINY = ("cohort.patients=20", "cohort.codes_per_family=1")


def jobs(*overrides, command="benchmark", **options):
    return Invocation(command, overrides, **options).jobs()


@pytest.fixture
def mine(tmp_path):
    def write(name, text):
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
        return tmp_path / "mine"

    return write


def test_jobs_that_share_their_files_are_composed_as_hydra_composes_each(mine, monkeypatch):
    folder = mine("site/north.yaml", "# @package _global_\nseed: 7\nlabel: ${hydra:job.override_dirname}")
    composer = composing.Composer("benchmark", folder)
    monkeypatch.setattr(composing, "fill_defaults", lambda *_: None)
    shared = ["+site=north", "model=logreg", "hydra.job.config.override_dirname.exclude_keys=[out]"]
    with composer.hydra():
        for own in (
            *([f"seed={n}", f"out=o{n}", f"+mine={n}", f"model.penalties={[n] * n}"] for n in (2, 1)),
            *([f"checks.allow=[{name}]", "checks={allow:[c]}"] for name in "ab"),
            *([f"checks.allow=[{name}]", "~checks"] for name in "ab"),
        ):
            lines = composer.hydra_overrides([*own, *shared])
            theirs = hydra.compose(composing.ROOT, lines, return_hydra_config=True)
            assert OmegaConf.to_yaml(composer.compose([*own, *shared])) == OmegaConf.to_yaml(theirs)


def test_glob_sweeps_the_choices_of_a_group(mine):
    assert [job["schema"]["template"] for job in jobs("schema=glob(*)", "model=rgcn")] == shipped_templates()
    folder = mine("schema/sphn_own.yaml", "template: own")
    found = jobs("schema=glob(sphn*,exclude=*released)", "model=rgcn", config_dir=folder)
    assert [job["schema"]["template"] for job in found] == ["sphn", "own"]


def test_sweeper_params_sweep_and_the_command_line_overrules_them(mine):
    params = "hydra:\n  sweeper:\n    params: {seed: 'range(0,2)', model.width: '8,16', model: rgcn}"
    folder = mine("experiment/wide.yaml", f"# @package _global_\n{params}")
    found = jobs("+experiment=wide", "schema=sphn", "seed=5", config_dir=folder)
    assert [(job["seed"], job["model"]["width"]) for job in found] == [(5, 8), (5, 16)]
    found = jobs(
        "+hydra.sweeper.params.time='none,both'", "+hydra.sweeper.params.cohort.seed=3", command="build"
    )
    assert [(job["time"], job["cohort"]["seed"]) for job in found] == [("none", 3), ("both", 3)]


@pytest.mark.parametrize(
    ("command", "overrides", "outs"),
    [
        ("benchmark", [*ONE, "hydra.sweep.dir=here", "seed=0,1"], ["here", "here"]),
        ("benchmark", [*ONE, "hydra.run.dir=here"], ["here"]),
        ("benchmark", [*ONE, "+name=x", "out=${name}/${model.width}"], [f"x/{RGCN().width}"]),
        ("stratify", ["hydra.run.dir=${hydra:runtime.choices.cohort}", "hydra.sweep.dir=b"], ["clinic"]),
        ("build", ["hydra.run.dir=a", "hydra.sweep.dir=b", "time=none,both"], ["b/time-none", "b/time-both"]),
        (
            "build",
            ["hydra.sweep.dir=b", "hydra.sweep.subdir=n${hydra.job.num}", "time=none,both"],
            ["b/n0", "b/n1"],
        ),
    ],
)
def test_hydras_folders_are_the_folder_of_results(command, overrides, outs):
    assert [job["out"] for job in jobs(*overrides, command=command)] == outs


def test_a_sweep_has_one_now():
    assert len({job["out"] for job in jobs(*ONE, "seed=0,1", "hydra.sweep.dir=${now:%f}")}) == 1


def test_an_interpolated_out_gives_a_benchmark_in_each_folder(cli):
    done = cli("benchmark", "cohort.patients=90", "folds.n=2", "model=logreg", "seed=0,1", "out=x/${seed}")
    assert done.status == 0
    assert [set(load_results(f"x/{seed}").scores["seed"]) for seed in (0, 1)] == [{0}, {1}]


def test_removing_a_key_gives_its_default(mine):
    changes = "importance: false\nmodel: {width: 8}\ndefaults: [override /time: none]"
    folder = mine("experiment/own.yaml", f"# @package _global_\n{changes}")
    (job,) = jobs(*ONE, "experiment=own", "~importance", "~model.width", "~time", "~label", config_dir=folder)
    assert (job["importance"], job["model"]["width"], job["time"]) == (True, RGCN().width, "timestamps")


def test_a_setting_can_be_for_one_model():
    found = jobs("schema=sphn", "model=rgcn,rgcn_published", "model.rgcn.width=8", "model.width=16")
    assert [job["model"]["width"] for job in found] == [8, 16]
    assert not any("rgcn" in job["model"] for job in found)


def test_a_users_config_comes_before_a_packaged_one_and_that_is_said(mine, caplog):
    folder = mine("model/mlp.yaml", "_target_: sklearn.tree.DecisionTreeClassifier")
    (job,) = jobs("model=mlp", command="fit", config_dir=folder)
    assert "max_depth" in job["model"] and "mlp.yaml takes the place" in caplog.text
    mine("model/logreg.yaml", "_target_: sklearn.tree.DecisionTreeClassifier")
    with pytest.raises(InputError, match=r"logreg\.yaml has the name of a packaged config that is a default"):
        jobs(command="fit", config_dir=folder)


def test_folders_can_be_named_after_the_overrides():
    found = jobs(
        "time=none,both",
        "hydra.sweep.dir=b",
        "hydra.sweep.subdir=${hydra.job.override_dirname}",
        command="build",
    )
    assert [job["out"] for job in found] == ["b/time=none", "b/time=both"]


@pytest.mark.parametrize("query", ["ASK { ?a ?b 'x', \"y\" }", "a\nb ${c} \\${d} \\\\' \\", "a,b"])
def test_a_query_is_taken_as_typed(query):
    assert jobs(f"sparql={query}", command="query")[0]["sparql"] == query


def test_the_parameters_of_an_estimator_are_keys(mine):
    folder = mine("model/tree.yaml", "_target_: sklearn.tree.DecisionTreeClassifier\ncriterion: entropy")
    tree, _ = jobs("schema=sphn", "model=tree,logreg", "model.max_depth=3", config_dir=folder)
    ((_, run),) = runs_of([tree | {"metric": "auprc"}])
    assert run.model.estimator.get_params().items() >= {"max_depth": 3, "criterion": "entropy"}.items()
    assert run.metric == "auprc"
    mine("model/tree.yaml", "_target_: xgboost.XGBClassifier\nmax_dept: 3")
    with pytest.raises(InputError, match=r"Did you mean model\.max_depth"):
        jobs("schema=sphn", "model=tree", config_dir=folder)


def test_a_config_of_ones_own_by_name(mine, cli):
    mine("study.yaml", "defaults: [benchmark, _self_, override model: logreg]\nseed: 7\nout: study")
    assert yaml.safe_load(cli("benchmark", "-cd", "mine", "-cn", "study", "--cfg", "job").out)["seed"] == 7
    found = jobs("schema=sphn", config_dir=Path("mine"), config_name="study.yaml")
    assert [(job["model"]["_target_"].split(".")[-1], job["out"]) for job in found] == [("Logistic", "study")]
    mine("typo.yaml", "defaults: [benchmark, _self_]\nfold: {n: 5}")
    assert "Did you mean folds?" in cli("benchmark", "-cd", "mine", "--config-name", "typo").err
    mine("bare.yaml", "seed: 1")
    assert "defaults: [benchmark, _self_]" in cli("benchmark", "-cd", "mine", "-cn", "bare").err


def test_cfg_and_info_print_and_run_nothing(cli, tmp_path):
    shown = cli(
        "benchmark", *ONE, "model.width=8,16", "device=cpu", "--cfg", "job", "-p", "model", "--resolve"
    ).out
    assert "---\n# schema=sphn model=rgcn model.width=16 device=cpu\n" in shown
    models = list(yaml.safe_load_all(shown))
    assert [(model["width"], model["device"]) for model in models] == [(8, "cpu"), (16, "cpu")]
    assert list(yaml.safe_load(cli("build", "-c", "hydra", "--resolve").out)) == ["hydra"]
    assert "schema/caresm" in cli("build", "schema=caresm", "--info", "defaults").out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cohortkg b", ["benchmark", "build"]),
        ("cohortkg build schema=meds,sphn", ["schema=meds,sphn", "schema=meds,sphn_released"]),
        ("cohortkg build coh", ["cohort.", "cohort="]),
        ("cohortkg build cohort=table cohort.outc", ["cohort.outcome="]),
        ("cohortkg benchmark -m model=rgcn,mlp model.wid", ["model.width="]),
        ("cohortkg build nonsense ", []),
    ],
)
def test_tab_completion(line, expected, cli, monkeypatch):
    monkeypatch.setenv("COMP_LINE", line)
    assert cli("-sc", "query=bash").out.split() == expected


def test_the_completion_script_registers_itself_in_bash(cli):
    script = cli("-sc", "install=bash").out + "complete -p cohortkg"
    assert "hydra_bash_completion cohortkg" in subprocess.check_output(["bash", "-c", script], text=True)


def test_build_and_validate_sweep(cli, tmp_path):
    built = cli("build", "-m", *TINY, "schema=sphn,meds", "output=${schema.template}.nt")
    assert built.status == 0 and "synthetic" in built.err
    assert (tmp_path / "sphn.nt").read_text() != (tmp_path / "meds.nt").read_text()
    checked = cli("validate", *TINY, "schema=caresm", "layers=3,4", "checks.allow=[proxies]", "out=v")
    assert checked.status == 1 and "1 of 2 jobs failed" in checked.err
    assert sorted(path.parts[-3] for path in tmp_path.glob("v/*/private/validation.ttl")) == [
        "layers-3",
        "layers-4",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("benchmark -m hydra/sweeper=optuna", "scores of the test folds"),
        ("benchmark hydra.sweeper._target_=own.Search", "scores of the test folds"),
        ("benchmark hydra.job.chdir=true", "hydra.job.chdir has no effect"),
        ("benchmark hydra.sweep.dir=a out=b", "both name the folder"),
        ("benchmark schema=glob(x*)", "matches none"),
        ("benchmark schema=sphn model=rgcn +fold.n=5", "Did you mean folds?"),
        ("benchmark schema=sphn model=rgcn folds.k=5", "no setting folds.k"),
        ("benchmark schema=sphn model=rgcn +checks.alow=[reach]", "Did you mean checks.allow?"),
        ("benchmark schema=sphn model=logreg model.rgcn.width=8", "No model of this sweep"),
        ("benchmark ~importence", "Did you mean importance?"),
        ("build hydra.searchpath=[mine]", "--config-dir"),
        ("query sparql=x.rq cohort=omop cohort.path=null", "cohort.path is required"),
        ("build -cn study", "no study.yaml"),
        ("benchmark schema=sphn model=sage model.sage.widht=16 --cfg job", "Did you mean model.width?"),
        ("build +graph=own.ttl", "no setting graph"),
        ("build model.width=8", "no setting model"),
        ("build +output.x=1", "no setting output.x"),
        ("build hydra/launcher=joblib", "launcher"),
        ("build schema=sphn,meds output=graph.nt", "Several jobs"),
        ("query sparql=x.rq graph=x.nt +cohort.nonsense=1", "no setting cohort.nonsense"),
        ("query sparql=x.rq hydra.run.dir=a", "no folder of results"),
        ("communities +cohort.path=x.csv", "Add cohort=table"),
        ("stratify +hydra.sweeper.params.seed='0,1'", "takes one value"),
    ],
)
def test_what_would_be_ignored_is_refused(arguments, message, cli, tmp_path):
    done = cli(*arguments.split())
    assert done.status == 2 and message in done.err
    assert not list(tmp_path.iterdir())


def test_what_is_read_from_the_source_is_what_the_classes_declare():
    files = [path for group in ("model", "ontology") for path in (data_folder("conf") / group).glob("*.yaml")]
    for target in [
        "cohortkg.tasks.Folds",
        *(yaml.safe_load(file.read_text())["_target_"] for file in files),
    ]:
        fields = {
            field.name: field.default for field in dataclasses.fields(import_target(target)) if field.init
        }
        signature = signature_of(target)
        assert signature.names == list(fields), target
        assert json.dumps(signature.defaults) == json.dumps(
            {name: fields[name] for name in signature.defaults}
        )
