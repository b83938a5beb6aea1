"""passlab from Python."""

from passlab.apps.optimize.optimize import Answer, optimize
from passlab.apps.predict import Prediction, embed, predict
from passlab.apps.shrink.outputs import Shrunk
from passlab.apps.shrink.shrink import shrink
from passlab.programs.invocations import InvocationConfig

__all__ = ["Answer", "InvocationConfig", "Prediction", "Shrunk", "embed", "optimize", "predict", "shrink"]
