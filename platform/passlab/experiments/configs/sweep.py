"""What a config may say about a whole sweep, or a pipeline of them. docs/configs.md is the guide."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from passlab.agents import registry
from passlab.errors import InputError, unknown
from passlab.experiments.configs import spaces
from passlab.experiments.configs.trial import Seed, TrialConfig
from passlab.programs.invocations import InvocationConfig
from passlab.sandbox.sandbox import Limits
from passlab.settings import Settings

ALTERNATIVES = {"seed": "seeds", "seeds": "seed", "train": "schedule", "schedule": "train"}
"""Each key of a pair replaces the other."""
MOST_TRIALS = 100_000

_PIPELINE = "pipeline"


class PoolConfig(Settings):
    sandboxes: PositiveInt | None = None
    """How many each node has; by default, one for each core."""
    cores: PositiveInt | None = None
    """The most of a cluster's cores to hold or to ask an autoscaler for."""
    deadline: PositiveFloat = Limits.deadline
    """Seconds that one pass may take."""
    memory_mb: int = Field(Limits.memory_mb, ge=512)
    """The memory that each sandbox may use."""


class TuneConfig(Settings):
    samples: PositiveInt = 1
    """Draws from the random spaces. Each is run for every grid point and seed."""
    search: Literal["random", "optuna"] = "random"
    scheduler: Literal["fifo", "asha", "pbt"] = "fifo"
    grace: PositiveInt = 5
    """ASHA stops no trial before this many iterations."""
    reduction: float = Field(3, gt=1)
    """ASHA keeps one trial in this many at each rung."""
    interval: PositiveInt = 10
    """Iterations between the times at which PBT replaces the worst trials by changed copies of the best."""
    metric: Literal["R", "M", "oz_ratio"] = "R"
    concurrent: PositiveInt | None = None
    """Trials at a time; by default, one for each core."""
    storage_path: str | None = None
    """Where checkpoints go: a folder of the driver's machine, or a URI such as s3://bucket/folder."""

    @field_validator("storage_path")
    @classmethod
    def _refuse_secrets(cls, path: str | None) -> str | None:
        if path and urlsplit(path).password:
            raise ValueError("a config is recorded in MLflow, so give the credentials in the environment instead")
        return path


class SweepSettings(Settings):
    """What all of a sweep's trials share."""

    seeds: tuple[Seed, ...] = ()
    """Every trial is run once with each."""
    flags: tuple[str, ...] = ()
    """Flags for the compiler of C and C++ files, such as -Iinclude and -DNDEBUG."""
    invocations: dict[str, InvocationConfig] = Field(default_factory=dict)
    """How to run the programs whose names match each pattern."""
    inherit: tuple[str, ...] = ()
    """Runs, or folders of their artifacts, to build on as if they were a pipeline's earlier steps."""
    pool: PoolConfig = PoolConfig()
    tune: TuneConfig = TuneConfig()


@dataclass(frozen=True)
class SweepConfig:
    """A whole config that has been checked."""

    settings: SweepSettings
    space: dict[str, Any]
    """A TrialConfig that still holds its search spaces."""
    examples: list[TrialConfig]
    """Trials that between them have every option of the space."""
    pipeline: tuple[SweepConfig, ...] = ()
    """Sweeps that run in turn, each building on the best trials of those before."""

    @property
    def steps(self) -> tuple[SweepConfig, ...]:
        return self.pipeline or (self,)

    @property
    def limits(self) -> Limits:
        pool = self.settings.pool
        return Limits(pool.deadline, pool.memory_mb, (self.examples[0].toolchain,))

    @classmethod
    def parse(cls, data: dict[str, Any]) -> SweepConfig:
        config = cls._parse(data)
        if len({trial.toolchain for trial in config.examples}) > 1:
            raise InputError("toolchain: a sweep has only one, since scores on two cannot be compared")
        if not config.settings.inherit:
            _check_order(config.steps)
        return config

    @classmethod
    def _parse(cls, data: dict[str, Any]) -> SweepConfig:
        shared = SweepSettings.model_fields
        _check_keys(data, [*shared, *TrialConfig.model_fields, _PIPELINE])
        settings = SweepSettings.parse({key: value for key, value in data.items() if key in shared})
        space = {key: value for key, value in data.items() if key not in shared}
        if _PIPELINE in data:
            steps = tuple(cls._parse_step(number, step) for number, step in enumerate(_steps_of(data)))
            return cls(settings, space, [trial for step in steps for trial in step.examples], steps)
        if "seed" in space and settings.seeds:
            raise InputError("give seed or seeds, not both: seeds=[3] runs one seed")
        config = cls(settings, space, [TrialConfig.parse(example) for example in spaces.examples(space)])
        trials = spaces.grid_points(space) * settings.tune.samples * max(len(settings.seeds), 1)
        if trials > MOST_TRIALS:
            raise InputError(
                f"that is {trials:,} trials, and the limit is {MOST_TRIALS:,}: use fewer grid points, samples or seeds"
            )
        if settings.tune.search == "optuna":
            _check_for_optuna(space)
        if settings.tune.scheduler == "pbt" and (settings.tune.search == "optuna" or not config.adjustable):
            raise InputError(
                "tune.scheduler: PBT needs tune.search=random, and a choice or a range for an option of one agent "
                "that can change in training, such as ppo's learning_rate or lm-ma-es's top_k"
            )
        return config

    @classmethod
    def _parse_step(cls, number: int, data: dict[str, Any]) -> SweepConfig:
        try:
            return cls._parse(data)
        except InputError as error:
            raise InputError(f"{_PIPELINE}.{number}: {error}") from None

    @property
    def adjustable(self) -> dict[str, Any]:
        """The spaces that PBT may draw from again, by the agent's option."""
        agent = self.space.get("agent")
        if not (isinstance(agent, dict) and isinstance(agent.get("name"), str)):
            return {}
        options = registry.find(agent["name"]).adjustable
        return {k: v for k, v in agent.items() if k in options and spaces.space_name(v) not in (None, spaces.GRID)}

    @property
    def caution(self) -> str:
        """Says which swept option cannot change any result, so that nobody reads meaning into it. Usually empty."""
        sigmas = set()
        for trial in self.examples:
            options = trial.agent.dump()
            is_lm_ma_es = options["name"] == "lm-ma-es" or (options["name"], options.get("strategy")) == (
                "es",
                "LM_MA_ES",
            )
            if is_lm_ma_es and not options["hidden"]:
                sigmas.add(options["sigma"])
        if len(sigmas) < 2:
            return ""
        return (
            "agent.sigma has no effect without hidden layers, since a linear policy ranks the passes alike at any "
            "scale. Trials that differ only in sigma are repeats: sweep top_k or population, or set agent.hidden"
        )

    def dump(self) -> dict[str, Any]:
        return self.space | self.settings.model_dump(mode="json")


def _check_order(steps: Iterable[SweepConfig]) -> None:
    """Refuses an agent that builds on another one that no earlier step runs."""
    earlier: set[str] = set()
    for step in steps:
        names = {trial.agent.name for trial in step.examples}
        for name in names:
            if missing := [needed for needed in registry.find(name).builds_on if needed not in earlier]:
                raise InputError(
                    f"{name} builds on {missing[0]}: put that before it in a `pipeline`, or its run in `inherit`"
                )
        earlier = earlier.union(names, *(registry.find(name).stands_in_for for name in names))


def _check_keys(data: dict[str, Any], known: list[str], where: str = "") -> None:
    for key in data:
        if key not in known:
            raise InputError(f"{where}{unknown('key', str(key), known)}")


def _steps_of(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The config of each step of a pipeline: the step's own keys, and the pipeline's for the rest."""
    common = {key: value for key, value in data.items() if key != _PIPELINE}
    steps = data[_PIPELINE]
    if not (isinstance(steps, list) and steps and all(isinstance(step, dict) for step in steps)):
        raise InputError("pipeline: give a list of steps, each a mapping such as `agent: o4-samples`")
    if "agent" in common:
        raise InputError("agent: in a pipeline each step names its own, as in pipeline.2.agent.epochs=1")
    for number, step in enumerate(steps):
        _check_keys(step, [*TrialConfig.model_fields, "seeds", "tune"], f"{_PIPELINE}.{number}: ")
        replaced = {ALTERNATIVES.get(key) for key in step}
        yield {key: value for key, value in common.items() if key not in replaced} | step


def _check_for_optuna(space: dict[str, Any]) -> None:
    found = list(spaces.find(space))
    if not found:
        raise InputError("tune.search: Optuna needs something to search, such as `top_k: {randint: [4, 31]}`")
    for key, name, nested in found:
        if nested or name in (spaces.GRID, "randn", "qrandn", "qloguniform", "qlograndint"):
            what = "a space inside a choice" if nested else name
            raise InputError(f"{key}: Optuna cannot search {what}; use choice or a range, or tune.search=random")
