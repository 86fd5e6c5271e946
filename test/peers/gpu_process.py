"""Runs a model on LiteRT's GPU accelerator, in float32 and with no CPU to fall back on."""

import os

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import GpuOptions, HardwareAccelerator, Options
from isolated import isolated

# SwiftShader, a software Vulkan driver, as Debian's chromium package ships it.
os.environ.setdefault("VK_ICD_FILENAMES", "/usr/lib/chromium/vk_swiftshader_icd.json")


def infer(model, inputs, like):
    options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True))
    compiled = CompiledModel.from_buffer(model, options=options)
    assert compiled.is_fully_accelerated(), "not wholly on the GPU"
    sources, results = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for buffer, array in zip(sources, inputs, strict=True):
        buffer.write(array)
    compiled.run_by_index(0, sources, results)
    infer.alive = compiled, sources, results  # tearing them down can crash
    return [buffer.read(y.size, y.dtype).reshape(y.shape) for buffer, y in zip(results, like, strict=True)]


def run_gpu(model, inputs, like):
    """`like` has the outputs' shapes and types."""
    return isolated(infer, model, inputs, like, seconds=120)
