import io

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import tasks
from commands import passlab, records, refusal
from passlab.agents import storage
from passlab.agents.agent import Inheritance
from passlab.agents.o4.inputs import InputFormat
from passlab.agents.o4.networks import PREDICTION, Batch
from passlab.agents.o4.rollout import ALLOWED_PASSES, MOST_WINDOWS, Rollout
from passlab.agents.o4.samples import Samples
from passlab.agents.o4.statements import statements
from passlab.agents.o4.tokenizer import IrTokenizer, Tokens
from passlab.agents.registry import AgentSpec
from passlab.agents.tables import rows_of
from passlab.agents.tensors import arrays_of
from passlab.compilers.jobs import Job
from passlab.compilers.passes import PASSES, actions_of
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.experiments.policies import find_policy
from passlab.experiments.sweeps.runner import run_sweep
from passlab.measure.replay import Proposal, confirm
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool
from steps import begun, trained

ACTIONS = ["sroa", "mem2reg", "instcombine", "simplifycfg", "reg2mem", "gvn", "inline", "dce", "lowerinvoke"]
SAMPLES = {"name": "o4-samples", "actions": ACTIONS, "episodes": 32, "steps": 5, "instructions": [1, 9999]}
TINY = {"encoder": {"width": 16, "layers": 1}, "window": 32, "windows": 2, "batch": 8, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def splits(built_in):
    programs = sorted(built_in, key=lambda program: program.instructions)
    return {"train": programs[:8], "validation": programs[8:11]}


@pytest.fixture(scope="module")
def data(pool, splits):
    samples = Inheritance({}, tuple(trained(SAMPLES, pool, Inheritance(), splits).tables))
    return samples | Inheritance({"o4-tokenizer": trained("o4-tokenizer", pool, samples, splits).weights()})


@pytest.fixture(scope="module")
def cost(pool, data, splits):
    return trained({"name": "o4-cost", "epochs": 30, **TINY}, pool, data, splits)


@pytest.fixture(scope="module")
def policy(pool, data, splits, cost):
    options = {"name": "o4", "epochs": 8, "batch": 8, "learning_rate": 0.01, "token_weight": 1}
    return trained(options, pool, data | Inheritance({"o4-cost": cost.weights()}), splits)


def test_statements_lose_names_and_values_and_keep_data_flow():
    lines, marks = statements("""define internal i32 @f(%struct.s* nonnull %0) #0 {
  %2 = alloca i32, align 4
  %3 = load i32, i32* %2, align 4, !tbaa !7
  %4 = load i32, i32* %2, align 4, !tbaa !7
  %5 = add nsw i32 %3, -42
  br label %6

6:                                                ; preds = %1, %6
  %7 = call i32 @"a b"(double 1.500000e+00, i32 %5, i32 %5, i32 1) #3
  br label %6
}
""")
    assert lines == [
        "define internal",
        "alloca i32",
        *["load i32, i32* %ID"] * 2,
        "add nsw i32 %ID, INT",
        "br label %ID",
        "label, %ID",
        "call i32 @ID(double FLOAT, i32 %ID, i32 %ID, i32 1)",
        "br label %ID",
    ]
    assert marks == [0, 2, 6 + 1, 6 + 3, 2, 0, 0, 0, 3]


def test_samples_hold_the_ir_before_the_pass_and_are_split_by_program(data, splits, pool):
    table = pq.read_table(io.BytesIO(data.tables[0])).to_pandas()
    assert {split: set(rows.program) for split, rows in table.groupby("split")} == {
        split: {program.name for program in programs} for split, programs in splits.items()
    }
    row = next(row for row in rows_of(data.tables, "train") if row["sequence"] and " alloca " in row["ir"])
    program = next(program for program in splits["train"] if program.name == row["program"])
    before, after = (
        confirm(pool, [program], [Proposal(actions_of(passes))], run=False)[0]
        for passes in (row["sequence"], [*row["sequence"], "-sroa"])
    )
    assert (
        before.cost
        == row["instructions"]
        == sum(line[:3].strip() != "" and line[:2] == "  " for line in row["ir"].split("\n") if line != "  ]")
    )
    assert row["rewards"][row["passes"].index("-sroa")] == pytest.approx(after.reward - before.reward)


def test_collecting_resumes(pool, splits, data, monkeypatch):
    monkeypatch.setattr("passlab.agents.o4.collector._EPISODES_PER_TABLE", 20)
    first, second = (begun(SAMPLES, pool, Inheritance(), splits) for _ in range(2))
    first.train([])
    second.load_training_state({"0": np.frombuffer(first.tables[0], np.uint8)})  # as version 0.3 stored it
    second.train([])
    assert second.finished
    assert list(rows_of(second.tables, "train", ["counts"])) == list(rows_of(data.tables, "train", ["counts"]))


def test_a_common_instruction_is_one_token_and_training_is_repeatable(data, pool, splits):
    tokenizer = IrTokenizer.from_weights(data.weights["o4-tokenizer"])
    assert tokenizer.word_piece.encode("load i32, i32* %ID").tokens == ["load i32, i32* %ID"]
    again = trained("o4-tokenizer", pool, data, splits)
    np.testing.assert_equal(again.weights(), data.weights["o4-tokenizer"])
    assert again.assess(True)["validation/whole_statements"] > 0.85


def test_windows_cover_a_long_module():
    tokens = Tokens(np.arange(1, 1001, dtype=np.int32), np.zeros(1000, np.int8))
    whole = InputFormat(None, 128).windows(tokens, 100).ids
    assert whole.shape[1] <= 128
    assert whole[whole > 0].tolist() == tokens.ids.tolist()
    assert InputFormat(None, 100).windows(tokens, 2).ids[:, 0].tolist() == [201, 701]


def test_the_cost_model_beats_each_passs_mean_on_other_programs(cost, tmp_path):
    metrics = cost.assess(thorough=True)
    assert metrics["validation/mse"] < metrics["validation/mse_pass_mean"] / 2
    assert metrics["validation/mse_trees"] < metrics["validation/mse_zero"]
    cost.write_artifacts(tmp_path, [])
    assert (tmp_path / "predicted_validation.png").exists()


def test_a_pass_gets_the_same_answer_alone_as_among_all(cost, data):
    network = cost.trainer.module
    inputs = InputFormat.from_weights(cost.weights())
    samples = Samples.read(data.tables, "validation", inputs.tokenizer)
    action = PASSES.index("-sroa")
    alone = network(Batch.of(samples, np.array([2]), inputs, 999), network.pass_tokens()[None, [action]])
    assert alone[0, 0, PREDICTION].item() == pytest.approx(
        network.predict(samples, inputs, 999)[2, action, PREDICTION].item(), abs=1e-4
    )


def test_training_resumes_exactly(pool, data, splits):
    whole, resumed = (begun({"name": "o4-cost", "epochs": 2, **TINY}, pool, data, splits) for _ in range(2))
    whole.train([])
    resumed.load_weights(whole.weights())
    # With the dot that 0.2.0 stored.
    resumed.load_training_state({key.replace("/", "."): array for key, array in whole.training_state().items()})
    assert whole.train([]) == resumed.train([])
    np.testing.assert_equal(whole.weights(), resumed.weights())


def test_the_policy_learns_through_the_frozen_cost_models_pass_token(policy, cost, splits, pool):
    np.testing.assert_equal(arrays_of(policy._loss.cost_network), arrays_of(cost.trainer.module))
    results = confirm(pool, splits["validation"], policy.solve(splits["validation"]), run=False)
    assert score(results)["R"] > 0.9
    assert all(len(set(r.passes)) > 2 and "-lowerinvoke" not in r.passes for r in results)


def test_numpy_runs_the_policy_as_torch_does(policy, data):
    row = next(rows_of(data.tables, "validation"))
    inputs = InputFormat.from_weights(policy.weights())
    samples = Samples.read(data.tables, "validation", inputs.tokenizer)
    with torch.no_grad():
        expected = policy.trainer.module(Batch.of(samples, np.array([0]), inputs, MOST_WINDOWS))[0].cpu()
    np.testing.assert_allclose(Rollout(policy.weights()).logits(row["ir"], samples.features[0]), expected, atol=1e-3)


def test_later_samples_follow_the_policy(policy, pool, data, splits):
    collector = trained(SAMPLES | {"episodes": 2}, pool, data | Inheritance({"o4": policy.weights()}), splits)
    rows = list(rows_of(collector.tables, "train"))
    assert {row["episode"] for row in rows} == {"policy"}


@pytest.fixture(scope="module")
def papers_cost(pool, data, splits, cost):
    subset = {"samples": 200, "actions": ["sroa", "reg2mem", "dce"]}
    options = {"name": "o4-cost", "epochs": 20, **TINY, "target": "reward", "truncated": True, "subset": subset}
    options |= {"encoder": {"width": 8, "layers": 1}, "baselines": False}
    return trained(options, pool, data | Inheritance({"o4-cost": cost.weights()}), splits)


def test_the_papers_cost_model_is_trained_anew_on_the_rewards_squared_error(papers_cost):
    network, samples = papers_cost.trainer.module, papers_cost._samples["train"]
    assert network.encoder.width == 8
    predicted = network.predict(samples, papers_cost._inputs, 1).cpu().numpy()
    loss = papers_cost._loss(network, np.arange(len(samples)), np.random.default_rng(0))
    assert loss.item() == pytest.approx(np.nanmean(np.square(predicted - samples.rewards[..., None])), rel=1e-3)
    zeros_error = np.nanmean(np.square(papers_cost._samples["validation"].rewards))
    assert papers_cost.assess(True)["validation/mse"] < 0.8 * zeros_error


def test_a_subset_has_only_its_samples_passes_and_programs(pool, data, splits):
    options = {"name": "o4-cost", **TINY, "subset": {"samples": 7, "actions": ["sroa", "gvn"]}}
    two_programs = splits["train"][:2]
    samples = begun(options, pool, data, {"train": two_programs})._samples["train"]
    assert np.isfinite(samples.counts).sum() == np.isfinite(samples.counts[:, actions_of(["sroa", "gvn"])]).sum() == 7
    assert len(np.unique(samples.oz_saving)) <= 2
    with pytest.raises(InputError, match="none of its passes was measured"):
        begun(options | {"subset": {"actions": ["licm"]}}, pool, data, splits)


def test_the_papers_input_is_the_first_window_without_marks_or_counts():
    inputs = InputFormat(None, 4, truncated=True)
    ids, marks = inputs.windows(Tokens(np.arange(1, 11, dtype=np.int32), np.ones(10, np.int8)), 3)
    assert (ids.tolist(), marks.tolist()) == ([[1, 2, 3, 4]], [[0, 0, 0, 0]])
    assert not inputs.features(np.arange(126, dtype=np.int32)).any()


def test_the_papers_policy_takes_its_cost_models_best_pass_until_nothing_changes(papers_cost, pool, data, splits):
    options = {"name": "o4", "guarded": False, "token_weight": 1, "temperature": 0, "learning_rate": 0.01}
    policy = trained(options, pool, data | Inheritance({"o4-cost": papers_cost.weights()}), splits)
    assert set(np.array(PASSES)[policy.weights()[ALLOWED_PASSES]]) == {"-sroa", "-reg2mem", "-dce"}
    results = confirm(pool, splits["validation"], policy.solve(splits["validation"]), run=False)
    assert all(set(result.passes) == {"-sroa"} for result in results)


def test_the_papers_preset_has_table_one_and_a_policy():
    *steps, policy, rival = (trial.agent for trial in read_config("o4-paper").examples)
    subsets = [step.config.subset for step in steps if step.name == "o4-cost"]
    assert [(each.samples, len(each.actions)) for each in subsets] == [(64, 32), (100, 5), (500, 10), (1000, 20)]
    assert (policy.name, rival.name) == ("o4", "random")


def test_added_options_do_not_rename_a_stored_sweeps_trials():
    assert not {"target", "truncated", "subset"} & AgentSpec.parse("o4-cost").dump().keys()
    assert "guarded" not in AgentSpec.parse("o4").dump()
    assert AgentSpec.parse({"name": "o4", "guarded": False}).dump()["guarded"] is False


@pytest.mark.slow
def test_it_starts_from_a_real_checkpoint(pool, data, splits):
    from transformers import AutoModel

    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        original = AutoModel.from_pretrained(name)
    except OSError:
        pytest.skip(f"cannot get {name}")
    options = {"name": "o4-cost", "encoder": {"checkpoint": name}, "window": 16, "windows": 1, "passes": 4}
    agent = begun(options | {"learning_rate": 1e-4}, pool, data, splits)
    model = agent.trainer.module.encoder.model
    assert torch.equal(model.encoder.layer[5].output.dense.weight.cpu(), original.encoder.layer[5].output.dense.weight)
    assert len(model.get_input_embeddings().weight) == IrTokenizer.from_weights(agent.weights()).size
    first, *_, last = (agent.train([])["loss"] for _ in range(3))
    assert last < first
    few = trained(SAMPLES | {"episodes": 2}, pool, Inheritance(), splits).tables[0]
    later = begun({"name": "o4"}, pool, Inheritance({"o4-cost": agent.weights()}, (few,)), splits)
    assert later.solve(splits["train"][:1])[0].error == ""


def test_a_checkpoint_that_cannot_be_used_is_named(pool, data, splits, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    for checkpoint, cause in ((tmp_path / "absent", "absent"), (tmp_path, "not an encoder")):
        with pytest.raises(InputError, match=f"cannot start from the checkpoint.*{cause}"):
            begun({"name": "o4-cost", "encoder": {"checkpoint": str(checkpoint)}}, pool, data, splits)


def test_a_missing_checkpoint_stops_a_pipeline_before_its_programs_are_read(tmp_path):
    missing = f"pipeline.2.agent.encoder.checkpoint={tmp_path / 'absent'}"
    with pytest.raises(InputError, match="cannot start from the checkpoint"):
        run_sweep(read_config("o4", [missing, "train=no-such-dataset"]), "unstarted")


def test_weights_that_do_not_fit_the_tokenizer_are_refused(data, tmp_path):
    arrays, facts = storage.load(storage.shipped("o4"))
    storage.save(path := tmp_path / "mixed.safetensors", arrays | data.weights["o4-tokenizer"], facts)
    assert "do not fit their tokenizer" in refusal(passlab("optimize", "builtin-test/lru_cache", "--agent", path))


def test_the_shipped_policy_beats_oz_and_random_search_without_torch(pool, built_in):
    programs, metered = [program for program in built_in if program.suite == "builtin-test"], MeteredPool(pool)
    random = find_policy("random").with_options({"episodes": 1, "max_steps": 45})
    ours, theirs = (
        confirm(pool, programs, p.build(metered, 0).solve(programs), False) for p in (find_policy("o4"), random)
    )
    assert score(ours)["R"] > max(1.1, score(theirs)["R"])
    assert "torch" not in pool.run([Job(tasks.imported)])[0].unwrap()


def test_optimize_takes_it_as_a_guide():
    [answer] = records(passlab("optimize", "builtin-test/held_karp", "--agent", "o4", "--budget", 0.3, "--json"))
    assert answer["instructions"] < 0.6 * answer["unoptimized"]
