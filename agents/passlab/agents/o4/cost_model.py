"""The step `o4-cost`: trains the model that predicts what a pass gains on a module."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Inheritance, Matrix, Splits, Step
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.agents.macros.episode import MACROS, Library
from passlab.compilers.episodes import Actions
from passlab.errors import InputError
from passlab.programs.program import Program
from passlab.settings import added_option

_WINDOWS_ASSESSED = 256
"""A module of up to this many windows is read whole when the model is assessed."""


class SubsetConfig(Actions):
    samples: PositiveInt | None = None
    """How many of the training samples of `actions` to use; all if null."""


class CostConfig(TrainingConfig):
    encoder: EncoderConfig = EncoderConfig()
    window: int = Field(128, ge=8)
    """The most tokens that the encoder reads at once."""
    windows: PositiveInt = 3
    """How many of a module's windows a training step draws."""
    passes: PositiveInt = 48
    """How many of a module's passes a training step draws."""
    baselines: bool = True
    """Whether the last assessment also fits and scores the baselines."""
    target: Literal["gain", "reward"] = added_option("gain")
    """What the model predicts. The paper's predicts the reward, with its mean squared error as the loss."""
    truncated: bool = added_option(False)
    """Whether the model sees only a module's first window, with no marks and no feature counts, as in the paper."""
    subset: SubsetConfig | None = added_option(None)
    """Trains a new model on part of the samples: those of the step's own programs and of the subset's passes."""
    macros: bool = added_option(False)
    """Whether the actions are mined macros. The samples are then the lessons of the step `teacher`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.macros and self.subset:
            raise ValueError("subset names single passes, so it does not go with macros: leave one of them out")
        return self

    def check_resources(self) -> None:
        self.encoder.check_checkpoint(self.window)


class CostModel(TorchMethod[CostConfig], Step[CostConfig]):
    """Without a subset, training goes on from the pipeline's earlier cost model if there is one."""

    Config = CostConfig
    builds_on = ("o4-samples", "o4-tokenizer")
    objective = "-gain_mse"
    shown = ("mse",)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.encoders.encoder import Encoder
        from passlab.agents.encoders.trainer import Trainer
        from passlab.agents.o4.inputs import InputFormat
        from passlab.agents.o4.losses import CostLoss
        from passlab.agents.o4.networks import CostNetwork
        from passlab.agents.o4.rollout import ALLOWED_PASSES
        from passlab.agents.o4.samples import Samples
        from passlab.agents.o4.tokenizer import IrTokenizer

        config = self.config
        tokenizer = IrTokenizer.from_weights(inheritance.of("o4-tokenizer"))
        earlier = None if config.subset else inheritance.weights.get("o4-cost")
        window = config.window
        if earlier:
            earlier_inputs = InputFormat.from_weights(earlier)
            window = earlier_inputs.window
            if earlier_inputs.tokenizer.word_piece.get_vocab() != tokenizer.word_piece.get_vocab():
                raise InputError(
                    "the earlier cost model does not fit this tokenizer: inherit the one that it was trained on"
                )
        library = Library.from_weights(inheritance.of(MACROS)) if config.macros else None
        if earlier and earlier_inputs.library != library:
            raise InputError("the earlier cost model has other actions: inherit none, or give agent.macros its value")
        self._inputs = InputFormat(tokenizer, window, config.truncated, library)

        self._samples = {}
        for split, programs in splits.items():
            if library:
                if split != "test":  # The teacher makes no lessons on test programs.
                    self._samples[split] = Samples.of_lessons(inheritance.tables, split, tokenizer)
                continue
            names = {program.name for program in programs} if config.subset else None
            samples = Samples.read(inheritance.tables, split, tokenizer, names)
            if config.subset:
                count = config.subset.samples if split == "train" else None
                samples = samples.subset(config.subset.choices, count, self.seed)
            self._samples[split] = samples
        train = self._samples["train"]

        def make_network() -> CostNetwork:
            if earlier:
                return CostNetwork.from_weights(earlier)
            return CostNetwork(Encoder.new(config.encoder, tokenizer.size, window), self._inputs)

        self.trainer = Trainer(make_network, config, self.seed)
        self.stored = self._inputs.to_weights() | self.trainer.module.encoder.architecture()
        if config.subset:
            self.stored[ALLOWED_PASSES] = train.measured_passes
        self._loss = CostLoss(train, self._inputs, config.windows, config.passes, config.target == "reward")
        self._predictions: dict[str, dict[str, Matrix]] = {}

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        assert self.trainer
        return {"loss": self.trainer.run_epoch(len(self._samples["train"]), self._loss)}

    def assess(self, thorough: bool) -> Mapping[str, float]:
        from passlab.agents.o4.baselines import fit_baselines
        from passlab.agents.o4.networks import PREDICTION

        assert self.trainer
        config = self.config
        baselines = fit_baselines(self._samples["train"], self.seed) if thorough and config.baselines else {}
        held_out = {split: samples for split, samples in self._samples.items() if split != "train"}
        metrics = {}
        for split, samples in (held_out or self._samples).items():
            if split == "test" and not thorough:
                continue
            outputs = self.trainer.module.predict(samples, self._inputs, _WINDOWS_ASSESSED)
            predicted = outputs[..., PREDICTION].cpu().numpy()
            gains = predicted if config.target == "gain" else samples.as_gains(predicted)
            metrics[f"{split}/gain_mse"] = float(np.nanmean(np.square(gains - samples.gains)))
            predictions = {name: predict(samples) for name, predict in baselines.items()}
            predictions["model"] = samples.as_rewards(gains) if config.target == "gain" else predicted
            for name, rewards in predictions.items():
                suffix = "" if name == "model" else f"_{name}"
                squares = np.square(rewards - samples.rewards)
                metrics[f"{split}/mse{suffix}"] = float(np.nanmean(squares))
                # Rewards are huge where -Oz removes next to nothing, and a few such programs decide the MSE.
                # The error as a share of the module does not have that fault.
                squared_shares = squares * np.square(samples.oz_saving / np.maximum(samples.before, 1))
                metrics[f"{split}/share_mse{suffix}"] = float(np.nanmean(squared_shares))
            self._predictions[split] = predictions
        return metrics

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.o4.baselines import plot_predictions

        for split, predictions in self._predictions.items():
            plot_predictions(folder / f"predicted_{split}.png", self._samples[split].rewards, predictions)
