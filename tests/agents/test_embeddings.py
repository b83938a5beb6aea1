import hashlib
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import tasks
from commands import passlab, records, refusal
from passlab.agents import storage
from passlab.agents.agent import Inheritance
from passlab.agents.embeddings import spectra
from passlab.agents.embeddings.labels import Labels, measure_labels
from passlab.agents.embeddings.model import CENTROIDS, Model, quantise
from passlab.agents.embeddings.spectra import FAILED, Spectra
from passlab.agents.registry import AgentSpec
from passlab.agents.search.knowledge import unpack
from passlab.api import embed, predict
from passlab.compilers.features import AUTOPHASE
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.passes import PASSES, actions_of
from passlab.sandbox.metered_pool import MeteredPool

PROBES = {"name": "probes", "probes": 4, "lengths": [8, 2, 2, 2], "members": 2, "generations": 2}


def trained(options, pool, inheritance, splits):
    agent = AgentSpec.parse(options).build(MeteredPool(pool), 0)
    agent.begin(inheritance, splits)
    losses = []
    while not agent.finished:
        losses.append(agent.train([]).get("loss"))
    return agent, losses


@pytest.fixture(scope="module")
def shipped():
    return Model(storage.load(storage.shipped("pq-bert"))[0])


@pytest.fixture(scope="module")
def splits(built_in):
    programs = sorted(built_in, key=lambda program: program.instructions)
    return {"train": programs[:12], "validation": programs[12:16]}


@pytest.fixture(scope="module")
def data(pool, splits):
    probes = Inheritance({"probes": trained(PROBES, pool, Inheritance(), splits)[0].weights()})
    return probes | Inheritance(
        {"spectra": trained({"name": "spectra", "variants": 3}, pool, probes, splits)[0].weights()}
    )


def test_each_cluster_gets_its_own_probe(data):
    probes = unpack(data.weights["probes"]["probes"])
    assert ([len(probe) for probe in probes], len(set(probes))) == ([8, 2, 2, 2], 4)


def test_a_reaction_is_the_log_relative_change_and_is_cached(pool, c_program):
    program = c_program(f"int f(int a) {{ int b = a * {np.random.default_rng().integers(2**30)}; return b; }}")
    probes, metered = [actions_of(["sroa", "gvn"])], MeteredPool(pool)
    before, after = (
        pool.run([Job(partial(tasks.features_after, passes), program)])[0].unwrap() for passes in (b"", *probes)
    )
    measured = spectra.measure(probes, [program], metered)
    np.testing.assert_allclose(measured.reactions()[0, 0], (np.log1p(after) - np.log1p(before))[AUTOPHASE], atol=1e-6)
    np.testing.assert_equal(measured.reactions(relative=False)[0, 0], (after - before)[AUTOPHASE])
    spent = metered.cpu_seconds
    np.testing.assert_equal(spectra.measure(probes, [program], metered).counts, measured.counts)
    assert metered.cpu_seconds == spent


def test_a_large_programs_probes_are_shared_out(pool, c_program, shipped, monkeypatch):
    program = c_program(f"int f(int a) {{ int b = a * {np.random.default_rng().integers(2**30)}; return b + b; }}")
    monkeypatch.setattr(spectra, "LEAST_SHARE", 1)
    [whole] = pool.run([Job(partial(spectra.run_probes, shipped.probes), program)])
    np.testing.assert_equal(spectra.measure(shipped.probes, [program], pool).counts[0], whole.value)


def test_a_probe_that_fails_is_masked_and_not_read_as_zero(pool, small, shipped):
    growing = actions_of(["sroa", "instcombine", "loop-rotate", "loop-unroll", "reg2mem"])
    failing = spectra.measure([growing, growing[:2]], small[3:], MeteredPool(pool, Setup(max_growth=1.001)))
    assert failing.present.tolist() == [[False, True]]
    assert np.isnan(failing.reactions()[0, 0]).all()

    whole = spectra.measure(shipped.probes, small[:1], pool).counts
    masked, zero = whole.copy(), whole.copy()
    masked[0, 2], zero[0, 2] = FAILED, whole[0, 0]
    embeddings = shipped.embed(Spectra(np.concatenate([whole, masked, zero])))
    assert np.isfinite(embeddings).all()
    assert np.linalg.norm(embeddings[1] - embeddings[0]) < np.linalg.norm(embeddings[2] - embeddings[0])


def test_ties_count_for_the_target_and_not_for_the_strict_figure():
    counts = np.full((2, len(PASSES) + 2), 100, np.int32)
    counts[0, [3, 7]], counts[:, -1] = 60, (50, 100)
    scores = np.zeros((2, len(PASSES)))
    scores[:, 7], scores[:, 3] = 2, 1
    assert Labels(counts).score(scores, np.array([40, 0])) == {
        "oz_mae": 5,
        "top1": 100,
        "top5": 100,
        "top1_strict": 0,
        "top5_strict": 100,
    }


def test_codes_are_those_of_faiss_and_numpy_runs_pq_bert_as_torch_does(pool, data, splits):
    import faiss

    options = {"name": "pq-bert", "inputs": "pq-bert", "epochs": 20, "encoder": {"width": 16}, "learning_rate": 0.01}
    agent, losses = trained(options | {"centroids": 16}, pool, data, splits)
    assert losses[-2] < 0.9 * losses[0]
    weights, measured = agent.weights(), Spectra(data.weights["spectra"]["validation/counts"])
    codes = quantise(measured.reactions(), centroids := weights[CENTROIDS])
    quantiser = faiss.ProductQuantizer(56, 8, 4)
    faiss.copy_array_to_vector(centroids.ravel(), quantiser.centroids)
    theirs = quantiser.decode(quantiser.compute_codes(measured.reactions().reshape(-1, 56)))
    np.testing.assert_allclose(centroids[np.arange(8), codes].reshape(-1, 56), theirs, atol=1e-3)
    encoder = agent.trainer.module.encoder.cpu()
    with torch.no_grad():
        expected = encoder(encoder.embeddings(torch.tensor(codes + 17 * np.arange(8))).sum(2)).mean(1)
    np.testing.assert_allclose(Model(weights).embed(measured), expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "totals"},
        {"inputs": ["autophase", "instcount"]},
        {"inputs": "pq-bert", "subvectors": 1, "relative": False, "encoder": {"layers": 0}, "head": "neighbours"},
    ],
)
def test_baselines_and_ablations_beat_the_majority_answer(options, pool, data, splits):
    common = {"name": "pq-bert", "centroids": 16, "epochs": 1, "heads": {"epochs": 60, "batch": 16}}
    majority = {"inputs": "totals", "head": "majority"}
    ours, theirs = (trained(common | each, pool, data, splits)[0].assess(True) for each in (options, majority))
    assert ours["train/oz_mae"] < theirs["train/oz_mae"]
    assert ours["train/top1"] > theirs["train/top1"]


def test_modules_limits_the_training_set_alone(pool, data, splits):
    options = {"name": "pq-bert", "heads": {"epochs": 1}}
    whole, cut = (trained(options | each, pool, data, splits)[0].assess(True) for each in ({}, {"modules": 5}))
    assert cut["train/programs"] == 5 < whole["train/programs"]
    assert cut["validation/programs"] == whole["validation/programs"]


def test_inst2vec_comes_from_compilergym(pool, data, small, confined):
    splits = {"train": small[:2]}
    weights = trained({"name": "spectra", "variants": 0, "inst2vec": True}, pool, data, splits)[0].weights()
    assert weights["train/inst2vec"].shape == (2, 200)
    agent, _ = trained({"name": "pq-bert", "inputs": "inst2vec"}, pool, Inheritance({"spectra": weights}), splits)
    assert agent.assess(True)["train/top1"] == 100


def test_predict_is_right_without_running_oz_or_a_pass_alone(pool, built_in, shipped):
    programs = [program for program in built_in if program.suite == "builtin-test"]
    labels = Labels(np.array([outcome.value for outcome in pool.run([Job(measure_labels, p) for p in programs])]))
    answers = records(passlab("predict", "builtin-test", "--json"))
    assert [answer["program"] for answer in answers] == [program.name for program in programs]
    assert all(len(set(answer["best_passes"])) == 5 for answer in answers)
    assert sum(best[PASSES.index(a["best_passes"][0])] for a, best in zip(answers, labels.best, strict=True)) >= 7
    assert np.abs([answer["oz_benefit"] for answer in answers] - labels.oz_benefit).mean() < 8
    assert min(map(len, shipped.probes)) >= 3


def test_an_empty_or_unchanging_module_gets_a_defined_answer(tmp_path):
    (tmp_path / "empty.ll").write_text("")
    (tmp_path / "still.ll").write_text("define void @f() {\n  ret void\n}\n")
    (tmp_path / "wrong.c").write_text("int f( {")
    empty, still, wrong = predict(tmp_path)
    assert (empty.oz_benefit, still.oz_benefit, len(empty.best_passes)) == (0, 0, 5)
    assert np.isfinite(empty.embedding).all()
    assert "error" in wrong.error
    assert "not a finished run of pq-bert" in refusal(passlab("predict", tmp_path / "still.ll", "--model", "ppo"))


def test_the_embedding_is_an_observation_of_the_current_module(pool, small):
    arrays, _ = storage.load(storage.shipped("pq-bert"))
    env = gymnasium.make(
        "passlab.envs:passlab/PhaseOrdering-v0", programs=small[:1], observation="embedding", pool=pool
    )
    first, _ = env.reset(seed=0)
    np.testing.assert_allclose(first * arrays["deviation"] + arrays["mean"], embed(small[0].name)[0], atol=1e-3)
    assert np.abs(env.step(PASSES.index("-sroa"))[0] - first).max() > 0.5
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    options = {"name": "lm-ma-es", "observation": "embedding", "population": 2, "max_steps": 1}
    assert AgentSpec.parse(options).build(MeteredPool(pool), 0).train(small[:1])["fitness/best"] > 0.5


def test_the_weights_behind_the_observation_never_change():
    """A stored policy that observes `embedding` would be wrong with any others."""
    arrays, _ = storage.load(storage.shipped("pq-bert"))
    assert (
        hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]
        == "908a716b96e44109"
    )


def test_a_huge_program_is_predicted_from_a_sample_of_its_functions(tmp_path, monkeypatch):
    body = "int s = 0; for (int i = 0; i < n; i++) s += a[i] * NUMBER; return s;"
    functions = [f"int f{n}(int *a, int n) {{ {body.replace('NUMBER', str(n + 3))} }}" for n in range(60)]
    (tmp_path / "many.c").write_text("\n".join(functions))
    [whole] = predict(tmp_path / "many.c")
    monkeypatch.setattr("passlab.apps.predict._LARGEST_WHOLE", 1000)
    monkeypatch.setattr("passlab.apps.predict._SAMPLE_INSTRUCTIONS", 400)
    [sampled] = predict(tmp_path / "many.c")
    assert not np.array_equal(sampled.embedding, whole.embedding)
    assert sampled.program == whole.program
    assert sampled.oz_benefit == pytest.approx(whole.oz_benefit, abs=3)
