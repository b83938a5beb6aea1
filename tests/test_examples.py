"""The scripts in examples/, and other libraries on the environment as their users would run them."""

import re
import subprocess
import sys

import gymnasium
import pytest

from commands import environment
from manual import ROOT

ID = "passlab.envs:passlab/PhaseOrdering-v0"


def output_of(example, folder):
    path = ROOT / "examples" / example
    assert len(path.read_text().splitlines()) < 40
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=folder, env=environment())
    assert done.returncode == 0, done.stderr
    return done.stdout


def counts_in(output):
    """The instructions at first, at last and after -Oz."""
    return map(int, re.findall(r"\d+", output.splitlines()[-1]))


def test_the_tree_search_comes_near_oz(tmp_path):
    _, reached, oz = counts_in(output_of("tree_search.py", tmp_path))
    assert reached < 1.05 * oz


@pytest.mark.slow
def test_maskable_ppo_wins_most_of_what_oz_does(tmp_path):
    first, reached, oz = counts_in(output_of("maskable_ppo.py", tmp_path))
    assert first - reached > (first - oz) / 2


@pytest.mark.slow
def test_the_sweep_ends_in_a_table_of_four_agents(tmp_path):
    table = output_of("sweep_to_latex.py", tmp_path)
    rows = table.partition(r"\midrule")[2].partition(r"\bottomrule")[0].strip().splitlines()
    assert len(rows) == 4
    for name in (r"LM\_MA\_ES", r"Sep\_CMA\_ES", "SNES", "DQN"):
        assert sum(name in row for row in rows) == 1


@pytest.mark.slow
def test_the_graph_policy_gets_a_held_out_score(tmp_path):
    assert float(output_of("graph_policy.py", tmp_path).split()[-1]) > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_stable_baselines_makes_its_vector_with_its_own_defaults(small):
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env(ID, env_kwargs={"programs": small[:1]})
    before = envs.reset()
    after, rewards, *_ = envs.step([111])
    envs.close()
    assert after[0, 51] < before[0, 51]
    assert rewards[0] > 0


@pytest.mark.parametrize("task", ["IrTokens", "Sorting"])
def test_a_synthesis_task_has_what_stable_baselines_asks_for(pool, task):
    env = gymnasium.make(f"passlab.envs:passlab/{task}-v0", pool=pool, render_mode=None)
    observation, _ = env.reset()
    assert env.unwrapped.action_masks().tolist() == (observation[-env.action_space.n :] > 0).tolist()


@pytest.mark.slow
@pytest.mark.usefixtures("ray_running")
def test_rllibs_dqn_trains_on_the_default_observation(small, tmp_path, monkeypatch):
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.tune import register_env

    monkeypatch.setattr("ray.rllib.algorithms.algorithm.DEFAULT_STORAGE_PATH", str(tmp_path), raising=False)
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    programs = small[:1]
    register_env("phase-ordering", lambda _: gymnasium.make(ID, programs=programs, max_steps=5))
    config = DQNConfig().environment("phase-ordering").training(num_steps_sampled_before_learning_starts=10)
    algorithm = config.reporting(min_sample_timesteps_per_iteration=20).build_algo()
    result = algorithm.train()
    algorithm.stop()
    assert result["learners"]["default_policy"]["total_loss"] > 0
