"""passlab predict"""

from typing import Annotated

import typer

from passlab.cli import options
from passlab.cli.output import print_json, print_table, say

_FIELDS = ("program", "best_passes", "oz_benefit", "failed_probes", "error")


def predict(
    programs: options.Programs,
    model: Annotated[str, typer.Option(help="A run of pq-bert, or a file of its weights.")] = "pq-bert",
    includes: options.Includes = None,
    defines: options.Defines = None,
    json: options.Json = False,
) -> None:
    """Predict each program's best single passes, and what -Oz would remove, from its behavioural embedding."""
    from passlab.apps import predict

    predictions = predict.predict(programs, model=model, flags=options.clang_flags(includes, defines))
    if json:
        print_json({name: getattr(prediction, name) for name in _FIELDS} for prediction in predictions)
    else:
        rows = ((p.program, f"{p.oz_benefit:.1f}%", " ".join(p.best_passes)) for p in predictions if not p.error)
        print_table(("program", ">-Oz benefit", "best passes"), rows)
    failed = [prediction for prediction in predictions if prediction.error]
    for prediction in failed:
        say(f"passlab: {prediction.program}: {prediction.error}")
    raise typer.Exit(1 if failed else 0)
