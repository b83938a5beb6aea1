"""The style of passlab's figures, and the parts that they share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,  # A program's name may hold a dollar sign.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
}


@contextmanager
def drawing(path: Path, width: float = 8, height: float = 4.5) -> Iterator[Figure]:
    """Gives a new figure, and saves it at `path` when the block ends. Its size is in inches."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(path, dpi=110)


def mark_oz(axes: Axes, level: float = 1) -> None:
    """Draws a dashed line at the score of -Oz."""
    axes.axhline(level, color="grey", linestyle="--", linewidth=1, label="-Oz")


def label_plainly(axis: Axis) -> None:
    """Labels a logarithmic axis with plain numbers, since this style does not typeset the usual powers of ten."""
    axis.set(major_formatter="{x:g}", minor_formatter="")
