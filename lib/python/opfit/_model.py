import threading
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from . import _native
from ._values import Array, Source, set_keyword, source_of, tensor_of


@dataclass(frozen=True)
class Port:
    """An input or output. A quantised value q stands for scale * (q - zero_point)."""

    name: str
    alias: str  # in the signature, if there is one
    type: str
    shape: tuple[int, ...]  # -1 where it is dynamic
    scale: float
    zero_point: int


def port_of(port: _native.Port) -> Port:
    name, alias = (text.decode(errors="replace") for text in (port.name, port.alias))
    return Port(name, alias, port.type, tuple(port.shape), port.scale, port.zero_point)


class Model:
    """Runs a model on opfit's own runtime. Its variables last from run to run."""

    def __init__(
        self,
        source: Source,
        *,
        signature: str = "",
        threads: int | None = None,
        rounding: str | None = None,
        isa: str | None = None,
    ) -> None:
        options = _native.RunOptions()
        for name, value in (("threads", threads), ("rounding", rounding), ("isa", isa)):
            set_keyword(options, name, value)
        self._model = _native.Model.open(source_of(source), options, signature)
        self._lock = threading.Lock()
        self.signatures = self._model.signatures()
        self._list_ports()

    def _list_ports(self) -> None:
        self.inputs = [port_of(port) for port in self._model.input_ports()]
        self.outputs = [port_of(port) for port in self._model.output_ports()]

    def run(self, /, *arrays: npt.ArrayLike, **named: npt.ArrayLike) -> list[Array]:
        """Takes the inputs in order or by name, in the model's own types, and gives the outputs in order."""
        given = list(arrays)
        for port in self.inputs[len(given) :]:
            if port.alias not in named and port.name not in named:
                raise _native.UsageError(f"input {port.alias or port.name!r} is missing")
            given.append(named.pop(port.alias if port.alias in named else port.name))
        if named:
            raise _native.UsageError(f"there is no further input {next(iter(named))!r}")
        with self._lock:
            results = self._model.run([tensor_of(array) for array in given])
        return [np.frombuffer(result.data, result.type).reshape(result.shape).copy() for result in results]

    __call__ = run

    def feed_back(self, output: str, input: str, first: npt.ArrayLike | None = None) -> None:
        """Makes an output the next run's input, as for a KV cache. `run` then leaves both out."""
        with self._lock:
            self._model.feed_back(output, input, None if first is None else tensor_of(first))
            self._list_ports()

    def reset(self) -> None:
        """Puts the variables, and what is fed back, back to their first values, as for a new stream."""
        with self._lock:
            self._model.reset()
