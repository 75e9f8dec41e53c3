"""A single-file ONNX model with a free batch size, checked against torch."""

import hashlib
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.helper import make_node, make_tensor_value_info
from torch import Tensor, nn

from actune.errors import ActuneError
from actune.models.adapted import Adapted
from actune.models.network import Model

TOLERANCE = 1e-3  # of the largest output


@torch.no_grad()
def export_onnx(network: Model, images: Tensor, path: Path, traced: Path | None = None, key: str = "") -> float:
    """Returns the largest difference from torch on `images`, relative to the outputs.

    Tracing backbones takes long, and new labels change only the head. So their graph is kept in the file `traced`,
    under a `key` that stands for all but their weights.
    """
    images = network.resize(images).contiguous()
    output = "logits" if network.classes else "features"
    if isinstance(network, Adapted):
        model = _add_head(_trace_once(network.trunk, images, traced, key), network, output)
    else:
        model = _trace(network, images, output)
    onnx.helper.set_model_props(model, {"classes": json.dumps(network.classes)})
    onnx.save(model, path)
    del model

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = network(images).numpy()
    outputs = [session.run(None, {"images": images[:count].numpy()})[0] for count in (1, len(images))]
    error = max(float(np.abs(output - expected[: len(output)]).max()) for output in outputs)
    error /= max(1.0, float(np.abs(expected).max()))
    if not error <= TOLERANCE:
        raise ActuneError(f"The ONNX model differs from torch by {error:.2g} of its output, so it was not exported.")
    return error


def _trace(module: nn.Module, images: Tensor, output: str) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # torch's deprecations of its own internals
        program = torch.onnx.export(
            module,
            (images[[0, -1]],),  # with one image, the batch size would be fixed
            input_names=["images"],
            output_names=[output],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _trace_once(trunk: nn.Module, images: Tensor, file: Path | None, key: str) -> onnx.ModelProto:
    weights = hashlib.sha256()
    for value in trunk.state_dict().values():
        weights.update(value.contiguous().numpy())
    key = f"{key} {weights.hexdigest()}"
    if file and file.with_suffix(".key").exists() and file.exists():
        content = file.read_bytes()
        if file.with_suffix(".key").read_text() == f"{key} {hashlib.sha256(content).hexdigest()}":
            return onnx.load_from_string(content)
    model = _trace(trunk, images, "backbones")
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content := model.SerializeToString())
        file.with_suffix(".key").write_text(f"{key} {hashlib.sha256(content).hexdigest()}")
    return model


def _add_head(model: onnx.ModelProto, network: Adapted, output: str) -> onnx.ModelProto:
    branches = network.branches
    constants = {
        "head.weight": branches.weight.flatten(0, 1),
        "head.bias": branches.bias.flatten(),
        "head.shape": torch.tensor([-1, *branches.bias.shape]),
        "head.lengths": branches.lengths[:, None],
    }
    nodes = [
        make_node("Gemm", ["backbones", "head.weight", "head.bias"], ["head.mapped"], transB=1),
        make_node("Reshape", ["head.mapped", "head.shape"], ["head.apart"]),
        make_node("LpNormalization", ["head.apart"], ["head.unit"], axis=-1, p=2),
        make_node("Mul", ["head.unit", "head.lengths"], ["head.scaled"]),
        make_node("Flatten", ["head.scaled"], ["features"]),
    ]
    if network.classes:
        constants |= {f"head.fc.{name}": value for name, value in network.fc.state_dict().items()}
        nodes.append(make_node("Gemm", ["features", "head.fc.weight", "head.fc.bias"], ["logits"], transB=1))
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(value.numpy(), name) for name, value in constants.items())
    graph.node.extend(nodes)
    del graph.output[:]
    width = len(network.classes) or network.width
    graph.output.append(make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", width]))
    return model
