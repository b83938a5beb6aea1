import codecs

import pytest

from commands import passlab, refusal
from passlab.errors import InputError
from passlab.experiments.configs.files import presets, read_config


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "sweep.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(str(tmp_path / "sweep.yaml"), overrides)

    return read


@pytest.mark.parametrize("name", presets())
def test_every_preset_loads(name):
    assert read_config(name).examples


def test_a_runs_id_is_never_a_number(read):
    assert read("inherit: [043e6826, 01234567]").settings.inherit == ("043e6826", "01234567")
    assert read("agent: random", "inherit=12e45678").settings.inherit == ("12e45678",)


def test_exponents_are_numbers(read):
    assert read("agent: {name: lm-ma-es, sigma: 1e-5}").examples[0].agent.config.sigma == 1e-5
    config = read("agent: lm-ma-es", "agent.sigma={loguniform: [1e-5, 1e-1]}")
    assert config.space["agent"]["sigma"] == {"loguniform": [1e-5, 0.1]}


@pytest.mark.parametrize("encode", [lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: text.encode("utf-16")])
def test_a_file_from_windows_reads_the_same(read, encode):
    text = "agent: greedy\n\nseeds: [1, 2]\n"
    assert read(encode(text.replace("\n", "\r\n"))) == read(text)


def test_overrides(read):
    text = "schedule: [{programs: builtin-train, iterations: 5}]\nseeds: [1, 2]"
    [trial] = read(text, "schedule.0.iterations=7", "agent.hidden=[8,8]", "seed=4", "budget.seconds=1.5").examples
    assert (trial.stages[0].iterations, trial.agent.config.hidden) == (7, (8, 8))
    assert (trial.seed, trial.budget.seconds) == (4, 1.5)


def test_an_override_reaches_the_agents_that_have_the_option():
    agents = {
        t.agent.name: t.agent.config
        for t in read_config("quickstart", ["agent.population=9", "agent.max_steps=2"]).examples
    }
    assert agents["lm-ma-es"].population == 9
    assert {config.max_steps for config in agents.values()} == {2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes: [1]", "unknown key 'sedes': did you mean 'seeds'"),
        (
            "agent: {name: lm-ma-es, populaton: 4}",
            "agent: unknown key 'populaton': did you mean 'population'",
        ),
        ("agent: {name: greedy, actions: [-sroa, -gvnn]}", "unknown pass '-gvnn': did you mean '-gvn'"),
        ("agent: gredy", "did you mean 'greedy'"),
        (
            "agent: {name: lm-ma-es, top_k: {grid_search: [1, 0]}}",
            "top_k: it should be greater than or equal to 1, not 0",
        ),
        ("agent: {name: lm-ma-es, top_k: {uniform: [1, 9]}}", "top_k: it should be a valid integer"),
        ("agent: {name: lm-ma-es, top_k: {gridsearch: [1, 9]}}", "did you mean 'grid_search'"),
        (
            "agent: {name: lm-ma-es, sigma: {loguniform: [0, 1]}}",
            "agent.sigma: loguniform needs 0 < low < high",
        ),
        ("agent: {name: lm-ma-es, sigma: .nan}", "finite"),
        ("seed: {grid_search: [1, 2]}\ntune: {search: optuna}", "Optuna cannot search grid_search"),
        ("budget:\n\titerations: 3", "line 2.*tabs"),
        ("# a\xa0b\nagent:\xa0greedy", "line 2: it has a no-break space"),
        ("budget:\n\xa0\xa0iterations: 3", "line 2: it has a no-break space"),
        ("```yaml\nseed: 1\n```", "line 1.*pasted Markdown"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("", "a config is a mapping"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "100,000 values"),
        ("train: &a [*a]", "inside its own anchor"),
        ("seed: 1\n#" + " " * 2**20, "limit of 1 MB"),
        ("seed: {grid_search: [1, 2, 3]}\ntune: {samples: 50000}", "150,000 trials"),
        ("agent: {name: lm-ma-es, population: 1000000}", "lower population"),
        (b"train: caf\xe9", "save it as UTF-8"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quickstrat"], "did you mean 'quickstart'"),
        (["quickstart", "agent.populaton=4"], "did you mean 'population'"),
        (["quickstart", "seeds"], "not KEY=VALUE"),
        (["quickstart", "train=chstone"], "did you mean 'chstone-v0'"),
        (["quickstart", "train=broken.c"], "broken.c:1:"),
        (["quickstart", "train=library.c", "test=[]", "reward=runtime"], "it has no main"),
        (["quickstart", "--name", "../up"], "--name"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(tmp_path, arguments, message):
    (tmp_path / "broken.c").write_text("int main( {")
    (tmp_path / "library.c").write_text("int f() { return 1; }")
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    done = passlab("run", *arguments, cwd=tmp_path, PYTHONPATH=str(tmp_path), PASSLAB_HOME=str(tmp_path))
    assert message in refusal(done)


@pytest.mark.parametrize("name", presets())
def test_no_preset_sweeps_an_option_that_has_no_effect(name):
    assert not read_config(name).caution


def test_sweeping_sigma_on_a_linear_policy_gets_a_caution(read):
    text = "agent: {name: lm-ma-es, sigma: {loguniform: [0.01, 1]}}"
    assert "sigma has no effect" in read(text).caution
    assert not read(text, "agent.hidden=[8]").caution
