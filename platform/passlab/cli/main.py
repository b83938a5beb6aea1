"""The `passlab` command."""

import atexit
import errno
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
from passlab.redaction import mask_credentials
from passlab.system.garbage import collect_seldom
from passlab.tracking.store import explaining_errors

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


def _message(error: PasslabError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        disk = f"the disk that holds {error.filename}" if error.filename else "a disk"
        return f"{disk} is full: free some space, and run the command again"
    return mask_credentials(str(error))


def main() -> None:
    collect_seldom()
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("passlab: %(message)s"))
    logging.getLogger("passlab").addHandler(handler)
    logging.getLogger("passlab").propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a file's name need not be UTF-8
    try:
        with closing(Display()) as display, explaining_errors():
            progress.listeners.append(display)
            app()
    except (PasslabError, OSError) as error:
        print(f"passlab: {_message(error)}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, PasslabError) else 1)


if __name__ == "__main__":
    main()
