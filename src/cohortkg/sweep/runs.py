"""A run: one model with one set of settings, over the folds of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from cohortkg.checks import Checks
from cohortkg.checks.reach import check_layers
from cohortkg.cohort import Cohort, Outcome
from cohortkg.cohort.landmark import Duration
from cohortkg.cohort.summaries import measurement_of
from cohortkg.errors import InputError, some_of
from cohortkg.models import GraphModel, Model
from cohortkg.ontology import Ontology
from cohortkg.rdf import AsIs
from cohortkg.reanalysis.faults import Fault, faulty_template
from cohortkg.sweep.keys import key_of
from cohortkg.sweep.naming import settings_of
from cohortkg.tasks import Folds, Splitter, TaskName
from cohortkg.template import Template, TimeSetting, load_shipped

__all__ = ["LISTS", "GraphRecipe", "Run", "select_features"]

# The settings of a run that are lists, and may be given as one value.
LISTS = ("features", "faults", "event", "subgroups")


@dataclass(frozen=True, kw_only=True)
class GraphRecipe:
    """All that decides a cohort's graph and what its checks find."""

    template: Template | AsIs
    time: TimeSetting
    model: GraphModel
    checks: Checks
    ontology: Ontology
    faults: tuple[Fault, ...] = ()

    @property
    def built_from(self) -> Template:
        assert isinstance(self.template, Template)
        return faulty_template(self.template, self.faults)

    def key(self, cohort: Cohort, outcome: Outcome) -> str:
        return key_of(
            cohort.key,
            outcome.name,
            *([outcome.classes, outcome.labels.tolist()] if "outcome_edge" in self.faults else []),
            self.template.triples if isinstance(self.template, AsIs) else self.built_from.key,
            self.time,
            self.model.direction,
            self.model.layers,
            [self.checks.outcome_terms, self.checks.shapes, self.checks.vocabulary],
            self.ontology if self.ontology.adds_triples else None,
        )


@dataclass(frozen=True, kw_only=True)
class Run:
    """What to train. A model of the table ignores `schema` and `faults`, and gets `ontology` in flat form.

    Attributes:
        features: Names of the features, groups or kinds of feature to keep; by default all.
        faults: What to get wrong in the graph, on purpose.
        folds: `Folds`, or any scikit-learn splitter, which sees the patients in the source's order.
        task: What kind of outcome is predicted.
        horizon: The time after the landmark by which an event is predicted, such as "5y".
        event: The classes that count as the event. With follow-up, the others are censored.
        subgroups: Columns or features by whose levels the scores are also given.
        metric, margin: What runs are compared by, and the difference that still counts as equivalent.
        importance: Whether to measure permutation importance.
        label: What reports call the run; by default its model and the settings that set it apart.
    """

    model: Model
    schema: Template | AsIs | None = None
    time: TimeSetting = "timestamps"
    ontology: Ontology = field(default_factory=Ontology)
    features: tuple[str, ...] | None = None
    faults: tuple[Fault, ...] = ()
    folds: Folds | Splitter = field(default_factory=Folds)
    task: TaskName = "classification"
    horizon: Duration | None = None
    event: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    metric: str | None = None
    margin: float | None = None
    checks: Checks = field(default_factory=Checks)
    seed: int = 0
    importance: bool = True
    label: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, GraphModel) and self.model.fixed_schema:
            self._fix_schema(load_shipped(self.model.fixed_schema))
        if isinstance(self.model, GraphModel) and self.schema is None:
            raise InputError(f"The model {self.model.name} needs a schema.")
        if self.time not in get_args(TimeSetting):
            raise InputError(f"time={self.time!r} is not one of {', '.join(get_args(TimeSetting))}.")
        if unknown := sorted(set(self.faults) - set(get_args(Fault))):
            raise InputError(f"There is no fault {unknown[0]!r}. Choose from: {', '.join(get_args(Fault))}.")
        if isinstance(self.model, GraphModel) and self.model.layers is not None:
            check_layers(self.model.layers)
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed={self.seed} should be from 0 to {2**31 - 1}.")
        if isinstance(self.model, GraphModel):
            is_unread = self.ontology.gives_vectors and not self.model.takes_vectors
        else:
            is_unread = not self.ontology.informs_tables
        if is_unread:
            # Or the report would credit an arm that the model never saw.
            object.__setattr__(self, "ontology", Ontology())
        is_as_is = isinstance(self.model, GraphModel) and isinstance(self.schema, AsIs)
        if is_as_is and (self.faults or self.ontology != Ontology()):
            raise InputError(
                "schema=as_is takes your triples as they are, so ontology= and faults= cannot add any. "
                "Leave those out, or give a template such as schema=sphn."
            )

    @property
    def template(self) -> Template | None:
        return self.schema if isinstance(self.schema, Template) else None

    @property
    def is_transductive(self) -> bool:
        is_linked = isinstance(self.schema, AsIs) and self.schema.is_transductive
        return isinstance(self.model, GraphModel) and (self.model.transductive or is_linked)

    @property
    def cautions(self) -> tuple[str, ...]:
        of_graph = self.schema.cautions if isinstance(self.schema, AsIs) else ()
        return (*self.model.cautions, *of_graph) if isinstance(self.model, GraphModel) else ()

    def _fix_schema(self, fixed: Template) -> None:
        """Drop all that concerns the sweep's schema, so that the runs of several schemas are one job."""
        if self.template and self.ontology.reads(self.template):
            fixed = replace(fixed, ontologies=self.template.ontologies)
        checks = replace(self.checks, shapes=(), vocabulary=())
        for name, value in (("schema", fixed), ("faults", ()), ("checks", checks)):
            object.__setattr__(self, name, value)

    @property
    def recipe(self) -> GraphRecipe | None:
        if self.schema is None or not isinstance(self.model, GraphModel):
            return None
        return GraphRecipe(
            template=self.schema,
            time=self.time,
            model=self.model,
            checks=self.checks,
            ontology=self.ontology,
            faults=self.faults,
        )

    @property
    def information(self) -> str:
        """Equal for runs that are told the same facts, whatever their model and schema."""
        files = self.ontology.reads(self.template) if self.template else ()
        features = self.features and sorted(self.features)
        return key_of(self.time, features, self.ontology, self.ontology.revision, *files)

    def method(self, dataset_key: str, splits_key: str, graph_key: str | None) -> str:
        """The key of all that decides a fold's predictions, but for the seed."""
        return key_of(
            dataset_key, splits_key, graph_key, self.information, self.model, self.task, self.horizon
        )

    def settings(self) -> dict[str, Any]:
        """What sets one run apart from another, flat and as JSON values. The seed is not among them."""
        # A list, or it would differ from the same setting as read back from the folder.
        features = None if self.features is None else list(self.features)
        settings: dict[str, Any] = {"model": self.model.name, "time": self.time, "features": features}
        if (recipe := self.recipe) and not recipe.model.fixed_schema:
            settings |= {"schema": recipe.template.name, "faults": sorted(set(self.faults)) or None}
        settings["ontology"] = self.ontology.name
        for group, part in (("model", self.model), ("ontology", self.ontology)):
            settings |= {f"{group}.{name}": value for name, value in settings_of(part).items()}
        return settings


def select_features(cohort: Cohort, features: Sequence[str] | None) -> Cohort:
    """The part of the cohort that `features=` keeps."""
    if features is None:
        return cohort
    names = {feature.name for feature in cohort.features}
    kept = set()
    for wanted in features:
        matches = {f.name for f in cohort.features if wanted in (f.group, f.kind, measurement_of(f.name))}
        if wanted not in names and not matches:
            raise InputError(
                f"features names {wanted!r}, which is no feature, group or kind of this cohort. "
                f"Its features are {some_of(sorted(names), 12)}."
            )
        kept |= {wanted} if wanted in names else matches
    return cohort.select_features(kept)
