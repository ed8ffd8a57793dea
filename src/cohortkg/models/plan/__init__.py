"""Compile a graph so that a network computes each distinct thing once. Only `plan.layer` needs torch."""

from cohortkg.models.plan.compact import CompactGraph, compact, concatenate
from cohortkg.models.plan.compiling import Plan, Step, compile_plan

__all__ = ["CompactGraph", "Plan", "Step", "compact", "compile_plan", "concatenate"]
