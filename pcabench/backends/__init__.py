"""The backend protocol, the registry, and one file a backend."""

from pcabench.backends.protocol import Backend, Ladder, Options, Problem, Training
from pcabench.engine.records import Decomposition, LinearModel

__all__ = ["Backend", "Decomposition", "Ladder", "LinearModel", "Options", "Problem", "Training"]
