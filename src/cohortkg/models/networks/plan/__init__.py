"""Compile a graph so that a network computes each distinct thing once. Only `plan.layer` needs torch."""

from cohortkg.models.networks.plan.compact import CompactGraph, compact, concatenate
from cohortkg.models.networks.plan.compiling import Plan, Step, compile_plan, merge_further
from cohortkg.models.networks.plan.weighted import WeightedGraph

__all__ = [
    "CompactGraph",
    "Plan",
    "Step",
    "WeightedGraph",
    "compact",
    "compile_plan",
    "concatenate",
    "merge_further",
]
