"""passlab report"""

from pathlib import Path
from typing import Annotated

import typer

from passlab.cli.options import Json
from passlab.cli.output import make_folder, print_json
from passlab.errors import InputError
from passlab.files import write_whole


def report(
    sweep: Annotated[str | None, typer.Argument(help="A sweep's name or run id; by default, the latest.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, report-ID.html here.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write CSV files, a LaTeX table and vector figures.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare a sweep's trials in one HTML page, which is also attached to its run."""
    if output and (output.is_dir() or output.suffix.lower() in (".csv", ".tex", ".pdf", ".svg")):
        raise InputError(f"{output}: -o names the HTML page. For tables and figures, give --export a folder")
    make_folder(output.parent if output else Path())
    make_folder(export)

    from passlab.experiments.reports import page
    from passlab.experiments.reports.comparison import Comparison, find_sweep

    parent = find_sweep(sweep)
    comparison = Comparison(parent)
    html = page.render(comparison)
    output = output or Path(f"report-{parent.id[:8]}.html")
    if output.exists() and not output.is_file():  # a pipe or a device cannot be replaced
        output.write_bytes(html.encode())
    else:
        write_whole(output.resolve(), html.encode())
    exported = page.export(comparison, export) if export else []
    parent.client.log_text(parent.id, html, "report.html")
    if json:
        print_json([{"run_id": parent.id, "report": str(output), "exported": list(map(str, exported))}])
    else:
        print(output, *exported, sep="\n")
