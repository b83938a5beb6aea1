"""Embeds programs by their behaviour, and predicts from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller

import numpy as np
from numpy.typing import NDArray

from passlab import progress
from passlab.agents.embeddings import spectra
from passlab.agents.embeddings.model import Model
from passlab.cluster.pools import widest_pool
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.loading import load_and_report
from passlab.compilers.passes import names_of
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError, PasslabError
from passlab.experiments.policies import find_weights
from passlab.programs.program import Program
from passlab.programs.sources import ProgramNames, find_sources
from passlab.sandbox.local_pool import LocalPool

SHIPPED = "pq-bert"
_SECONDS_PER_INSTRUCTION = 2e-4
_FIRST_PROGRAMS = 64  # for each sandbox
_LARGEST_WHOLE = 100_000
"""A program of more instructions is probed on a sample of its functions."""
_SAMPLE_INSTRUCTIONS = 20_000


@dataclass(frozen=True)
class Prediction:
    program: str
    best_passes: list[str] = field(default_factory=list)
    """The five likeliest to remove the most instructions when run alone, best first."""
    oz_benefit: float | None = None
    """The percentage of its instructions that -Oz would remove."""
    failed_probes: int = 0
    error: str = ""
    embedding: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)


def _model(name: str) -> Model:
    spec, weights, *_ = find_weights(name)
    options = spec.dump()
    if spec.name != SHIPPED or "mean" not in weights:
        raise InputError(f"{name} is not a finished run of pq-bert: give the last step of `passlab run embeddings`")
    if options["head"] != "perceptron" or "inst2vec" in options["inputs"] + options["also"]:
        raise InputError(f"{name} is a baseline that cannot predict by itself: give a run with the perceptron head")
    return Model(weights)


def _to_probe(program: Program, pool: Pool) -> Program:
    """The program, or a sample of it. Reactions are relative, so a sample has much the same as the whole."""
    if program.instructions <= _LARGEST_WHOLE:
        return program
    [sample] = pool.run([Job(methodcaller("sample", _SAMPLE_INSTRUCTIONS), program)])
    return sample.value or program


def predict(programs: ProgramNames, *, model: str = SHIPPED, flags: Sequence[str] = ()) -> list[Prediction]:
    """A prediction for each program, in order. It runs the probes, and neither -Oz nor any pass alone.

    Raises InputError for a bad file that is named by itself. One in a folder gets a prediction with an `error`.
    """
    sources = [replace(source, may_be_empty=True) for source in find_sources(programs, flags)]
    with LocalPool(expected_jobs=len(sources)) as local:
        trained = _model(model)
        loaded, faults = load_and_report(sources, local)
        loaded = [_to_probe(program, local) for program in loaded]
        found = {source.uri: Prediction(source.name, error=fault) for source, fault in faults.items()}
        instructions = sum(program.instructions for program in loaded)
        with widest_pool(local, SetupConfig(), _SECONDS_PER_INSTRUCTION * instructions) as pool:
            for part in progress.in_parts("Predicting", loaded, _FIRST_PROGRAMS * pool.size):
                measured = spectra.measure(trained.probes, part, pool)
                embeddings = trained.embed(measured)
                scores, benefits = trained.predict(measured, embeddings)
                for row, program in enumerate(part):
                    best = names_of(np.argsort(-scores[row], kind="stable")[:5])
                    failed = int((~measured.present[row]).sum())
                    found[program.uri] = (
                        Prediction(program.name, best, round(float(benefits[row]), 2), failed, "", embeddings[row])
                        if failed < len(trained.probes)
                        else Prediction(program.name, failed_probes=failed, error="LLVM failed on it in every probe")
                    )
    return [found[source.uri] for source in sources]


def embed(programs: ProgramNames, *, model: str = SHIPPED, flags: Sequence[str] = ()) -> NDArray[np.float32]:
    """A row for each program, in order. Raises PasslabError if one of them cannot be embedded."""
    predictions = predict(programs, model=model, flags=flags)
    for prediction in predictions:
        if prediction.error:
            raise PasslabError(f"{prediction.program}: {prediction.error}")
    return np.array([prediction.embedding for prediction in predictions], np.float32)
