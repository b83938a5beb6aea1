"""CompilerGym, and the neuroevolution paper's design on top of it: a Ray actor around each environment.

CompilerGym cannot share an interpreter with Ray, so an actor reaches its environment through a pipe.
"""

import subprocess
from multiprocessing import Pipe
from pathlib import Path

import numpy as np

from passlab.agents.evolution import policy
from passlab.compilers.compilergym.installation import python_command
from passlab.compilers.episodes import Episode
from passlab.compilers.features import AUTOPHASE_NAMES, SIZE


class CompilerGym:
    def __init__(self):
        self._connection, theirs = Pipe()
        command = [*python_command(Path(__file__).with_name("compilergym_side.py")), str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stderr=subprocess.DEVNULL)

    def call(self, *message):
        self._connection.send(message)
        return self._connection.recv()

    def close(self):
        self._process.kill()
        self._process.wait()

    def costs(self, config, population, bitcodes):
        """Each individual's final instruction count on each program."""
        return [[self._play(config, parameters, bitcode) for bitcode in bitcodes] for parameters in population]

    def _play(self, config, parameters, bitcode):
        layers, features = policy.layers_of(config, parameters), np.zeros(SIZE, np.int32)
        counts = self.call("reset", bitcode, "InstCount")
        episode = Episode(config, counts[0])
        while not (episode.terminated or episode.truncated):
            features[len(AUTOPHASE_NAMES) :] = counts
            actions = policy.choose(layers, episode.observe(features), config.top_k)
            after, _, failed = self.call("multistep", actions)
            if failed:
                break
            counts = after
            episode.record(actions, counts[0])
        return counts[0]
