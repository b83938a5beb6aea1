"""Writes a comparison as one HTML page that needs no other file, or as a folder of files for a paper."""

import base64
from pathlib import Path

import jinja2

from passlab.experiments.reports import figures, tables
from passlab.experiments.reports.comparison import Comparison, parameters_of
from passlab.experiments.reports.ranking import measure_of_run
from passlab.files import write_whole
from passlab.tracking.runs import ERROR_TAG

_MOST_ROWS = 100
_SIGNIFICANT = 0.05


def render(comparison: Comparison) -> str:
    periods = [metrics for _, metrics in comparison.usage]
    offered = sum(period["pool/sandbox_seconds"] for period in periods)
    busy = sum(period["pool/busy"] * period["pool/sandbox_seconds"] for period in periods)
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True)
    page: str = template.render(
        comparison=comparison,
        config=parameters_of(comparison.sweep),
        busy_share=busy / offered if offered else 0,
        figures=figures,
        tables=tables,
        measure_of_run=measure_of_run,
        base64_png=lambda chart: base64.b64encode(chart.render(".png")).decode(),
        ERROR_TAG=ERROR_TAG,
        MOST_ROWS=_MOST_ROWS,
        SIGNIFICANT=_SIGNIFICANT,
    )
    return page


def export(comparison: Comparison, folder: Path) -> list[Path]:
    """Writes the tables as CSV, the ranking as LaTeX, and the figures as PDF and SVG. It gives their paths."""
    records = {
        "trials.csv": tables.trial_records(comparison),
        "ranking.csv": tables.all_ranking_records(comparison),
        "programs.csv": tables.program_records(comparison),
    }
    files = {name: tables.csv_of(rows) for name, rows in records.items() if rows}
    if comparison.rankings:
        files["ranking.tex"] = tables.latex(comparison).encode()
    for chart in figures.curves(comparison) + figures.effects(comparison):
        files |= {chart.name + suffix: chart.render(suffix) for suffix in (".pdf", ".svg")}
    for name, data in files.items():
        write_whole(folder / name, data)
    return [folder / name for name in files]
