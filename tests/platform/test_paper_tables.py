"""The papers' presets end by printing the papers' headline figures."""

from passlab.cli import trials
from passlab.experiments.configs.files import read_config
from passlab.experiments.trials.summaries import TrialSummary


def test_a_schedule_gives_each_stages_best_fitness_even_after_thinning():
    history = [
        (n + 1, {"stage": n // 100, "fitness/best": 0.5, "seconds": n + 1, "cpu_seconds": 2 * (n + 1)})
        for n in range(300)
    ]
    history[143][1]["fitness/best"] = 1.05
    history[199][1]["train/R"] = 1.04
    trial = TrialSummary("key", "es", read_config("neuroevolution-paper").examples[0], history=history)
    trial.thin_out()
    assert trial.schedule_rows() == [
        ["es", "0", "chstone-v0", "0.5000", "", "100", "200"],
        ["es", "0", "cbench-v1", "1.0500", "1.0400", "100", "200"],
        ["es", "0", "blas-v0:10", "0.5000", "", "100", "200"],
    ]


def test_a_cost_models_row_has_its_error_on_both_held_out_splits():
    metrics = {"validation/mse": 0.01, "test/mse": 0.02, "test/gain_mse": 0.5}
    trial = TrialSummary("key", "o4-cost", read_config("o4-paper").examples[6], "finished", history=[(1, metrics)])
    assert trials.row(trial)[2] == "finished, validation mse 0.01, test mse 0.02"


def test_the_embeddings_are_validated_and_tested_on_real_programs():
    _, spectra, *predictors = read_config("embeddings-paper").examples
    assert spectra.agent.config.variants == 0
    assert all(len(trial.test) == 7 and trial.validation for trial in (spectra, *predictors))
