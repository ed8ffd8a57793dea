"""A transductive model knows the patients of one graph, and no others."""

from cohortkg.errors import InputError

__all__ = ["refuse_other_graph"]


def refuse_other_graph(fitted_on: str | None, given: str) -> None:
    """Takes `GraphSource.key`s. `fitted_on` is None for a model that can score any graph."""
    if fitted_on not in (None, given):
        raise InputError(
            "This model is transductive: what it knows of a patient depends on the whole graph on which "
            "it was fitted, so it cannot score the patients of another. Fit it again on a graph that has "
            "them all, or use model=rgcn with model.direction=toward."
        )
