"""passlab from Python."""

from passlab.experiments.optimizing import Answer, optimize
from passlab.experiments.predicting import Prediction, embed, predict
from passlab.experiments.shrinking.outputs import Shrunk
from passlab.experiments.shrinking.shrinking import shrink
from passlab.programs.invocations import InvocationConfig

__all__ = ["Answer", "InvocationConfig", "Prediction", "Shrunk", "embed", "optimize", "predict", "shrink"]
