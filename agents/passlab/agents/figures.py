"""How passlab draws."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,  # a program's name may hold a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
}


@contextmanager
def drawing(path: Path, width: float = 8, height: float = 4.5) -> Iterator[Figure]:
    """A figure that is saved when the block ends."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(path, dpi=110)


def mark_oz(axes: Axes, level: float = 1) -> None:
    axes.axhline(level, color="grey", linestyle="--", linewidth=1, label="-Oz")


def label_plainly(axis: Axis) -> None:
    """For a logarithmic axis, whose usual labels are maths."""
    axis.set(major_formatter="{x:g}", minor_formatter="")
