"""Writes the ONNX models here: a small image model with ONNX Runtime's results, and the fuzzer's first inputs."""

import sys
from pathlib import Path

import numpy as np
import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "peers"))

from onnx_import import model_of, noise, run_onnxruntime

HERE = Path(__file__).parent
MODELS = {
    "cnn": model_of(
        """cnn (float[batch,3,16,12] image) => (float[batch,5] scores, float[batch,4,8,6] features) {
            wide = Conv<pads=[1,1,1,1]>(image, filter, bias)
            active = Relu(wide)
            features = MaxPool<kernel_shape=[2,2], strides=[2,2]>(active)
            mean = GlobalAveragePool(features)
            flat = Flatten(mean)
            logits = Gemm(flat, weights)
            scores = Softmax(logits)
        }""",
        filter=noise(4, 3, 3, 3) / 5,
        bias=noise(4, seed=1),
        weights=noise(4, 5, seed=2),
    ),
    "tokens": model_of(
        """tokens (int64[1,length] ids) => (y, best) {
            rows = Gather(table, ids)
            normal = LayerNormalization(rows, gain)
            shape = Shape(normal)
            front = Slice(shape, zero, two)
            heads_shape = Concat<axis=0>(front, two, two)
            heads = Reshape(normal, heads_shape)
            turned = Transpose<perm=[0,1,3,2]>(heads)
            product = MatMul(heads, turned)
            y = ReduceMean(product, two)
            best = ArgMax<axis=-1>(normal)
        }""",
        table=noise(6, 4),
        gain=noise(4),
        zero=[0],
        two=[2],
    ),
    "signal": model_of(
        """signal (float[1,2,9] x) => (y) {
            padded = Pad<mode="reflect">(x, pads)
            wide = ConvTranspose<strides=[2]>(padded, filter)
            a, b = Split<axis=1, num_outputs=2>(wide)
            pooled = AveragePool<kernel_shape=[3], ceil_mode=1, strides=[2]>(a)
            many = Tile(pooled, repeats)
            total = CumSum(b, axis)
            y = Concat<axis=2>(many, total)
        }""",
        pads=[0, 0, 1, 0, 0, 2],
        filter=noise(2, 2, 3),
        repeats=[1, 1, 2],
        axis=2,
    ),
    "control": model_of(
        """control (float[3,1,2] x, int64 count, bool choice) => (y) {
            all, last = GRU<hidden_size=2>(x, w, r)
            sum = Loop(count, , last) <body = step (int64 i, bool go, float[1,1,2] s) => (bool on, float[1,1,2] t) {
                on = Identity(go)
                t = Add(s, last)
            }>
            y = If(choice) <then_branch = yes () => (a) { a = Neg(sum) }, else_branch = no () => (b) { b = Abs(sum) }>
        }""",
        w=noise(1, 6, 2),
        r=noise(1, 6, 2, seed=1),
    ),
    "quantized": model_of(
        """quantized (float[1,2,4,4] x) => (y) {
            q = QuantizeLinear(x, scale, zero)
            d = DequantizeLinear(q, scale, zero)
            w = DequantizeLinear(filter, scale, zero)
            c = Conv(d, w)
            r = QuantizeLinear(c, scale, zero)
            small = DequantizeLinear(r, scale, zero)
            y = Resize<mode="linear">(small, , factors)
        }""",
        scale=np.float32(0.05),
        zero=np.int8(0),
        filter=(noise(2, 2, 2, 2) * 9).astype("i1"),
        factors=np.float32([1, 1, 2, 2]),
    ),
    "running_sum": model_of(
        """running_sum (float[2] total, float[2] x) => (float[2] sum, float[2] square) {
            sum = Add(total, x)
            square = Mul(sum, sum)
        }"""
    ),
}

if __name__ == "__main__":
    for name, model in MODELS.items():
        onnx.save(model, HERE / f"{name}.onnx")
    image = noise(2, 3, 16, 12, seed=3)
    scores, features = run_onnxruntime(MODELS["cnn"], {"image": image})
    np.savez(HERE / "inputs.npz", image=image)
    np.savez(HERE / "expected.npz", scores=scores, features=features)
