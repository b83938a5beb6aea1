"""Trains a prior over operations on generated functions, and times the search with it and with the fixed chances.

python benchmarks/synthesis_prior.py [SECONDS] [SEEDS] [NAME ...]

The prior reads a function's results, and says how likely each operation is to be in its code. passlab would only
ship it if it shortened the time to a solution.
"""

import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from passlab.sandbox.sandbox import Sandbox
from passlab.synthesis.cases import Cases
from passlab.synthesis.definitions.reader import read_definition
from passlab.synthesis.functions import Builder
from passlab.synthesis.inputs import draw_inputs
from passlab.synthesis.operations import ARITHMETIC, COMPARISONS, SHIFTS
from passlab.synthesis.search.vocabulary import OPERATION_CHANCES
from synthesis import LIMITS, known_lengths, run_passlab

NAMES = list(OPERATION_CHANCES)
FILES = [Path(__file__).with_name(name) for name in ("bit_tricks.c", "more_bit_tricks.c")]
GENERATED = 4000


def generate(random):
    """A function of two to seven random instructions, each of which uses the one before."""
    builder = Builder([32] * random.integers(1, 4))
    values = list(builder.arguments)
    names = [*ARITHMETIC, *COMPARISONS]
    chances = np.array([OPERATION_CHANCES[name] for name in names])
    for name in random.choice(names, random.integers(2, 8), p=chances / chances.sum()).tolist():
        constant = random.integers(1, 32) if name in SHIFTS else random.choice([1, -1, 0, random.integers(2**32)])
        uses_constant = random.random() < (0.8 if name in SHIFTS else 0.3)
        other = builder.constant(int(constant), 32) if uses_constant else int(random.choice(values))
        result = builder.apply(name, values[-1], other)
        if name in COMPARISONS:
            result = builder.apply("select", result, *random.choice(values, 2).tolist())
        values.append(result)
    return builder.function(values[-1])


def features(function, inputs):
    """How the result resembles the first argument, and where it changes when one bit of an argument does."""
    results = function(inputs)
    first = inputs[:, 0]
    found = [
        np.mean(test) for test in (results == first, results < first, results & ~first == 0, ~results & first == 0)
    ]
    found += [len(np.unique(results)) / len(results), np.bitwise_count(results).mean() / function.width]
    for column in (0, -1):
        places = np.arange(len(inputs), dtype=np.uint64) % function.parameters[column]
        flipped = inputs.copy()
        flipped[:, column] ^= 1 << places
        changes = function(flipped) ^ results
        below = changes & (1 << places) - 1
        found += [np.mean(test) for test in (changes == 0, changes == 1 << places, below != 0, changes >> places > 1)]
        found += [np.bitwise_count(changes).mean(), np.bitwise_count(changes).std()]
    return found


def train(random):
    functions = [generate(random) for _ in range(GENERATED)]
    inputs = {count: draw_inputs([32] * count, 256, (), random) for count in (1, 2, 3)}
    seen = np.array([features(function, inputs[len(function.parameters)]) for function in functions])
    used = np.array([[any(node.operation == name for node in f.nodes) for name in NAMES] for f in functions], float)
    model = ExtraTreesRegressor(40, min_samples_leaf=8, oob_score=True, bootstrap=True, random_state=0).fit(seen, used)
    print(f"The prior explains {model.oob_score_:.0%} of the variance in which operations a generated function has")
    return model, used.mean(axis=0)


def chances_for(specification, model, frequencies, random):
    """The fixed chances, with each one's odds scaled by how much likelier than usual the prior finds it."""
    [predicted] = model.predict([features(specification.result, Cases.draw(specification, 256, random).inputs)])
    fixed = np.array(list(OPERATION_CHANCES.values()))
    odds = fixed / (1 - fixed) * (predicted + 0.01) / (frequencies + 0.01)
    return dict(zip(NAMES, odds / (1 + odds), strict=True))


def main(seconds=60, seeds=3, *names):
    random = np.random.default_rng(0)
    model, frequencies = train(random)
    ratios = []
    with Sandbox(LIMITS) as sandbox:
        for file in FILES:
            for name, known in known_lengths(file).items():
                if names and name not in names:
                    continue
                definition = read_definition(file, name)
                run_passlab(definition, known, sandbox, 0, 0)  # The kernels are loaded before any clock starts.
                times = []
                for chances in (OPERATION_CHANCES, chances_for(definition.specification, model, frequencies, random)):
                    runs = (
                        run_passlab(definition, known, sandbox, float(seconds), s, chances) for s in range(int(seeds))
                    )
                    times.append(geometric_mean(spent for _, spent in runs))
                ratios.append(times[1] / times[0])
                print(
                    f"{name}: {times[0]:.2f} s with the fixed chances, and {times[1]:.2f} s with the prior", flush=True
                )
    print(f"With the prior the search takes {geometric_mean(ratios):.2f}x the time")


if __name__ == "__main__":
    main(*sys.argv[1:])
