"""The report and the tables, of made-up runs in a real MLflow store."""

import csv
import io
import json
import secrets
from types import SimpleNamespace

import pytest
from scipy.stats import binom

from browser import browser_page
from passlab import api
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.reports import page, tables
from passlab.experiments.reports.comparison import Comparison
from passlab.experiments.reports.ranking import run_name
from passlab.experiments.sweeps import winners
from passlab.experiments.trials.summaries import TrialSummary
from passlab.tracking.runs import Run
from passlab.tracking.store import connect

LONG = "lm-ma-es population=24 top_k=26 observation=instcount_norm"
ODD = "=cmd|<b>50% & _x_"


def new_sweep(name, **tags):
    parent = Run.open(connect(), secrets.token_hex(8), name)
    parent.describe({"tune": {"samples": 1}}, tags)
    return parent


def add_trial(parent, label, metrics, costs=(), seed=0, status="FINISHED", error="", **tags):
    run = Run.open(parent.client, secrets.token_hex(8), run_name(1, label, seed), parent)
    run.describe({"agent": {"name": label.split()[0], "label": label}, "seed": seed, "reward": "size"}, tags)
    run.log([(1, metrics | {"iteration": 1, "passes": 1000, "cpu_seconds": 2})])
    results = [
        {
            "program": f"suite/program_with_long_name_{n}",
            "cost": cost,
            "oz": 100,
            "unoptimized": 200,
            "checked": "ran",
        }
        for n, cost in enumerate(costs)
    ]
    parent.client.log_text(run.id, json.dumps(results), "test.json")
    if status != "RUNNING":
        run.end(status, error)
    return run


@pytest.fixture(scope="module")
def mixed():
    """A pipeline that is still running, with a tie, a failure, and a secret that an earlier passlab recorded."""
    parent = new_sweep("mixed", **{"passlab.caution": "agent.sigma has no effect"})
    parent.client.log_param(parent.id, "flags", '["-DAPI_KEY=hunter2"]')
    add_trial(parent, "o4-samples", {}, **{"passlab.step": "0"})
    for label, error in (("o4-cost large", 0.2), ("o4-cost small", 0.1)):
        add_trial(parent, label, {"test/mse": error}, **{"passlab.step": "1", "passlab.measure": "-test/mse"})
    last = {"passlab.step": "2"}
    for seed, score in enumerate((1.0, 1.1, 1.2)):
        add_trial(parent, LONG, {"test/R": score, "test/M": 0.1}, range(81, 89), seed, **last)
    add_trial(parent, "greedy", {"test/R": 1.1, "test/M": 0.1}, [81, 81, 84, 83, 86, 85, 88, 88], **last)
    add_trial(parent, ODD, {"test/R": 1.0, "test/M": 0}, [100] * 8, **last)
    add_trial(parent, "ppo", {"test/R": 2.0}, status="RUNNING", **last)
    add_trial(parent, "miner", {}, status="FAILED", error="no program in /a/very/long/path" + "/x" * 60, **last)
    return Comparison(parent)


def test_each_step_is_ranked_by_its_own_measure_and_ties_share_a_place(mixed):
    assert [(ranking.metric, [group.label for group in ranking.groups]) for ranking in mixed.rankings] == [
        ("test/R", [LONG, "greedy", ODD]),
        ("test/mse", ["o4-cost small", "o4-cost large"]),
    ]
    assert mixed.rankings[0].places == ["1=", "1=", "3"]
    assert mixed.leaders[0].margin == pytest.approx(4.3027 * 0.1 / 3**0.5, rel=1e-4)


def test_the_paired_test_tells_a_steady_lead_from_a_draw(mixed):
    first, second, last = mixed.leaders
    assert mixed.p_values[first, last] == 2 * binom.pmf(8, 8, 0.5)  # it wins on all eight programs
    assert mixed.p_values[first, second] == 1


def test_the_exported_files_keep_names_as_text(mixed, tmp_path):
    files = {path.name: path.read_bytes() for path in page.export(mixed, tmp_path)}
    ranking = list(csv.DictReader(io.StringIO(files["ranking.csv"].decode())))
    assert (ranking[2]["trial"], ranking[2]["score"], ranking[2]["p"]) == (f"'{ODD}", "1.0", "0.0078125")
    assert rb"3 & =cmd\textbar{}$<$b$>$50\% \& \_x\_ & 1.0000 &  & +0.00\% & 0.008 &" in files["ranking.tex"]
    assert files["score-by-passes.pdf"].startswith(b"%PDF")
    assert b"<svg" in files["effect-1.svg"]
    assert tables.markdown(mixed).splitlines()[3].strip() == f"**3** 1.0000 `{ODD}`"


def test_results_has_a_row_for_each_trial(mixed):
    frame = api.results("mixed")
    assert frame.groupby("trial")["test/R"].mean()[LONG] == pytest.approx(1.1)
    assert list(frame[frame.trial == LONG].seed) == [0, 1, 2]
    assert frame.status.value_counts().to_dict() == {"finished": 8, "running": 1, "failed": 1}


def test_a_renamed_run_has_its_new_name():
    parent = new_sweep("renamed")
    runs = [add_trial(parent, "greedy", {"test/R": 1.0}, seed=seed) for seed in (0, 1)]
    parent.client.update_run(runs[0].id, name="my baseline")
    assert [group.label for group in Comparison(parent).leaders] == ["my baseline"]


def narrowest_name(shown):
    """In pixels, of the cells that hold a name."""
    return shown.evaluate("Math.min(...[...document.querySelectorAll('.name')].map(cell => cell.offsetWidth))")


def test_the_page_reads_in_a_browser_at_any_width(mixed, monkeypatch):
    failed = new_sweep("all failed")
    add_trial(failed, "miner", {}, status="FAILED", error="it broke")
    failed.end("FAILED")
    with browser_page() as shown:
        shown.set_content(page.render(mixed))
        for width in (360, 600, 1280):
            shown.set_viewport_size({"width": width, "height": 800})
            assert narrowest_name(shown) >= 100
            assert shown.evaluate("document.documentElement.scrollWidth") <= width
        text = shown.inner_text("body")
        assert shown.locator("#programs th").all_inner_texts() == ["Program", "Unoptimised", "-Oz", LONG, "greedy", ODD]
        assert shown.locator("#programs tr").nth(1).locator(".best").all_inner_texts() == ["= 81", "= 81"]
        for words in ("Programs, in bytes", "has not ended", "test/R 2.0000 at iteration 1", "sigma has no effect"):
            assert words in text
        assert "-DAPI_KEY=***" in text

        shown.set_content(page.render(Comparison(failed)))
        assert "failed\tit broke" in shown.inner_text("#unranked")

        monkeypatch.setattr(page, "_MOST_ROWS", 2)
        shown.set_content(page.render(mixed))
        assert shown.locator(".ranking").first.locator("tr").count() == 3
        assert "And 1 more" in shown.inner_text("body")


@pytest.mark.parametrize("agent", ["latest", "V2", "best"])
def test_an_agent_whose_name_mlflow_reserves_gets_another_alias(agent, monkeypatch):
    config = SimpleNamespace(**dict(TrialConfig()), stages=TrialConfig().stages, last_agent=SimpleNamespace(name=agent))
    evolution = winners.registry.find("lm-ma-es")
    monkeypatch.setattr(winners.registry, "find", lambda name: evolution)
    parent = new_sweep(f"reserved-{agent}")
    trial = TrialSummary("key", agent, config, "finished", history=[(1, {"train/R": 1.0})])
    winners.record(parent, f"reserved-{agent}", [trial], {"key": add_trial(parent, agent, {})}, "R")
    assert parent.client.get_registered_model(f"reserved-{agent}").aliases == {"best": 1, f"{agent}-agent": 1}
