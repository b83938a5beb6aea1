"""ASHA and PBT go on with their comparisons from the checkpoints of an earlier attempt."""

import copy
from types import SimpleNamespace

from ray.tune.experiment import Trial

from passlab.cluster.sweep_folder import SweepFolder
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.names import TrialKeys
from passlab.experiments.sweeps.schedulers import scheduler_for
from passlab.experiments.sweeps.tuner import _trial_namer, suggestions_file
from passlab.experiments.trials import checkpoints

SPACE = {"agent": {"name": "lm-ma-es", "top_k": {"randint": [1, 30]}}}
CONTROLLER = SimpleNamespace(search_alg=None, get_trials=list)


def config_with(top_k):
    return {"agent": {"name": "lm-ma-es", "top_k": top_k}}


def resumed(tmp_path, options, past):
    """`past` has each earlier trial's top_k, and its score at each iteration."""
    sweep_folder = SweepFolder.at(str(tmp_path))
    for key, (top_k, scores) in past.items():
        history = [(step, {"train/R": score}) for step, score in enumerate(scores, 1)]
        checkpoints.write(sweep_folder, key, checkpoints.TrialRecord(config_with(top_k), history), lambda _: None)
    config = SweepConfig.parse(SPACE | {"tune": options})
    scheduler = scheduler_for(config, sweep_folder, TrialKeys(0).with_checkpoints(sweep_folder))
    assert scheduler.set_search_properties("objective", "max")
    return scheduler


def added(scheduler, key, top_k=5):
    trial = Trial("stub", config=config_with(top_k), stub=True, trial_name_creator=lambda _: key)
    scheduler.on_trial_add(CONTROLLER, trial)
    return trial


def report(scheduler, trial, iteration, score):
    return scheduler.on_trial_result(CONTROLLER, trial, {"iteration": iteration, "objective": score})


def test_asha_judges_a_new_trial_by_what_the_earlier_ones_had_at_that_rung(tmp_path):
    past = {"aa-1": (1, [0.5, 0.9, 1.0]), "bb-1": (2, [0.7, 1.1, 1.2]), "step1-cc-1": (3, [9.0])}
    asha = resumed(tmp_path, {"scheduler": "asha", "grace": 1, "reduction": 2}, past)
    assert report(asha, added(asha, "dd-1"), 1, 0.55) == "STOP"
    promising = added(asha, "ee-1")
    assert report(asha, promising, 1, 0.65) == "CONTINUE"
    assert report(asha, promising, 2, 0.95) == "STOP"
    # A trial that has passed a rung is not judged there again.
    assert report(asha, added(asha, "aa-1"), 3, 0.0) == "CONTINUE"


def test_pbt_keeps_its_ranking_its_timing_and_the_values_that_it_had_changed(tmp_path):
    past = {"aa-1": (21, [0.1, 0.1, 1.2, 1.3]), "bb-1": (22, [0.2, 0.2, 0.9])}
    pbt = resumed(tmp_path, {"scheduler": "pbt", "interval": 3}, past)
    good = added(pbt, "aa-1", top_k=1)
    bad = added(pbt, "bb-1", top_k=2)
    assert pbt._quantiles() == ([bad], [good])
    assert report(pbt, good, 5, 0.0) == "CONTINUE"  # its next comparison is at 6
    assert pbt._quantiles() == ([bad], [good])
    assert good.config["agent"]["top_k"] == 21


def test_naming_trials_keeps_its_count_although_tune_copies_it(tmp_path):
    sweep_folder = SweepFolder.at(str(tmp_path))
    namer = _trial_namer(0, (), sweep_folder, [])
    keys = [copy.deepcopy(namer)(SimpleNamespace(trial_id=number, config=config_with(5))) for number in "abb"]
    assert [key[-2:] for key in keys] == ["-1", "-2", "-2"]
    assert sweep_folder.read_json(suggestions_file(0)) == [config_with(5)] * 2
