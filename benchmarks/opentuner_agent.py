"""OpenTuner as an agent for `passlab shrink`, so that it gets the same files, options, checks and time as the descent.

It runs its default ensemble of techniques, and its first configuration is the plain size level.
"""

import logging
from collections import defaultdict
from functools import partial

from passlab.agents.agent import Agent
from passlab.agents.descent.agent import OPTION_TOOLCHAINS, SIZE_POWER, DescentConfig
from passlab.builds.choices import combined, subject
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.measure.replay import Proposal
from passlab.system.clock import cpu_seconds


def tune(seconds, graph):
    import opentuner
    from opentuner import api, tuningrunmain
    from opentuner.measurement.interface import DefaultMeasurementInterface

    tuningrunmain.init_logging = partial(logging.disable, logging.WARNING)  # It would write a log into the build.
    end = cpu_seconds() + seconds
    builder = graph.builder
    values = defaultdict(lambda: [""])
    for choice in builder.menu:
        values[subject(choice)].append(choice)
    space = opentuner.ConfigurationManipulator([opentuner.EnumParameter(*each) for each in values.items()])
    arguments = opentuner.default_argparser().parse_args(["--database=sqlite://", "--no-dups"])
    interface = DefaultMeasurementInterface(args=arguments, manipulator=space)
    interface.seed_configurations = lambda: [dict.fromkeys(values, "")]
    run = api.TuningRunManager(interface, arguments)
    best = (builder.baseline.size * 2, ())
    while cpu_seconds() < end:
        wanted = run.get_next_desired_result()
        if wanted is None:
            continue
        choices = combined(filter(None, wanted.configuration.data.values()))
        try:
            size = builder.cost(choices)
        except PassError:
            run.report_result(wanted, opentuner.Result(state="ERROR", time=float("inf")))
            continue
        run.report_result(wanted, opentuner.Result(time=size))
        best = min(best, (size, choices))
    return graph.actions.numbers_of(best[1])


class OpenTuner(Agent[DescentConfig]):
    Config = DescentConfig
    toolchains = OPTION_TOOLCHAINS

    def solve(self, programs):
        weights = [program.instructions**SIZE_POWER for program in programs]
        seconds_per_weight = self.config.budget * len(programs) / sum(weights)
        pairs = zip(programs, weights, strict=True)
        outcomes = self.pool.run(
            [Job(partial(tune, seconds_per_weight * weight), program) for program, weight in pairs]
        )
        return [Proposal(outcome.unwrap(), outcome.cpu_seconds, outcome.passes) for outcome in outcomes]
