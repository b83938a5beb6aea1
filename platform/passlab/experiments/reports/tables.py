"""A comparison's tables: as records for CSV files and DataFrames, and as text for the page, Markdown and LaTeX."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from passlab.experiments.reports.comparison import Comparison, parameters_of
from passlab.experiments.reports.ranking import STEP_TAG, Ranking, format_score, label_of
from passlab.spreadsheets import to_csv
from passlab.tracking.runs import ERROR_TAG, STATUS_TAG

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]

MARKDOWN_TITLE = "**Ranking** by"
_MARKDOWN_ROWS = 15
_LABEL_LENGTH = 120
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "±": r"$\pm$"}
)


def trial_records(comparison: Comparison) -> list[Record]:
    """A record for each trial, with its latest metrics and its config under their names in MLflow."""
    return [
        {
            "trial": label_of([run]),
            "agent": run.data.params.get("agent.name"),
            "seed": None,  # which keeps its place when the parameters fill it in
            "status": run.data.tags.get(STATUS_TAG, run.info.status.lower()),
            **{name: value for name, value in sorted(run.data.metrics.items()) if not name.startswith("by_")},
            **dict(sorted(parameters_of(run).items())),
            "step": int(run.data.tags.get(STEP_TAG, 0)),
            "error": run.data.tags.get(ERROR_TAG, ""),
            "run_id": run.info.run_id,
        }
        for run in comparison.runs
    ]


def ranking_records(comparison: Comparison, ranking: Ranking) -> list[Record]:
    """A record for each group. `p` is that of the paired test against the first group."""
    return [
        {
            "place": place,
            "trial": group.label,
            "seeds": len(group.runs),
            "score": group.score,
            "margin": group.margin,
            "M": group.mean(f"{ranking.split}/M"),
            "p": comparison.p_values.get((ranking.groups[0], group)),
            "iterations": group.mean("iteration"),
            "passes": group.mean("passes"),
            "cpu_seconds": group.mean("cpu_seconds"),
            "metric": ranking.metric,
            "reward": ranking.reward,
            "step": ranking.step,
        }
        for place, group in zip(ranking.places, ranking.groups, strict=True)
    ]


def all_ranking_records(comparison: Comparison) -> list[Record]:
    return [record for ranking in comparison.rankings for record in ranking_records(comparison, ranking)]


def program_records(comparison: Comparison) -> list[Record]:
    """A record for each program and leading group."""
    return [
        {"program": name, "trial": group.label, "cost": cost, "oz": program.oz, "unoptimized": program.unoptimized}
        | {"unit": comparison.rankings[0].unit, "failed": group in program.failed}
        for name, program in comparison.programs.items()
        for group, cost in program.reached.items()
    ]


def data_frame(records: Sequence[Record]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame.from_records(records)


def csv_of(records: Sequence[Record]) -> bytes:
    columns = list(dict.fromkeys(column for record in records for column in record))
    return to_csv([columns, *([record.get(column) for column in columns] for record in records)])


def format_p(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def ranking_cells(comparison: Comparison, ranking: Ranking) -> list[list[str]]:
    """A ranking as text: a header, and a row for each group. A column with nothing in it is left out."""
    formats: dict[str, tuple[str, Any]] = {
        "place": ("Place", str),
        "trial": ("Trial", str),
        "score": (ranking.metric, format_score),
        "margin": ("95% interval", "± {:.4f}".format),
        "M": (f"{ranking.split}/M", "{:+.2%}".format),
        "p": ("p against the first", format_p),
        "seeds": ("Seeds", str),
        "iterations": ("Iterations", "{:,.0f}".format),
        "passes": ("Passes run", "{:,.0f}".format),
        "cpu_seconds": ("CPU seconds", "{:,.1f}".format),
    }
    records = ranking_records(comparison, ranking)
    columns = [
        [title, *("" if record[key] is None else show(record[key]) for record in records)]
        for key, (title, show) in formats.items()
    ]
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def markdown(comparison: Comparison) -> str:
    """The top of the first ranking, for a run's description. It is lines, since MLflow shows tables unpadded."""
    ranking = comparison.rankings[0]
    lines = [f"{MARKDOWN_TITLE} `{ranking.metric}`"]
    for place, group in zip(ranking.places[:_MARKDOWN_ROWS], ranking.groups, strict=False):
        # A PostgreSQL that was set up without a locale takes only ASCII.
        margin = "" if group.margin is None else f" +/- {group.margin:.4f}"
        label = " ".join(group.label[:_LABEL_LENGTH].replace("`", "'").split())
        lines.append(f"**{place}** {format_score(group.score)}{margin} `{label}`")
    if len(ranking.groups) > _MARKDOWN_ROWS:
        lines.append(f"`passlab report` has the other {len(ranking.groups) - _MARKDOWN_ROWS:,}.")
    if comparison.caution:
        lines.append(f"{comparison.caution}.")
    return "  \n".join(lines)


def latex(comparison: Comparison) -> str:
    """A `tabular` for each ranking. They need the booktabs package."""
    lines = []
    for ranking in comparison.rankings:
        header, *rows = ranking_cells(comparison, ranking)
        head, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in (header, *rows))
        alignment = "ll" + "r" * (len(header) - 2)
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)
