"""CompilerGym as its users drive it. Runs under CompilerGym's own Python, for rival.py."""

import hashlib
import sys
import time
from multiprocessing.connection import Connection
from statistics import median

import compiler_gym
from compiler_gym.datasets import Benchmark


class Side:
    def __init__(self):
        self.env, self.benchmarks = None, {}

    def reset(self, bitcode, observation="Autophase"):
        if bitcode not in self.benchmarks:
            uri = f"benchmark://bench/{hashlib.sha256(bitcode).hexdigest()}"
            self.benchmarks[bitcode] = Benchmark.from_file_contents(uri, bitcode)
        benchmark = self.benchmarks[bitcode]
        self.env = self.env or compiler_gym.make("llvm-v0", benchmark=benchmark, reward_space="IrInstructionCountOz")
        return self.env.reset(benchmark=benchmark, observation_space=observation).tolist()

    def multistep(self, actions):
        observation, reward, done, _ = self.env.multistep(actions)
        return observation.tolist(), reward, done

    def episode(self, bitcode, actions):
        """Seconds for the reset, seconds for the steps, and the last observation."""
        began = time.perf_counter()
        self.reset(bitcode)
        stepping = time.perf_counter()
        for action in actions:
            observation, *_ = self.env.step(action)
        return stepping - began, time.perf_counter() - stepping, observation.tolist()

    def time_forks_and_graphs(self, bitcode, prefix, branches):
        """The seconds of what environment.py compares."""
        self.reset(bitcode)
        self.env.multistep(prefix)
        seconds = {"fork": [], "fork and step": [], "Programl": [], "ProgramlJson": []}
        for action in branches:
            began = time.perf_counter()
            with self.env.fork() as fork:
                seconds["fork"].append(time.perf_counter() - began)
                fork.step(action)
                seconds["fork and step"].append(time.perf_counter() - began)
            for space in ("Programl", "ProgramlJson"):
                began = time.perf_counter()
                self.env.observation[space]
                seconds[space].append(time.perf_counter() - began)
        return {name: (median if name == "fork and step" else min)(each) for name, each in seconds.items()}


def main():
    connection, side = Connection(int(sys.argv[1])), Side()
    while True:
        method, *arguments = connection.recv()
        connection.send(getattr(side, method)(*arguments))


if __name__ == "__main__":
    main()
