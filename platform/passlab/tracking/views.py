"""Saved views of MLflow's table of runs, so that the UI opens on a sweep's scores."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from passlab.tracking.runs import PARENT, experiment_id

if TYPE_CHECKING:
    from mlflow import MlflowClient

_NAME_COLUMN = "attributes.`Run Name`"
_NAME_PIXELS = 300


def _save(client: MlflowClient, key: str, columns: Sequence[str], **state: Any) -> str:
    """Stores a view as the UI's own Share button does, and gives the fragment of the address that opens it."""
    experiment = experiment_id(client)
    view = {
        "selectedColumns": list(columns),
        "columnOrder": [_NAME_COLUMN, "runDateAndNestInfo", "duration", *columns],
        "columnWidths": {_NAME_COLUMN: _NAME_PIXELS},
        **state,
    }
    client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{key}", json.dumps(view))
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={key}"


def save_overview(client: MlflowClient) -> str:
    """A view of every sweep and evaluation, each as a row with its best scores."""
    columns = ["metrics.`leader/score`", "tags.`leader`", "metrics.`best/score`", "tags.`best`", "metrics.`test/R`"]
    return _save(client, "all-runs", columns)


def save_ranking(client: MlflowClient, sweep_id: str, measure: str) -> str:
    """A view of one sweep's trials, best first by a metric such as test/R. A minus sign in front means lowest first."""
    metric = measure.lstrip("-")
    metrics = dict.fromkeys([metric, f"{metric.partition('/')[0]}/M", "validation/R", "train/R"])
    columns = [f"metrics.`{name}`" for name in metrics]
    trials = f"tags.`{PARENT}` = '{sweep_id}'"
    return _save(client, "sweep", columns, searchFilter=trials, orderByKey=columns[0], orderByAsc=measure != metric)
