"""The checks that gate every run: leakage, proxies, reach and accounting."""

from cohortkg.checks.files import GraphVerification, verify_graph
from cohortkg.checks.findings import Checks, Finding
from cohortkg.checks.leakage import check_cohort_leakage
from cohortkg.checks.proxies import check_proxies
from cohortkg.checks.verification import Verification, verify

__all__ = [
    "Checks",
    "Finding",
    "GraphVerification",
    "Verification",
    "check_cohort_leakage",
    "check_proxies",
    "verify",
    "verify_graph",
]
