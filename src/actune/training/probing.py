"""A classifier from a frozen encoder and a linear probe."""

import numpy as np
import torch

from actune.data.imageset import ImageSet
from actune.evaluation.features import apply_frozen
from actune.evaluation.linear import fit_probes
from actune.models.network import Network

PROBE_EPOCHS = 500


def attach_probe(network: Network, data: ImageSet, indices: np.ndarray) -> Network:
    features = apply_frozen(network, data.images, indices)
    labels = torch.from_numpy(data.labels[indices]).to(features.device)
    weight, bias = fit_probes(features[None], labels[None], len(data.classes), PROBE_EPOCHS)
    network.add_classifier(data.classes).load_state_dict({"weight": weight[0], "bias": bias[0]})
    return network
