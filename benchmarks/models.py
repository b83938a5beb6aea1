"""Measures the shipped O4 policy and embedding model.

`python benchmarks/models.py` gives their CPU time on new programs. The targets are under 1 s for a rollout on 1,000
instructions, and 0.2 s for an embedding of 600.

`python benchmarks/models.py SUITE...` gives the accuracy of `passlab predict` on those programs.
"""

import sys
import time
from functools import partial
from statistics import median

import numpy as np

from passlab.agents.embeddings import spectra
from passlab.agents.embeddings.labels import Labels, measure_labels
from passlab.agents.embeddings.model import Model
from passlab.compilers.jobs import Job
from passlab.compilers.loading import load_programs
from passlab.experiments.policies import find_policy, find_weights
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox


def rollout(program, pool):
    find_policy("o4").build(pool, 0).solve([program])


def embedding(program, pool):
    model = Model(find_weights("pq-bert").weights)
    [outcome] = pool.run([Job(partial(spectra.run_probes, model.probes), program)])
    model.embed(spectra.Spectra(outcome.unwrap()[None]))


def print_times(sandbox):
    programs = load_programs(["sources-validation"], sandbox)
    for work, size in ((rollout, 1000), (embedding, 600)):
        times = []
        for program in sorted(programs, key=lambda program: abs(program.instructions - size))[:20]:
            pool = MeteredPool(sandbox)
            began = time.process_time()
            work(program, pool)
            times.append(time.process_time() - began + pool.cpu_seconds)
        print(f"{work.__name__} at about {size} instructions: median {median(times):.3f} s, most {max(times):.3f} s")


def print_accuracy(suites, sandbox):
    programs = load_programs(suites, sandbox)
    model = Model(find_weights("pq-bert").weights)
    measured = spectra.measure(model.probes, programs, sandbox)
    outcomes = sandbox.run([Job(measure_labels, program) for program in programs])
    labels = Labels(np.array([outcome.unwrap() for outcome in outcomes]))
    scores = labels.score(*model.predict(measured, model.embed(measured)))
    print(f"{len(programs)} programs:", ", ".join(f"{name} {value:.2f}" for name, value in scores.items()))


with Sandbox() as sandbox:
    if sys.argv[1:]:
        print_accuracy(sys.argv[1:], sandbox)
    else:
        print_times(sandbox)
