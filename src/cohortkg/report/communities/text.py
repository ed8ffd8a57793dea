"""The sentences of the report on communities. Findings and warnings are for a clinical reader."""

import math

import numpy as np
import pandas as pd

from cohortkg.communities import Analysis
from cohortkg.communities.associations import Associations
from cohortkg.communities.detection import STABLE_ARI
from cohortkg.communities.shuffles import CLEAR_EXCESS, CONFIDENCE
from cohortkg.communities.spectral import Spectrum
from cohortkg.errors import some_of
from cohortkg.report.disclosure import SMALLEST_COUNT, is_small, shown_count
from cohortkg.report.group_tests import differing_features, shareable_tests, verdicts

__all__ = ["eigenvalue", "findings", "method", "shareable_associations", "technical_remarks", "warnings"]

FALSE_DISCOVERY_RATE = 0.05
# With more than this share of the patients outside the network, the page warns.
MAX_UNLINKED_SHARE = 0.2
_METHODS = {"leiden": "Leiden", "louvain": "Louvain", "label_propagation": "Label propagation"}
_VERDICTS = {
    "clear": "whose separation is well above chance",
    "weak": "whose separation is only slightly above chance",
    "none": "but show no structure beyond chance",
}


def findings(
    analysis: Analysis, associations: Associations | None = None, *, exact: bool = False
) -> list[str]:
    """The first sentence is the headline: who is in the network, and the excess over shuffled networks.

    Args:
        exact: Whether to give small counts, for the terminal and for private pages.
    """
    partition, test, count = analysis.partition, analysis.shuffle_test, len(analysis.communities)
    formed = "one community" if count == 1 else f"{count:,} communities"
    headline = f"{_coverage(analysis, exact)} They form {formed}"
    if test is None:
        lines = [f"{headline}.", f"The modularity, which measures separation, is {partition.modularity:.2f}."]
    else:
        lines = [
            f"{headline}, {_VERDICTS[test.structure]} (excess modularity {test.excess:z.2f}).",
            "Modularity measures how far diseases keep to one community. It is "
            f"{partition.modularity:.2f} here, and {test.modularity:.2f} when the same diseases are dealt "
            "out to the same patients at random.",
        ]
    if partition.stable and count > 1:
        lines.append(
            f"The communities are stable: {len(partition.modularities)} searches find much the same ones."
        )
    if associations:
        tests = shareable_associations(associations)
        if exact:
            tests["differs"] = verdicts(associations.tests, FALSE_DISCOVERY_RATE)
        differing = differing_features(tests)
        lines.append(
            f"The communities differ in: {some_of(differing, 8)}."
            if differing
            else "No column of the patient table is shown to differ between the communities."
        )
    return lines


def _coverage(analysis: Analysis, exact: bool) -> str:
    linked, unlinked = len(analysis.network.patients), len(analysis.network.unlinked)
    if not exact and (is_small(linked) or is_small(unlinked)):
        # The total would give the small count away.
        others = f"; {shown_count(unlinked)} more have no disease recorded" if unlinked else ""
        return f"{shown_count(linked)} patients are in the network{others}."
    if not unlinked:
        return f"All {linked:,} patients are in the network."
    total = linked + unlinked
    return f"{linked:,} of {total:,} patients ({linked * 100 // total}%) are in the network."


def shareable_associations(associations: Associations) -> pd.DataFrame:
    tested = np.flatnonzero(associations.is_tested)
    cohort, groups = associations.cohort.select_patients(tested), associations.community[tested]
    return shareable_tests(associations.tests, cohort, groups, FALSE_DISCOVERY_RATE)


def warnings(analysis: Analysis) -> list[str]:
    network, partition, test, lines = analysis.network, analysis.partition, analysis.shuffle_test, []
    unlinked = len(network.unlinked)
    if not is_small(unlinked) and unlinked > MAX_UNLINKED_SHARE * (unlinked + len(network.patients)):
        lines.append(
            f"No disease was found for {unlinked:,} patients, and nothing on this page describes them. If "
            "the source is notes, check that the terms or the model suit them."
        )
    if len(analysis.communities) == 1:
        remedy = "method=leiden" if partition.method == "label_propagation" else "A higher resolution"
        return [*lines, f"The network did not divide. {remedy} may find smaller communities."]
    if test is None:
        lines.append(
            "The network was not compared with shuffled ones, so its communities may be due to chance."
        )
    elif test.structure == "none":
        lines.append("Shuffled data divide just as well. Do not read these communities as clinical groups.")
    elif test.structure == "weak":
        lines.append(
            "Shuffled data divide almost as well. Some diseases do go together, but many of these "
            "communities may be due to chance."
        )
    if partition.stable is None:
        lines.append(
            "Only one search was run, so it is unknown whether another would find the same communities."
        )
    elif not partition.stable:
        lines.append(
            "The communities are unstable: repeated searches group the patients differently. Do not rely on "
            "which community a patient is in."
        )
    return lines


def technical_remarks(analysis: Analysis) -> list[str]:
    lines = []
    if analysis.components > 1:
        lines.append(
            f"The network is disconnected: it has {analysis.components:,} components, so its algebraic "
            "connectivity is 0. The diameter is the longest within a component."
        )
    if analysis.diameter.at_least < analysis.diameter.at_most:
        lines.append(f"The diameter is {analysis.diameter}; settling it would take too long.")
    spectra = [analysis.plain, analysis.normalised]
    spectra += [s for each in analysis.walk() for s in (each.plain, each.normalised) if s]
    if any(spectrum.state == "unconverged" for spectrum in spectra):
        lines.append("Some eigenvalues did not converge. They are marked, and nothing was split by them.")
    return lines


def eigenvalue(spectrum: Spectrum | None) -> str:
    if spectrum is None:
        return ""
    if math.isnan(spectrum.value):
        return spectrum.state
    return f"{spectrum.value:#.4g}" + ("" if spectrum.state == "simple" else f" ({spectrum.state})")


def method(analysis: Analysis) -> dict[str, str]:
    partition, test = analysis.partition, analysis.shuffle_test
    resolution = "" if partition.method == "label_propagation" else f" at resolution {partition.resolution:g}"
    steps = {
        "Communities": (
            f"{_METHODS[partition.method]}{resolution}, the best of {len(partition.counts)} seeds. "
            f"They found {min(partition.counts):,} to {max(partition.counts):,} communities, with "
            f"modularity {min(partition.modularities):.3f} to {max(partition.modularities):.3f}."
        ),
        "Stability": partition.stable is not None
        and (
            f"The seeds agree on the patients with a mean adjusted Rand index of {partition.stability:.2f}, "
            f"where 1 is full agreement and 0 is chance. {STABLE_ARI} or more is called stable."
        ),
        "Shuffles": test
        and (
            f"{len(test.modularities)} copies in which every patient and disease keeps its number of edges "
            f"reach a modularity of {min(test.modularities):.3f} to {max(test.modularities):.3f}. The "
            f"network is above chance if its mean over seeds exceeds their {CONFIDENCE:.0%} prediction "
            f"limit of {test.bound:.3f}, and well above if the excess is also {CLEAR_EXCESS} or more."
        ),
        "Splits": f"By the sign of the Fiedler vector of each community's {analysis.laplacian} Laplacian.",
        "Characteristic diseases": (
            "Commoner there than elsewhere, ranked by log-likelihood ratio. They describe a group, and do "
            f"not test it. Diseases of fewer than {SMALLEST_COUNT} patients are not named."
        ),
    }
    return {step: how for step, how in steps.items() if isinstance(how, str)}
