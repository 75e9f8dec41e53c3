"""Makes an ONNX file whose weights are 8-bit integers, at about two fifths of the size."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

INT8 = "model.int8.onnx"
FEWEST_WEIGHTS = 4096  # of a layer that is worth it


def quantise(file: Path, out: Path) -> None:
    """Each output channel gets its own scale.

    onnxruntime's quantisers round a convolution's activations too, which changed three times as many of a MobileNet's
    answers.
    """
    model = onnx.load(file)
    graph = model.graph
    layers = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    for stored in [each for each in graph.initializer if each.name in layers and np.prod(each.dims) >= FEWEST_WEIGHTS]:
        weights, name = numpy_helper.to_array(stored), stored.name
        scales = np.abs(weights).reshape(len(weights), -1).max(1).clip(min=1e-12) / 127
        rounded = (weights.T / scales).T.round().astype(np.int8)
        stored.CopyFrom(numpy_helper.from_array(rounded, f"{name}.int8"))
        graph.initializer.append(
            numpy_helper.from_array(scales.reshape(-1, *[1] * (weights.ndim - 1)), f"{name}.scales")
        )
        # A runtime computes these two once, when it loads the file.
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.floats", f"{name}.scales"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.floats"], to=onnx.TensorProto.FLOAT))
    onnx.save(model, out)


def logits_of(file: Path, squares: np.ndarray) -> np.ndarray:
    """Takes uint8 (N, size, size, 3)."""
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    images = (square.transpose(2, 0, 1)[None].astype(np.float32) / 255 for square in squares)
    return np.concatenate([session.run(["logits"], {"images": each})[0] for each in images])
