"""Converts, repairs and quantises TFLite, Circle and ONNX models. Keywords have the names of the command's flags."""

from importlib.metadata import version

from ._commands import DoesNotFit, Report, ResultsDiffer, bench, check, compare, convert, inspect, verify
from ._model import Model, Port
from ._native import Error, UsageError

__version__ = version("opfit")
__all__ = [
    "DoesNotFit",
    "Error",
    "Model",
    "Port",
    "Report",
    "ResultsDiffer",
    "UsageError",
    "bench",
    "check",
    "compare",
    "convert",
    "inspect",
    "verify",
]
