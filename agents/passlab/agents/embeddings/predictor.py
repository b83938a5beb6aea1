"""The step `pq-bert`: quantises the spectra, pre-trains PQ-BERT, and trains the heads of the two tasks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Arrays, Inheritance, Matrix, Splits, Step
from passlab.agents.embeddings.labels import Labels
from passlab.agents.embeddings.model import CENTROIDS, DEVIATION, MEAN, PARTS, RELATIVE, Model, Part, quantise
from passlab.agents.embeddings.spectra import PROBES, Spectra
from passlab.agents.embeddings.spectra_step import COUNTS, INST2VEC, LABELS
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.compilers.features import AUTOPHASE_NAMES
from passlab.errors import InputError
from passlab.programs.program import Program
from passlab.settings import added_option

_NEIGHBOURS = 5


class PredictorConfig(TrainingConfig):
    """The inherited options are those of pre-training."""

    epochs: PositiveInt = 6
    batch: PositiveInt = 32
    inputs: tuple[Part, ...] = Field(("totals",), min_length=1)
    """The parts of the embedding that the heads read."""
    also: tuple[Part, ...] = ()
    """More parts of the embedding, which the heads do not read."""
    head: Literal["perceptron", "neighbours", "majority"] = "perceptron"
    probes: PositiveInt | None = None
    """How many of the probes to use, from the first; all if null."""
    modules: PositiveInt | None = added_option(None)
    """How many of the training modules to use, from the first; all if null."""
    subvectors: PositiveInt = 8
    centroids: int = Field(256, ge=2)
    relative: bool = True
    """Whether a reaction is a difference of logarithms, or of the counts themselves."""
    encoder: EncoderConfig = EncoderConfig()
    masked: float = Field(0.15, gt=0, lt=1)
    """The share of the sub-words that pre-training masks."""
    heads: TrainingConfig = TrainingConfig(epochs=40, batch=64, learning_rate=3e-3, weight_decay=0.1)

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(dict.fromkeys(self.inputs + self.also))

    def check_resources(self) -> None:
        self.encoder.check_checkpoint()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(AUTOPHASE_NAMES) % self.subvectors:
            raise ValueError(f"subvectors must divide the {len(AUTOPHASE_NAMES)} features")
        if self.centroids.bit_count() != 1:
            raise ValueError("centroids must be a power of two")
        return self


class _Examples(NamedTuple):
    """What the step `spectra` measured on the programs of one split."""

    spectra: Spectra
    labels: Labels
    inst2vec: Matrix | None

    @classmethod
    def read(cls, measured: Arrays, split: str, config: PredictorConfig) -> _Examples:
        rows = slice(config.modules if split == "train" else None)
        counts = measured[f"{split}/{COUNTS}"][rows]
        if config.probes:
            counts = counts[:, : 1 + config.probes]
        labels = measured[f"{split}/{LABELS}"][rows]
        if INST2VEC not in config.parts:
            return cls(Spectra(counts), Labels(labels), None)
        if f"{split}/{INST2VEC}" not in measured:
            raise InputError("the inst2vec input needs the spectra step's `inst2vec` option")
        vectors = measured[f"{split}/{INST2VEC}"][rows]
        loaded = np.isfinite(vectors).all(axis=1)
        return cls(Spectra(counts[loaded]), Labels(labels[loaded]), vectors[loaded])


class Predictor(TorchMethod[PredictorConfig], Step[PredictorConfig]):
    """Each iteration is an epoch of pre-training, except the last, which trains the heads."""

    Config = PredictorConfig
    builds_on = ("spectra",)
    objective = "top1"
    shown = ("top1", "top5", "oz_mae")

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config = self.config
        measured = inheritance.of("spectra")
        probes = config.probes or len(measured[PROBES])
        if probes > len(measured[PROBES]):
            raise InputError(f"agent.probes is {probes}, but only {len(measured[PROBES])} were searched")
        self._splits = {
            split: _Examples.read(measured, split, config) for split in splits if f"{split}/{COUNTS}" in measured
        }
        self.stored = {
            PROBES: measured[PROBES][:probes],
            PARTS: np.frombuffer(" ".join(config.parts).encode(), np.uint8),
        }
        if "pq-bert" in config.parts:
            self._begin_pq_bert(self._splits["train"].spectra, probes)

    def _begin_pq_bert(self, spectra: Spectra, probes: int) -> None:
        from passlab.agents.embeddings.networks import PqBert, fit_centroids
        from passlab.agents.encoders.trainer import Trainer, tensor

        config = self.config
        reactions = spectra.reactions(config.relative)
        centroids = fit_centroids(reactions[spectra.present], config.subvectors, config.centroids, self.seed)
        self._codes = tensor(quantise(reactions, centroids))
        self._present = tensor(spectra.present)
        self.trainer = Trainer(lambda: PqBert(config.encoder, centroids, probes), config, self.seed)
        self.stored |= self.trainer.module.encoder.architecture()
        self.stored |= {CENTROIDS: centroids, RELATIVE: np.array(config.relative)}

    @property
    def finished(self) -> bool:
        return MEAN in self.stored

    def _embed(self, split: str, parts: Sequence[str] = ()) -> Matrix:
        examples = self._splits[split]
        return Model(self.weights()).embed(examples.spectra, examples.inst2vec, parts)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.embeddings.networks import fit_heads

        config = self.config
        if self.trainer and not self.trainer.finished:
            loss = self.trainer.run_epoch(
                len(self._codes),
                lambda network, rows, _: network.masked_loss(self._codes[rows], self._present[rows], config.masked),
            )
            return {"loss": loss}
        embeddings = self._embed("train")
        inputs = self._embed("train", config.inputs) if config.also else embeddings
        self.stored |= fit_heads(embeddings, inputs.shape[1], self._splits["train"].labels, config.heads, self.seed)
        return {}

    def _predict(self, split: str) -> tuple[Matrix, Matrix]:
        """For each program, a score for each pass and the -Oz benefit."""
        spectra = self._splits[split].spectra
        if self.config.head == "perceptron":
            return Model(self.weights()).predict(spectra, self._embed(split))
        known = self._splits["train"].labels
        votes = (known.best * known.improvable[:, None]).astype(np.float32)
        if self.config.head == "majority":
            programs = len(spectra.counts)
            return np.tile(votes.mean(0), (programs, 1)), np.full(programs, np.median(known.oz_benefit))
        from sklearn.neighbors import NearestNeighbors

        train = self._embed("train", self.config.inputs)
        deviation = self.stored[DEVIATION][: train.shape[1]]
        index = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(train / deviation)
        nearest = index.kneighbors(self._embed(split, self.config.inputs) / deviation, return_distance=False)
        # The mean vote of all the training programs breaks ties.
        return votes[nearest].sum(1) + votes.mean(0), np.median(known.oz_benefit[nearest], axis=1)

    def _quantisation_errors(self, split: str) -> Matrix:
        """The squared error in each feature of each reaction."""
        spectra = self._splits[split].spectra
        centroids = self.stored[CENTROIDS]
        reactions = spectra.reactions(self.config.relative)[spectra.present]
        decoded = centroids[np.arange(len(centroids)), quantise(reactions, centroids)]
        errors: Matrix = np.square(decoded.reshape(reactions.shape) - reactions)
        return errors

    def assess(self, thorough: bool) -> Mapping[str, float]:
        if not self.finished:
            return {}
        metrics: dict[str, float] = {}
        for split, examples in self._splits.items():
            scores = examples.labels.score(*self._predict(split))
            scores["programs"] = len(examples.spectra.counts)
            if CENTROIDS in self.stored:
                scores["reconstruction_mse"] = float(self._quantisation_errors(split).mean())
            metrics |= {f"{split}/{name}": value for name, value in scores.items()}
        return metrics

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.embeddings.figures import plot_map, plot_reconstruction

        if self.finished and CENTROIDS in self.stored:
            split = "validation" if "validation" in self._splits else "train"
            plot_reconstruction(folder / "reconstruction.png", self._quantisation_errors(split), self.config.subvectors)
            plot_map(folder / "embeddings.png", self._embed(split), self._splits[split].labels, self.seed)
