"""What every report shares: the page layout, and plots as inline SVG."""

import io
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from cohortkg.storage import write_text

# Matplotlib is imported where a plot is drawn, as a report that is up to date draws none.
if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.ticker import Formatter

__all__ = ["COLOURS", "MUTED", "colour", "percentages", "plotting", "svg", "versions", "write_page"]

# Okabe and Ito's palette, which colour-blind readers can tell apart, and then some of Tol's.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933")
MUTED = "#6b7280"
_SVG_DPI = 72
_STYLE = {
    "axes.edgecolor": MUTED,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    # Or every tick is measured again, to find a place for the title.
    "axes.titley": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cohortkg",
    # A feature named "$11-$25k" is text, not a formula.
    "text.parse_math": False,
}
_pages = jinja2.Environment(
    loader=jinja2.PackageLoader("cohortkg.report", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


@contextmanager
def plotting(width: float, height: float) -> Iterator["Figure"]:
    """A figure in the reports' style, sized in inches. Call `svg` on it inside the block."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure(figsize=(width, height), dpi=_SVG_DPI)


def percentages() -> "Formatter":
    """Labels an axis of shares in per cent."""
    from matplotlib.ticker import PercentFormatter

    return PercentFormatter(1)


def svg(figure: "Figure", description: str) -> Markup:
    """A figure as an inline element, with a description for screen readers."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    text, canvas = io.StringIO(), FigureCanvasSVG(figure)
    # `savefig` would draw the whole figure twice, the first time only to lay it out.
    ConstrainedLayoutEngine().execute(figure)
    canvas.print_svg(text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    element = re.sub(r"\A.*?<svg", "", text.getvalue(), count=1, flags=re.DOTALL)
    return Markup('<svg role="img" aria-label="{}"').format(description) + Markup(element)


def versions(*packages: str) -> dict[str, str]:
    """Versions of Python, cohortkg and those of the named packages that are installed."""
    found = {"python": platform.python_version()}
    for package in ("cohortkg", *packages):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def write_page(path: Path, page: str, **context: Any) -> None:
    """Render one of `pages/`. Text in the context is escaped."""
    write_text(path, _pages.get_template(page).render(**context))
