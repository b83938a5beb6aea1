"""The `passlab` command."""

import atexit
import gc
import logging
import sys
from contextlib import closing

import typer

from passlab import progress
from passlab.cli import (
    datasets,
    doctor,
    evaluate,
    optimize,
    predict,
    report,
    run,
    shrink,
    submit,
    synthesize,
    ui,
    validate,
)
from passlab.cli.progress import Display
from passlab.errors import PasslabError

app = typer.Typer(
    help="Train, compare and apply learned compiler optimisation on real LLVM.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (run, submit, report, ui, optimize, evaluate, validate, shrink, predict, synthesize, doctor):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))
app.add_typer(datasets.app, name="datasets")


def main() -> None:
    # Collecting among the libraries' millions of long-lived objects would take much of a report's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("passlab: %(message)s"))
    logging.getLogger("passlab").addHandler(handler)
    logging.getLogger("passlab").propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a file's name need not be UTF-8
    try:
        with closing(Display()) as display:
            progress.listeners.append(display)
            app()
    except (PasslabError, OSError) as error:
        print(f"passlab: {error}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, PasslabError) else 1)


if __name__ == "__main__":
    main()
