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
from torch import Tensor, nn
from torch.nn import functional as F

from actune.atomic import replacing
from actune.errors import ActuneError
from actune.models.description import CHECKSUM, SHARED
from actune.models.head import Head
from actune.models.model import Model
from actune.models.store import build_head, load, read_model

TOLERANCE = 1e-3  # of the largest output
OF_THE_HEAD = ("branches.", "fc.", "novelty.")
GROWING = {"fc.weight": "classes", "fc.bias": "classes", "novelty.references": "references"}  # with new labels


class Traced(NamedTuple):
    """A model's graph, and what its backbones made of some images in torch, to check the graph by."""

    graph: onnx.ModelProto
    images: np.ndarray
    encoded: np.ndarray


class Checked(NamedTuple):
    error: float  # the largest difference from torch, relative to the outputs
    seconds: float  # for an image, on one core


@torch.no_grad()
def export_onnx(
    folder: Path, images: Tensor, path: Path, earlier: Path | None = None, kept: Path | None = None, code: str = ""
) -> Checked:
    """Exports the model in `folder`, and checks it on `images`.

    Tracing takes long, and new labels change only the head's weights. So they go into the `earlier` export's graph,
    if the file `kept` says that the same `code` traced that from the same backbones.
    """
    description, weights = read_model(folder)
    head = build_head(description, weights) if "backbones" in description else load(folder)
    tensors = {name: value for name, value in head.state_dict().items() if name.startswith(OF_THE_HEAD)}
    key = _key(description, tensors, code)
    if not (traced := _recall(earlier, kept, key)):
        traced = _trace(load(folder), images, tensors)
        if kept:
            with replacing(kept, only_writer=True) as draft, draft.open("wb") as stream:
                np.savez(stream, key=key, images=traced.images, encoded=traced.encoded)
    expected = [values.numpy() for values in _outputs(head, torch.from_numpy(traced.encoded)).values()]
    _set_weights(traced.graph.graph, tensors, expected[0].shape[1])
    stated = {name: json.dumps(description[name]) for name in ("classes", "thresholds") if name in description}
    onnx.helper.set_model_props(traced.graph, stated | {"key": key})
    onnx.save(traced.graph, path)

    # One thread's own clock leaves out whatever else the machine is doing.
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    session, errors, seconds = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]), [], []
    for count in (1, len(traced.images)):
        started = time.thread_time()
        outputs = zip(session.run(None, {"images": traced.images[:count]}), expected, strict=True)
        seconds.append((time.thread_time() - started) / count)
        errors += [np.abs(ours - theirs[:count]).max() / max(1, np.abs(theirs).max()) for ours, theirs in outputs]
    if not (error := float(np.max(errors))) <= TOLERANCE:
        raise ActuneError(f"The ONNX model differs from torch by {error:.2g} of its output, so it was not exported.")
    return Checked(error, min(seconds))


def _outputs(head: Head | Model, encoded: Tensor) -> dict[str, Tensor]:
    first = {"logits" if head.classes else "features": head.fc(head.branches(encoded) if head.branches else encoded)}
    return first | ({"novelty": head.novelty(encoded)[:, 0]} if head.novelty else {})


class _Graph(nn.Module):
    """Takes the head's weights as inputs, so that the exporter folds none of them into constants."""

    def __init__(self, model: Model, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, [f"model.{name}" for name in names]

    def forward(self, images: Tensor, tensors: list[Tensor] | None = None) -> tuple[Tensor, ...]:
        if tensors:
            return torch.func.functional_call(self, dict(zip(self.names, tensors, strict=True)), images)
        return tuple(_outputs(self.model, self.model.encode(images)).values())


def _trace(model: Model, images: Tensor, tensors: dict[str, Tensor]) -> Traced:
    # Pictures of another shape than the traced one, so that the check shows a graph that has kept that shape.
    images, example = (_of_shape(model, images, *scales).contiguous() for scales in ((0.7, 1.6), (1.3, 1.1)))
    free = {0: "batch", 2: "height", 3: "width"} if model.takes_own_size else {0: "batch"}
    encoded, shapes = model.encode(images), [{0: GROWING[name]} if name in GROWING else {} for name in tensors]
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # torch's deprecations of its own internals
        program = torch.onnx.export(
            _Graph(model, list(tensors)).eval(),
            (example[[0, -1]], [value.clone() for value in tensors.values()]),  # one image would fix the batch size
            input_names=["images", *tensors],
            output_names=list(_outputs(model, encoded)),
            dynamic_shapes=(free, shapes),  # with a Dim, torch 2.9 refuses timm's transformers
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    traced: onnx.ModelProto = program.model_proto
    for node in traced.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    del traced.graph.input[1:]
    return Traced(traced, images.numpy(), encoded.numpy())


def _of_shape(model: Model, images: Tensor, *scales: float) -> Tensor:
    if not model.takes_own_size:
        return model.resize(images)
    return F.interpolate(images, [round(scale * model.input_size) for scale in scales], mode="bilinear")


def _set_weights(graph: onnx.GraphProto, tensors: dict[str, Tensor], outputs: int) -> None:
    present = {each.name: each for each in graph.initializer}
    for name, value in tensors.items():
        (present.get(name) or graph.initializer.add()).CopyFrom(onnx.numpy_helper.from_array(value.numpy(), name))
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = outputs


def _key(description: dict[str, Any], tensors: dict[str, Tensor], code: str) -> str:
    shared = [value for stem, value in description.get(SHARED, {}).items() if stem.startswith(("backbones.", "looks."))]
    shapes = {name: value.shape[name in GROWING :] for name, value in tensors.items()}
    described = map(description.get, ("backbones", "looks", "preprocessing"))
    parts = [code, shared or description.get(CHECKSUM), shapes, *described]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _recall(earlier: Path | None, kept: Path | None, key: str) -> Traced | None:
    if earlier and kept:
        with suppress(FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(kept) as checks:
            graph = onnx.load(earlier)
            if checks["key"] == key and key in [each.value for each in graph.metadata_props]:
                return Traced(graph, checks["images"], checks["encoded"])
    return None
