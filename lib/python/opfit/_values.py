"""Turns what users pass into what the library takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from . import _native

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview
Array: TypeAlias = npt.NDArray[Any]
# One array, or one for each input, in order or by name.
Sample: TypeAlias = Array | Sequence[Array] | Mapping[str, Array]
Samples: TypeAlias = Path | Array | Mapping[str, Array] | Iterable[Sample]
Options = TypeVar("Options", _native.ConvertOptions, _native.CompareOptions, _native.VerifyOptions)

REPEATED = {"keep_custom", "from_", "until", "input", "mean", "std", "precision", "feedback"}
REPEATED |= {"rename_output", "output_order", "only"}


def source_of(source: Source) -> _native.Source:
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.Source(b"<bytes>", np.frombuffer(source, np.uint8))
    return _native.Source(os.fsencode(source), None)


def tensor_of(value: npt.ArrayLike, name: str = "") -> _native.Tensor:
    array = np.asarray(value)
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return _native.Tensor(name, array.dtype.name, list(array.shape), native.reshape(-1).view(np.uint8))


def tensors_of(sample: Sample) -> list[_native.Tensor]:
    if isinstance(sample, Mapping):
        return [tensor_of(array, name) for name, array in sample.items()]
    return [tensor_of(array) for array in sample] if isinstance(sample, list | tuple) else [tensor_of(sample)]


def save_sample(path: str, sample: Sample) -> None:
    arrays: Mapping[str, Any] = (
        sample
        if isinstance(sample, Mapping)
        else {f"arr_{i}": array for i, array in enumerate(sample if isinstance(sample, list | tuple) else [sample])}
    )
    np.savez(path, **arrays)


@contextmanager
def sample_keywords(path_keyword: str, samples: Samples | None) -> Iterator[dict[str, object]]:
    """Samples that are not in memory yet go to temporary files, since each is needed several times."""
    if samples is None or isinstance(samples, str | os.PathLike):
        yield {path_keyword: samples}
    elif isinstance(samples, np.ndarray | Mapping):
        yield {"samples": [tensors_of(samples)]}
    elif isinstance(samples, list | tuple) and samples:
        yield {"samples": [tensors_of(item) for item in samples]}
    else:
        with tempfile.TemporaryDirectory(prefix="opfit-") as folder:
            for number, item in enumerate(samples):
                save_sample(os.path.join(folder, f"item_{number:09}.npz"), item)
            if not os.listdir(folder):
                raise _native.UsageError(f"{path_keyword} has no samples")
            yield {path_keyword: folder}


def plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def set_keyword(options: object, name: str, given: object) -> None:
    if (value := plain(given)) is None:
        return
    if name == "rename_output" and isinstance(value, Mapping):
        value = [f"{old}={new}" for old, new in value.items()]
    if name in REPEATED:
        value = [plain(item) for item in value] if isinstance(value, list | tuple) else [value]
    if name == "input_shape" and not isinstance(value, Mapping):
        value = {"": value}
    if name in ("max_arena", "max_flash"):
        value = str(value)
    if name == "run" or not hasattr(options, name):
        raise TypeError(f"there is no keyword {name!r}")
    try:
        setattr(options, name, value)
    except TypeError:
        raise TypeError(f"{name} cannot be {given!r}") from None


def filled(options: Options, keywords: Mapping[str, object]) -> Options:
    for name, value in keywords.items():
        set_keyword(options.run if hasattr(options.run, name) else options, name, value)
    return options
