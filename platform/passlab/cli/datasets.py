"""passlab datasets"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from passlab.cli.options import Json
from passlab.cli.output import print_json, print_table
from passlab.errors import unknown

if TYPE_CHECKING:
    from passlab.programs.dataset import Dataset

app = typer.Typer(help="List, install and describe datasets.", rich_markup_mode=None)
_SAMPLE = 200


def _find(name: str) -> Dataset:
    from passlab.programs.catalogue import datasets

    known = datasets()
    if (name := name.removeprefix("benchmark://")) not in known:
        raise unknown("dataset", name, known)
    return known[name]


def _record(dataset: Dataset) -> dict[str, Any]:
    return {key: getattr(dataset, key) for key in ("name", "installed", "licence", "description")}


@app.callback(invoke_without_command=True)
def default(context: typer.Context, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_datasets(json)


@app.command("list")
def list_datasets(json: Json = False) -> None:
    """Every dataset, and whether it is installed."""
    from passlab.programs.catalogue import datasets

    records = [_record(dataset) for dataset in datasets().values()]
    if json:
        print_json(records)
    else:
        print_table(
            list(records[0]),
            ([*(r | {"installed": "yes" if r["installed"] else "no"}).values()] for r in records),
        )


@app.command()
def install(names: Annotated[list[str], typer.Argument(metavar="NAME...")], json: Json = False) -> None:
    """Download or build datasets now, rather than on first use."""
    for dataset in [_find(name) for name in names]:
        folder = dataset.install()
        if json:
            print_json([_record(dataset) | {"folder": str(folder)}])
        else:
            print(f"{dataset.name} is in {folder}")


@app.command()
def describe(name: str, json: Json = False) -> None:
    """A dataset's facts and, if it is installed, the sizes of its programs."""
    dataset = _find(name)
    record = _record(dataset)
    if dataset.installed:
        from statistics import median_low

        from passlab.compilers.loading import load_groups
        from passlab.sandbox.local_pool import LocalPool

        sources = [dataset.source(member) for member in dataset.sample(_SAMPLE if dataset.size else 10)]
        with LocalPool() as pool:
            sizes = [program.instructions for program in load_groups([sources], pool)[0]]
        record |= {"folder": str(dataset.install()), "programs": dataset.size, "example": sources[0].uri}
        record |= {"sampled": len(sizes), "fewest_instructions": min(sizes)}
        record |= {"median_instructions": median_low(sizes), "most_instructions": max(sizes)}
    if json:
        print_json([record])
    else:
        for key, value in record.items():
            print(f"{key.replace('_', ' ') + ':':21}{'unlimited' if value is None else value}")
