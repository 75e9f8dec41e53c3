"""A single-file ONNX model with a free batch size, checked against torch."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from actune.errors import ActuneError
from actune.models.network import Network

TOLERANCE = 1e-3  # of the largest output


@torch.no_grad()
def export_onnx(network: Network, images: Tensor, path: Path) -> float:
    """Returns the largest difference from torch on `images`, which are at least two, relative to the outputs."""
    images = network.resize(images).contiguous()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # torch's deprecations of its own internals
        program = torch.onnx.export(
            network,
            (images[:2],),
            input_names=["images"],
            output_names=["logits" if network.classes else "features"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    onnx.helper.set_model_props(model, {"classes": json.dumps(network.classes)})
    onnx.save(model, path)

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = network(images).numpy()
    outputs = [session.run(None, {"images": images[:count].numpy()})[0] for count in (1, len(images))]
    error = max(float(np.abs(output - expected[: len(output)]).max()) for output in outputs)
    error /= max(1.0, float(np.abs(expected).max()))
    if not error <= TOLERANCE:
        raise ActuneError(f"The ONNX model differs from torch by {error:.2g} of its output, so it was not exported.")
    return error
