"""passlab from Python."""

from passlab.experiments.optimizing import Answer, optimize
from passlab.experiments.predicting import Prediction, embed, predict
from passlab.programs.invocations import InvocationConfig

__all__ = ["Answer", "InvocationConfig", "Prediction", "embed", "optimize", "predict"]
