"""The checks that gate every run: leakage, proxies, reach and accounting."""

from cohortkg.checks.files import verify_graph
from cohortkg.checks.findings import Checks, Finding
from cohortkg.checks.leakage import check_cohort_leakage
from cohortkg.checks.proxies import check_proxies
from cohortkg.checks.verification import verify
from cohortkg.checks.verifier import Verification

__all__ = [
    "Checks",
    "Finding",
    "Verification",
    "check_cohort_leakage",
    "check_proxies",
    "verify",
    "verify_graph",
]
