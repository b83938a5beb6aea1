"""passlab from Python."""

from passlab.experiments.optimizing import Answer, optimize
from passlab.programs.invocations import InvocationConfig

__all__ = ["Answer", "InvocationConfig", "optimize"]
