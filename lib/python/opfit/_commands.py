import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._onnx_runtime import expected_keywords
from ._values import Array, Path, Samples, Source, filled, sample_keywords, set_keyword, source_of, tensor_of


class Report(dict[str, Any]):
    """What the command prints with --json or --report. `str()` gives its text."""

    def __init__(self, native: _native.Report) -> None:
        super().__init__(json.loads(native.json))
        self.text = native.text
        self.model = native.model  # the output of a conversion without a destination

    def __str__(self) -> str:
        return self.text


class RefusalError(_native.Error):
    """Nothing was written, and `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class DoesNotFit(RefusalError):
    """The command's status 3."""


class ResultsDiffer(RefusalError):
    """The command's status 4."""


def convert(
    source: Source,
    destination: Path | None = None,
    *,
    target: Path | None = None,
    strict: bool = False,
    verify: bool = False,
    exact: bool = False,
    optimize: bool = False,
    to: str | None = None,
    opset: int | None = None,
    channels_first: bool = False,
    channels_last: bool = False,
    quantize: str | None = None,
    calibration: Samples | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    photo_fit: str | None = None,
    bgr: bool = False,
    min_snr: float | None = None,
    min_agreement: float | None = None,
    truth: Path | None = None,
    precision: str | Sequence[str] | None = None,
    per_tensor: bool = False,
    feedback: str | Sequence[str] | None = None,
    signature: str | None = None,
    state: str | None = None,
    from_: str | Sequence[str] | None = None,
    until: str | Sequence[str] | None = None,
    input_shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    input_type: str | None = None,
    output_type: str | None = None,
    io_int32: bool = False,
    keep_custom: str | Sequence[str] | None = None,
    runtime_version: str | None = None,
    max_arena: int | str | None = None,
    max_flash: int | str | None = None,
    strip: bool = False,
    metadata: bool = False,
    labels: Path | None = None,
    fold_preprocessing: bool = False,
    rename_output: Mapping[str, str] | None = None,
    output_order: Sequence[str] | None = None,
    only: str | Sequence[str] | None = None,
    input: Path | Sequence[Path] | None = None,
    expected: Path | None = None,
    tolerance: float | None = None,
    steps: int | None = None,
    threads: int | None = None,
    isa: str | None = None,
    rounding: str | None = None,
    memory_limit: int | None = None,
    loop_limit: int | None = None,
    work_limit: float | None = None,
) -> Report:
    """As `opfit convert`. Without a destination, the report's `model` has the output: TFLite, unless `to` is given.

    With `verify`, the conversion of an ONNX model is also compared with ONNX Runtime, if that is installed.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("source", "destination", "calibration")}
    keywords |= expected_keywords(source, keywords)
    with sample_keywords("calibration", calibration) as samples:
        options = filled(_native.ConvertOptions(), keywords | samples)
        done = _native.convert(source_of(source), None if destination is None else os.fsencode(destination), options)
    if done.status != 0:
        raise (DoesNotFit if done.status == 3 else ResultsDiffer)(Report(done))
    return Report(done)


def check(
    source: Source, target: Path | None = None, *, calibration: Samples | None = None, **keywords: object
) -> Report:
    """As `opfit check`, with the keywords of `convert`. A model that does not fit is no error."""
    with sample_keywords("calibration", calibration) as samples:
        options = filled(_native.ConvertOptions(), keywords | {"target": target} | samples)
        return Report(_native.check(source_of(source), options))


def verify(first: Source, second: Source, input: Samples | None = None, **keywords: object) -> Report:
    """As `opfit verify`. If the models differ, it raises ResultsDiffer."""
    with sample_keywords("input", input) as samples:
        done = _native.verify(source_of(first), source_of(second), filled(_native.VerifyOptions(), keywords | samples))
    if done.status != 0:
        raise ResultsDiffer(Report(done))
    return Report(done)


def bench(
    source: Source, *arrays: Array, signature: str = "", runs: int = 0, profile: bool = False, **keywords: object
) -> Report:
    """As `opfit bench`, on these inputs or on random ones."""
    options = _native.RunOptions()
    for name, value in keywords.items():
        set_keyword(options, name, value)
    model = _native.Model.open(source_of(source), options, signature)
    return Report(model.bench([tensor_of(array) for array in arrays], runs, profile))


def compare(
    first: Source,
    second: Source,
    input: Samples | None = None,
    *,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    photo_fit: str | None = None,
    bgr: bool = False,
    truth: Path | None = None,
    rounding: str | tuple[str, str] | None = None,
    threads: int | None = None,
    signature: str | None = None,
) -> Report:
    """As `opfit compare`."""
    own, other = rounding if isinstance(rounding, tuple) else (rounding, None)
    keywords: dict[str, object] = {"mean": mean, "std": std, "rounding": own, "second_rounding": other}
    keywords |= {"threads": threads, "signature": signature, "photo_fit": photo_fit, "bgr": bgr, "truth": truth}
    with sample_keywords("input", input) as samples:
        options = filled(_native.CompareOptions(), keywords | samples)
        return Report(_native.compare(source_of(first), source_of(second), options))


def inspect(source: Source, *, signature: str = "") -> Report:
    """As `opfit inspect`, with every tensor and operator."""
    return Report(_native.inspect(source_of(source), True, signature))
