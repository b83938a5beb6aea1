"""passlab report"""

from pathlib import Path
from typing import Annotated

import typer

from passlab.cli.options import Json
from passlab.cli.output import make_folder, print_json
from passlab.errors import InputError


def report(
    sweep: Annotated[str | None, typer.Argument(help="A sweep's name or run id; by default, the latest.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, report-ID.html here.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare a sweep's trials in one HTML page, which is also attached to its run."""
    if output and output.is_dir():
        raise InputError(f"{output} is a folder: give -o the name of a file")
    make_folder(output.parent if output else Path())

    from passlab.experiments.reports.comparison import Comparison, find_sweep
    from passlab.experiments.reports.page import render

    parent = find_sweep(sweep)
    output = output or Path(f"report-{parent.id[:8]}.html")
    output.write_text(page := render(Comparison(parent)), "utf-8")
    parent.client.log_text(parent.id, page, "report.html")
    if json:
        print_json([{"run_id": parent.id, "report": str(output)}])
    else:
        print(output)
