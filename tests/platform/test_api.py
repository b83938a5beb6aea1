"""Sweeps and evaluations from Python."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest

from commands import environment
from passlab import api
from passlab.errors import InputError
from passlab.experiments.configs.files import parse_config

NOTEBOOK = """
import passlab.api
config = {"agent": {"name": "random", "budget": 0.1}, "train": "builtin-test/lru_cache"}
first = passlab.api.run(config, name="notebook")
second = passlab.api.run(config, "seeds=[3, 4]")
assert passlab.api.results("notebook").equals(first.results)
print(second.results[["seed", "status", "train/cost"]].to_json(orient="values"))
"""


def test_a_mapping_may_hold_paths_ranges_and_numpy_values():
    agent = {"name": "lm-ma-es", "top_k": {"grid_search": np.arange(1, 3)}}
    config = parse_config({"agent": agent, "train": (Path("src"),), "seeds": range(2)}, ["agent.population=6"])
    assert config.settings.seeds == (0, 1)
    assert [(t.agent.config.top_k, t.agent.config.population, t.train) for t in config.examples] == [
        (1, 6, ("src",)),
        (2, 6, ("src",)),
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [({"agnet": "greedy"}, "did you mean 'agent'"), ({"agent": object()}, "cannot hold"), ("quickstrat", "quickstart")],
)
def test_a_bad_config_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        api.run(config)


def test_evaluate_gives_a_row_for_each_seed_and_program():
    frame = api.evaluate("random", "builtin-test/lru_cache", budget=0.1, seeds=2, baselines=False)
    assert frame[["agent", "seed", "unoptimized", "oz"]].values.tolist() == [["random", n, 452, 213] for n in (0, 1)]
    assert frame.attrs["scores"]["random"]["M"] == pytest.approx((1 - frame.cost / frame.oz).mean())


@pytest.mark.parametrize("name", api.__all__)
def test_tools_can_read_each_signature(name):
    assert inspect.signature(getattr(api, name)).parameters


@pytest.mark.slow
def test_a_notebook_runs_two_sweeps_and_shows_their_progress(tmp_path):
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(env=environment(IPYTHONDIR=str(tmp_path)))
    client = manager.client()
    messages = []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        reply = client.execute_interactive(NOTEBOOK, output_hook=messages.append, allow_stdin=False, timeout=240)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"].get("traceback")
    shown = {kind: [m["content"] for m in messages if m["msg_type"] == kind] for kind in ("display_data", "stream")}
    assert len(shown["display_data"]) == 2
    last_table = [m["content"]["data"]["text/plain"] for m in messages if m["msg_type"] == "update_display_data"][-1]
    assert sorted(re.findall(r"random +(\d) +finished", last_table)) == ["3", "4"]
    printed = "".join(stream["text"] for stream in shown["stream"])
    assert printed.startswith("["), printed
    rows = json.loads(printed)
    assert sorted(row[:2] for row in rows) == [[3, "finished"], [4, "finished"]]
    assert all(cost < 452 for *_, cost in rows)
