import numpy as np
import numpy.typing as npt

class Error(Exception): ...
class UsageError(Error, ValueError): ...

class Tensor:
    type: str
    shape: list[int]
    data: bytes
    def __init__(self, name: str, type: str, shape: list[int], data: npt.NDArray[np.uint8]) -> None: ...

class Source:
    def __init__(self, path: bytes, contents: npt.NDArray[np.uint8] | None) -> None: ...

class Report:
    status: int
    text: str
    json: str
    model: bytes

class Port:
    name: bytes
    alias: bytes
    type: str
    shape: list[int]
    scale: float
    zero_point: int

# Their other attributes are set by name, from keywords.
class RunOptions: ...

class ConvertOptions:
    run: RunOptions

class CompareOptions:
    run: RunOptions

class Model:
    @staticmethod
    def open(source: Source, options: RunOptions, signature: str) -> Model: ...
    def input_ports(self) -> list[Port]: ...
    def output_ports(self) -> list[Port]: ...
    def run(self, inputs: list[Tensor]) -> list[Tensor]: ...

def convert(source: Source, destination: bytes | None, options: ConvertOptions) -> Report: ...
def is_onnx(source: Source) -> bool: ...
def check(source: Source, options: ConvertOptions) -> Report: ...
def compare(first: Source, second: Source, options: CompareOptions) -> Report: ...
def inspect(source: Source, lists_all: bool, signature: str) -> Report: ...
