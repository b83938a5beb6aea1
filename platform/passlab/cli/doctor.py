"""passlab doctor"""

from typing import Annotated

import typer

from passlab.cli.options import Json
from passlab.cli.output import print_json, print_table


def doctor(
    install: Annotated[bool, typer.Option("--install", help="Install the toolchain now if it is missing.")] = False,
    install_all: Annotated[
        bool, typer.Option("--install-all", help="Install the current clang and CompilerGym as well.")
    ] = False,
    json: Json = False,
) -> None:
    """Say what is installed, what is wrong, and how to fix it."""
    from passlab.apps.doctor import diagnose

    findings = diagnose(install, install_all)
    if json:
        print_json(finding._asdict() for finding in findings)
    else:
        print_table(("check", "state", "detail"), findings)
    raise typer.Exit(1 if any(finding.state == "broken" for finding in findings) else 0)
