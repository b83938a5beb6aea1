"""The last step: quantises the spectra, pre-trains PQ-BERT, and fits the heads of the two tasks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Arrays, Inheritance, Matrix, Splits, Step
from passlab.agents.embeddings.labels import Labels
from passlab.agents.embeddings.model import CENTROIDS, INPUTS, RELATIVE, Input, Model, quantise
from passlab.agents.embeddings.spectra import PROBES, Spectra
from passlab.agents.embeddings.spectra_step import COUNTS, INST2VEC, LABELS
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.compilers.features import AUTOPHASE_NAMES
from passlab.errors import InputError
from passlab.programs.program import Program

_NEIGHBOURS = 5


class PredictorConfig(TrainingConfig):
    """The inherited options are those of pre-training."""

    epochs: PositiveInt = 6
    batch: PositiveInt = 32
    inputs: tuple[Input, ...] = Field(("totals",), min_length=1)
    """What the heads read."""
    also: tuple[Input, ...] = ()
    """What the embedding holds after those."""
    head: Literal["perceptron", "neighbours", "majority"] = "perceptron"
    probes: PositiveInt | None = None
    """How many of the probes to use, from the first; all if null."""
    subvectors: PositiveInt = 8
    centroids: int = Field(256, ge=2)
    relative: bool = True
    """Whether a reaction is a difference of logarithms, or of the counts themselves."""
    encoder: EncoderConfig = EncoderConfig()
    masked: float = Field(0.15, gt=0, lt=1)
    heads: TrainingConfig = TrainingConfig(epochs=40, batch=64, learning_rate=3e-3, weight_decay=0.1)

    @property
    def parts(self) -> tuple[Input, ...]:
        return tuple(dict.fromkeys(self.inputs + self.also))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(AUTOPHASE_NAMES) % self.subvectors:
            raise ValueError(f"subvectors must divide the {len(AUTOPHASE_NAMES)} features")
        if self.centroids.bit_count() != 1:
            raise ValueError("centroids must be a power of two")
        return self


class Predictor(TorchMethod[PredictorConfig], Step[PredictorConfig]):
    """An iteration is an epoch of pre-training, and the last one fits the heads."""

    Config = PredictorConfig
    builds_on = ("spectra",)
    objective = "top1"

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config, data = self.config, inheritance.of("spectra")
        if (count := config.probes or len(data[PROBES])) > len(data[PROBES]):
            raise InputError(f"agent.probes is {count}, but only {len(data[PROBES])} were searched")
        if INST2VEC in config.parts and f"train/{INST2VEC}" not in data:
            raise InputError("the inst2vec input needs the spectra step's `inst2vec` option")
        self._splits: dict[str, tuple[Spectra, Labels, Matrix | None]] = {}
        for split in (split for split in splits if f"{split}/{COUNTS}" in data):
            vectors = data[f"{split}/{INST2VEC}"] if INST2VEC in config.parts else None
            rows = slice(None) if vectors is None else np.isfinite(vectors).all(axis=1)
            spectra = Spectra(data[f"{split}/{COUNTS}"][rows, : 1 + count])
            self._splits[split] = (
                spectra,
                Labels(data[f"{split}/{LABELS}"][rows]),
                vectors if vectors is None else vectors[rows],
            )
        self.stored = {PROBES: data[PROBES][:count], INPUTS: np.frombuffer(" ".join(config.parts).encode(), np.uint8)}
        if "pq-bert" in config.parts:
            self._begin_pq_bert(self._splits["train"][0], count)

    def _begin_pq_bert(self, spectra: Spectra, probes: int) -> None:
        from passlab.agents.embeddings.networks import PqBert, fit_centroids
        from passlab.agents.encoders.trainer import Trainer, tensor

        config, reactions = self.config, spectra.reactions(self.config.relative)
        centroids = fit_centroids(reactions[spectra.present], config.subvectors, config.centroids, self.seed)
        self._codes, self._present = tensor(quantise(reactions, centroids)), tensor(spectra.present)
        self.trainer = Trainer(lambda: PqBert(config.encoder, centroids, probes), config, self.seed)
        self.stored |= self.trainer.module.encoder.describe() | {
            CENTROIDS: centroids,
            RELATIVE: np.array(config.relative),
        }

    @property
    def finished(self) -> bool:
        return "mean" in self.stored

    def _embed(self, split: str, parts: Sequence[str] = ()) -> Matrix:
        spectra, _, vectors = self._splits[split]
        return Model(self.weights()).embed(spectra, vectors, parts)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.embeddings.networks import fit_heads

        config = self.config
        if hasattr(self, "trainer") and not self.trainer.finished:
            loss = self.trainer.module.loss
            return {
                "loss": self.trainer.epoch(
                    len(self._codes), lambda n, _: loss(self._codes[n], self._present[n], config.masked)
                )
            }
        embeddings = self._embed("train")
        read = self._embed("train", config.inputs).shape[1] if config.also else embeddings.shape[1]
        self.stored |= fit_heads(embeddings, read, self._splits["train"][1], config.heads, self.seed)
        return {}

    def _predict(self, split: str) -> tuple[Matrix, Matrix]:
        (spectra, _, _), known = self._splits[split], self._splits["train"][1]
        if self.config.head == "perceptron":
            return Model(self.weights()).predict(spectra, self._embed(split))
        votes = (known.best * known.improvable[:, None]).astype(np.float32)
        if self.config.head == "majority":
            return np.tile(votes.mean(0), (len(spectra.counts), 1)), np.full(
                len(spectra.counts), np.median(known.oz_benefit)
            )
        from sklearn.neighbors import NearestNeighbors

        read = (self._embed(name, self.config.inputs) for name in ("train", split))
        train, wanted = (each / self.stored["deviation"][: each.shape[1]] for each in read)
        near = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(train).kneighbors(wanted, return_distance=False)
        return votes[near].sum(1) + votes.mean(0), np.median(known.oz_benefit[near], axis=1)

    def _errors(self, split: str) -> Matrix:
        """The squared error of quantisation in each feature of each reaction."""
        spectra, centroids = self._splits[split][0], self.stored[CENTROIDS]
        reactions = spectra.reactions(self.config.relative)[spectra.present]
        errors: Matrix = np.square(
            centroids[np.arange(len(centroids)), quantise(reactions, centroids)].reshape(reactions.shape) - reactions
        )
        return errors

    def assess(self, thorough: bool) -> Mapping[str, float]:
        metrics: dict[str, float] = {}
        for split, (spectra, labels, _) in self._splits.items() if self.finished else ():
            scores = labels.score(*self._predict(split)) | {"programs": len(spectra.counts)}
            scores |= {"reconstruction_mse": float(self._errors(split).mean())} if CENTROIDS in self.stored else {}
            metrics |= {f"{split}/{name}": value for name, value in scores.items()}
        return metrics

    def training_state(self) -> Arrays:
        return super().training_state() if hasattr(self, "trainer") else {}

    def load_training_state(self, state: Arrays) -> None:
        if state:
            super().load_training_state(state)

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.embeddings import figures

        if self.finished and CENTROIDS in self.stored:
            split = "validation" if "validation" in self._splits else "train"
            figures.plot_reconstruction(folder / "reconstruction.png", self._errors(split), self.config.subvectors)
            figures.plot_map(folder / "embeddings.png", self._embed(split), self._splits[split][1], self.seed)
