"""A single-file ONNX model with a free batch size, checked against torch."""

import hashlib
import json
import logging
import time
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.helper import make_node, make_tensor_value_info
from torch import Tensor, nn

from actune.atomic import replacing
from actune.errors import ActuneError
from actune.models.adapted import Head
from actune.models.adapted_store import build_adapted, build_head
from actune.models.novelty import Novelty
from actune.models.store import load, read_model

TOLERANCE = 1e-3  # of the largest output


class Traced(NamedTuple):
    """A module's graph, and what torch made of some images, to check the graph by."""

    graph: onnx.ModelProto
    images: np.ndarray
    outputs: np.ndarray


class Checked(NamedTuple):
    error: float  # the largest difference from torch, relative to the outputs
    seconds: float  # for an image, on the CPU


@torch.no_grad()
def export_onnx(folder: Path, images: Tensor, path: Path, kept: Path | None = None, key: str = "") -> Checked:
    """Of the model in `folder`, and checked on `images`.

    Building and tracing backbones takes long, and new labels change only the head. So their graph stays in the file
    `kept`, under a `key` that stands for the code.
    """
    description, weights = read_model(folder)
    output = "logits" if description["classes"] else "features"
    if "backbones" in description:
        head = build_head(description, weights)
        model, checked, features = _trace_once(description, weights, images, kept, key)
        _add_head(model, head, output)
        expected = [head(torch.from_numpy(features)).numpy()]
        if head.novelty:
            _add_novelty(model, head.novelty)
            expected.append(head.novelty(torch.from_numpy(features)).numpy()[:, 0])
    else:
        network = load(folder)
        model, checked, *expected = _trace(network, network.resize(images), output)
    onnx.helper.set_model_props(model, {"classes": json.dumps(description["classes"])})
    onnx.save(model, path)
    del model

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    errors = []
    for count in (1, len(checked)):
        started = time.perf_counter()
        outputs = zip(session.run(None, {"images": checked[:count]}), expected, strict=True)
        seconds = (time.perf_counter() - started) / count
        errors += [np.abs(ours - theirs[:count]).max() / max(1, np.abs(theirs).max()) for ours, theirs in outputs]
    error = float(np.max(errors))
    if not error <= TOLERANCE:
        raise ActuneError(f"The ONNX model differs from torch by {error:.2g} of its output, so it was not exported.")
    return Checked(error, seconds)


def _trace(module: nn.Module, images: Tensor, output: str) -> Traced:
    images = images.contiguous()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # torch's deprecations of its own internals
        program = torch.onnx.export(
            module,
            (images[[0, -1]],),  # with one image, the batch size would be fixed
            input_names=["images"],
            output_names=[output],
            dynamic_shapes=({0: "batch"},),  # with a Dim, torch 2.9 refuses timm's transformers
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return Traced(model, images.numpy(), module(images).numpy())


def _trace_once(
    description: dict[str, Any], weights: dict[str, Tensor], images: Tensor, file: Path | None, key: str
) -> Traced:
    digest = hashlib.sha256(json.dumps([key, description["backbones"], description["preprocessing"]]).encode())
    for name in sorted(name for name in weights if name.startswith("backbones.")):
        digest.update(weights[name].numpy().data)
    if file:
        with suppress(FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile), np.load(file) as kept:
            if kept["key"] == digest.hexdigest():
                return Traced(onnx.load_from_string(kept["graph"].tobytes()), kept["images"], kept["outputs"])
    network = build_adapted(description, weights).eval()
    traced = _trace(network.trunk, network.resize(images), "backbones")
    if file:
        graph = np.frombuffer(traced.graph.SerializeToString(), np.uint8)
        with replacing(file, only_writer=True) as draft, draft.open("wb") as stream:
            np.savez(stream, key=digest.hexdigest(), graph=graph, images=traced.images, outputs=traced.outputs)
    return traced


def _add_head(model: onnx.ModelProto, head: Head, output: str) -> None:
    branches = head.branches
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
    if head.classes:
        constants |= {f"head.fc.{name}": value for name, value in head.fc.state_dict().items()}
        nodes.append(make_node("Gemm", ["features", "head.fc.weight", "head.fc.bias"], ["logits"], transB=1))
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(value.numpy(), name) for name, value in constants.items())
    graph.node.extend(nodes)
    del graph.output[:]
    width = len(head.classes) or branches.bias.numel()
    graph.output.append(make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", width]))


def _add_novelty(model: onnx.ModelProto, novelty: Novelty) -> None:
    """As the second output, so that the logits stay the first."""
    constants = dict(novelty.state_dict())
    constants |= {"count": torch.tensor([len(novelty.weights)]), "one": torch.tensor(1.0), "flat": torch.tensor([-1])}
    graph = model.graph
    graph.initializer.extend(
        onnx.numpy_helper.from_array(value.numpy(), f"novelty.{name}") for name, value in constants.items()
    )
    graph.node.extend(
        [
            make_node("Gather", ["backbones", "novelty.columns"], ["novelty.read"], axis=1),
            make_node("LpNormalization", ["novelty.read"], ["novelty.unit"], axis=-1, p=2),
            make_node("Gemm", ["novelty.unit", "novelty.references"], ["novelty.cosines"], transB=1),
            make_node("TopK", ["novelty.cosines", "novelty.count"], ["novelty.nearest", "novelty.which"]),
            make_node("Sub", ["novelty.one", "novelty.nearest"], ["novelty.distances"]),
            make_node("MatMul", ["novelty.distances", "novelty.weights"], ["novelty.column"]),
            make_node("Reshape", ["novelty.column", "novelty.flat"], ["novelty"]),
        ]
    )
    graph.output.append(make_tensor_value_info("novelty", onnx.TensorProto.FLOAT, ["batch"]))
