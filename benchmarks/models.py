"""The CPU time of the shipped models on new programs. Targets: an O4 rollout under 1 s for 1,000 instructions, and an
embedding within 0.2 s for 600.
"""

import time
from functools import partial
from statistics import median

from passlab.agents.embeddings import spectra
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
    model.embed(spectra.Spectra(pool.run([Job(partial(spectra.run_probes, model.probes), program)])[0].unwrap()[None]))


with Sandbox() as sandbox:
    programs = load_programs(["sources-validation"], sandbox)
    for work, size in ((rollout, 1000), (embedding, 600)):
        times = []
        for program in sorted(programs, key=lambda program: abs(program.instructions - size))[:20]:
            began = time.process_time()
            work(program, pool := MeteredPool(sandbox))
            times.append(time.process_time() - began + pool.cpu_seconds)
        print(f"{work.__name__} at about {size} instructions: median {median(times):.3f} s, most {max(times):.3f} s")
