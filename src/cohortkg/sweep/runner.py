"""Run many runs: check them all, then train only the folds that the folder lacks."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydantic import TypeAdapter

from cohortkg.checks import Finding, check_cohort_leakage
from cohortkg.checks.proxies.outcomes import check_dataset_proxies
from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.rarity import one_per_person, rare_features
from cohortkg.errors import CheckFailed, InputError, some_of
from cohortkg.models import GraphModel
from cohortkg.ontology import Coverage
from cohortkg.storage import OutputFolder, Unreadable, digest
from cohortkg.sweep.as_is import OwnTriples
from cohortkg.sweep.breakdowns import as_subgroups
from cohortkg.sweep.graphs import load_checks
from cohortkg.sweep.jobs import Inputs, Job, attempt
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.naming import run_names
from cohortkg.sweep.runs import Run, select_features
from cohortkg.sweep.snapshots import save_dataset
from cohortkg.sweep.store import Failure, RunRecord, splits_path, stored, update_index
from cohortkg.tasks import Folds, Splits, Task, prepare_outcome, task_of
from cohortkg.tasks.designs import holding_apart, without_reserved
from cohortkg.template import load_shipped

__all__ = ["Launch", "Work", "in_turn", "run_sweep"]

Work = Callable[[], Failure | None]
Launch = Callable[[Sequence[Work]], Sequence[Failure | None]]

log = logging.getLogger(__name__)

_FINDINGS = TypeAdapter(list[Finding])


def in_turn(tasks: Sequence[Work]) -> list[Failure | None]:
    return [task() for task in tasks]


def run_sweep(
    runs: Sequence[tuple[Dataset, Run]],
    folder: OutputFolder,
    *,
    launch: Launch = in_turn,
    threads: int | None = None,
) -> list[RunRecord]:
    """Returns the folder's index, in which a run that was refused or failed has its `failure`.

    Args:
        launch: Runs tasks, perhaps elsewhere, and gives each one's result.
        threads: Folds that a worker trains at once; by default one per core.
    """
    sweep = _Sweep(folder)
    for dataset, run in runs:
        sweep.add(dataset, run, threads)
    sweep.name_jobs()
    sweep.check_cohorts()
    sweep.check_graphs(launch)
    # Entered now, so that the report of a sweep that is killed can list what is missing.
    update_index(folder, sweep.records)
    sweep.train(launch)
    return update_index(folder, sweep.records)


class _Sweep:
    def __init__(self, folder: OutputFolder) -> None:
        self._folder = folder
        self._jobs: dict[str, Job] = {}
        self._datasets: dict[Dataset, str] = {}
        self._studied: dict[object, tuple[Dataset, float | None]] = {}
        self._cohorts: dict[object, tuple[Dataset, list[Finding]]] = {}
        self._cohort_findings: dict[str, list[Finding]] = {}
        self._coverages: dict[object, Coverage | None] = {}
        self._rare: dict[str, set[str]] = {}
        self._splits: dict[tuple[Dataset, object], Splits] = {}
        self._own_triples = OwnTriples(folder)
        self._inputs = Inputs()
        self._reasons: set[str] = set()

    @property
    def records(self) -> list[RunRecord]:
        return [job.record for job in self._jobs.values()]

    def add(self, dataset: Dataset, run: Run, threads: int | None) -> None:
        """Refuses bad input at once. A run that equals an earlier one is the same job."""
        dataset, horizon = self._study(dataset, run)
        outcome = dataset.require_outcome()
        splits = self._split(dataset, run, task_of(outcome, run.metric, run.margin, run.task, horizon))
        run.checks.refuse_unknown_names(dataset.cohort)
        if dataset not in self._datasets:
            self._datasets[dataset] = save_dataset(dataset, self._folder)
            self._rare[self._datasets[dataset]] = rare_features(one_per_person(dataset).cohort)
        seen, findings = self._seen_by(run, dataset)
        run = self._own_triples.bind(run, seen)
        recipe = run.recipe
        graph = recipe.key(seen.cohort, outcome) if recipe else None
        method, model = run.method(self._datasets[dataset], splits.key, graph), run.model
        folds = run.folds if isinstance(run.folds, Folds) else None
        record = RunRecord(
            # Importance is a loss in the metric.
            key=digest(method, run.seed, run.importance and [run.metric]),
            method=method,
            dataset=self._datasets[dataset],
            graph=graph,
            template=recipe.template.key if recipe else None,
            settings=run.settings(),
            folds=folds,
            seed=run.seed,
            label=run.label,
            transductive=run.is_transductive,
            splits=splits.key,
            numbers=folds.numbers(len(splits)) if folds else tuple(range(len(splits))),
            information=run.information,
            metric=run.metric,
            margin=run.margin,
            is_control=isinstance(model, GraphModel) and model.is_control,
            cautions=run.cautions,
            coverage=self._coverage(run, seen.cohort),
            task=run.task,
            horizon=horizon,
            subgroups=run.subgroups,
        )
        if twin := self._jobs.get(record.key):
            if twin.record.study != record.study:
                raise InputError("metric=, margin= and subgroups= take one value for the whole sweep.")
            numbers = tuple(sorted({*twin.record.numbers, *record.numbers}))
            self._jobs[record.key] = replace(twin, record=replace(twin.record, numbers=numbers))
            return
        self._refuse_namesake(record)
        self._jobs[record.key] = Job(run, record, self._folder, threads, self._inputs)
        self._cohort_findings[record.key] = findings

    def name_jobs(self) -> None:
        variants = {digest(record.settings, record.label): record for record in self.records}
        names = dict(zip(variants, run_names(list(variants.values())), strict=True))
        has_seeds = len({record.seed for record in self.records}) > 1
        for key, job in self._jobs.items():
            name = (
                names[digest(job.record.settings, job.record.label)] + f", seed {job.record.seed}" * has_seeds
            )
            self._jobs[key] = replace(job, name=name)

    def check_cohorts(self) -> None:
        for key, findings in self._cohort_findings.items():
            self._gate(key, findings)

    def check_graphs(self, launch: Launch) -> None:
        wanted = {job.record.graph: job for job in self._open_jobs() if job.record.graph}
        lacking = [key for key in wanted if self._findings(key) is None]
        tasks = [partial(attempt, wanted[key].check_graph) for key in lacking]
        failures = dict(zip(lacking, launch(tasks) if tasks else [], strict=True))
        for job in self._open_jobs():
            if graph := job.record.graph:
                findings = self._findings(graph)
                if findings is None:
                    self._fail(job.record.key, failures.get(graph) or _VANISHED)
                else:
                    self._gate(job.record.key, findings)

    def train(self, launch: Launch) -> None:
        open_jobs = self._open_jobs()
        jobs = [job for job in open_jobs if job.missing_folds()]
        if len(jobs) < len(open_jobs):
            log.info(f"{len(open_jobs) - len(jobs)} of {len(open_jobs)} runs are stored already.")
        failures = launch([partial(attempt, job.train) for job in jobs]) if jobs else []
        for job, failure in zip(jobs, failures, strict=True):
            if job.missing_folds():
                self._fail(job.record.key, failure or _VANISHED)

    def _open_jobs(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.record.failure is None]

    def _study(self, dataset: Dataset, run: Run) -> tuple[Dataset, float | None]:
        """The dataset as the run's task and design need it, and the horizon."""
        site, tested = (run.folds.by, run.folds.test) if isinstance(run.folds, Folds) else (None, None)
        asked = (dataset, run.task, run.horizon, run.event, site, tested, run.subgroups)
        if asked not in self._studied:
            studied = without_reserved(dataset, run.folds)
            studied, horizon = prepare_outcome(studied, run.task, run.horizon, run.event)
            studied = holding_apart(studied, run.folds)
            # Only the columns in use are copied to the folder, as others may hold names or notes.
            columns = {name: as_subgroups(name, studied.column(name, "subgroups")) for name in run.subgroups}
            columns |= {site: studied.held_apart[site]} if site else {}
            self._studied[asked] = replace(studied, held_apart=columns), horizon
        return self._studied[asked]

    def _seen_by(self, run: Run, dataset: Dataset) -> tuple[Dataset, list[Finding]]:
        """The run's part of the dataset, and what the checks that need no graph find in it."""
        if (dataset, run.features, run.task) not in self._cohorts:
            cohort, outcome = select_features(dataset.cohort, run.features), dataset.require_outcome()
            if cohort.observations.empty:
                raise InputError(
                    f"The cohort {dataset.name!r} has no observations to learn from. Keep some features."
                )
            seen = replace(dataset, cohort=cohort)
            path = self._folder.private / "proxies" / f"{key_of(seen, run.task)}.npz"
            proxies = stored(path, _FINDINGS, partial(check_dataset_proxies, seen, run.task))
            findings = [*check_cohort_leakage(cohort, [outcome.name]), *proxies]
            self._cohorts[dataset, run.features, run.task] = seen, findings
        return self._cohorts[dataset, run.features, run.task]

    def _split(self, dataset: Dataset, run: Run, task: Task) -> Splits:
        """A splitter is asked once, so that even one without a seed gives every run the same folds."""
        folds = replace(run.folds, only=None) if isinstance(run.folds, Folds) else None
        asked = dataset, folds or id(run.folds)
        if asked not in self._splits:
            splits = self._deal(folds, dataset, task) if folds else Splits.create(run.folds, dataset, task)
            splits.save(splits_path(self._folder, splits.key))
            self._splits[asked] = splits
        return self._splits[asked]

    def _deal(self, folds: Folds, dataset: Dataset, task: Task) -> Splits:
        """Kept by what decides them, as dealing again would load scikit-learn, which takes half a second."""
        path = self._folder.private / "designs" / f"{key_of(folds, dataset, task)}.npz"
        try:
            return Splits.load(path)
        except Unreadable:
            splits = Splits.create(folds, dataset, task)
            splits.save(path)
            return splits

    def _coverage(self, run: Run, cohort: Cohort) -> Coverage | None:
        template = (
            run.recipe.built_from if run.recipe and run.template else run.template or load_shipped("sphn")
        )
        asked = (run.information, cohort.key, template.key)
        if asked not in self._coverages:
            self._coverages[asked] = run.ontology.coverage(cohort, template, run.time)
        return self._coverages[asked]

    def _findings(self, graph: str) -> list[Finding] | None:
        try:
            return load_checks(graph, self._folder).findings
        except Unreadable:
            return None

    def _gate(self, key: str, findings: Sequence[Finding]) -> None:
        job = self._jobs[key]
        try:
            allowed = dict.fromkeys([*job.record.allowed, *job.run.checks.gate(findings)])
        except CheckFailed as refusal:
            rare, refused = self._rare[job.record.dataset], job.run.checks.sift(findings)[0]
            common = [(f.check, [name for name in f.features if name not in rare]) for f in refused]
            named = {f"{check} ({some_of(names, 3)})" if names else check for check, names in common}
            summary = f"it was refused by the checks: {'; '.join(sorted(named))}"
            self._fail(key, Failure(summary, str(refusal), refused=True))
        else:
            self._jobs[key] = replace(job, record=replace(job.record, allowed=tuple(allowed)))

    def _fail(self, key: str, failure: Failure) -> None:
        job = self._jobs[key]
        self._jobs[key] = replace(job, record=replace(job.record, failure=failure))
        if failure.reason not in self._reasons:
            self._reasons.add(failure.reason)
            log.error(f"{job.name}: {failure.reason}")

    def _refuse_namesake(self, record: RunRecord) -> None:
        schema = record.settings.get("schema")
        if schema and any(
            r.settings.get("schema") == schema and r.template != record.template for r in self.records
        ):
            raise InputError(f"Two different templates are named {schema!r}. Rename one's folder.")


_VANISHED = Failure(
    "its result is not in the folder", "The job ended, but its result is not in the output folder."
)
