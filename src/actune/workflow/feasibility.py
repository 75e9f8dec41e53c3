"""Settings that are each valid, but cannot work together."""

from itertools import product
from pathlib import Path

from actune.data.settings import CacheSettings
from actune.errors import ActuneError
from actune.models.settings import WEIGHT_FILE_SUFFIXES
from actune.training.settings import FitSettings, PretrainSettings


def check_out_of_harms_way(paths: tuple[Path, ...], rewritten: list[str]) -> None:
    for path, folder in product(paths, rewritten):
        if path.resolve().is_relative_to(Path(folder).resolve()):
            raise ActuneError(f"params.yaml names {path}, but runs rewrite {folder}/. Move or copy it elsewhere.")


def check_spread(section: str, settings: FitSettings) -> None:
    if settings.processes % settings.nodes:
        raise ActuneError(
            f"{section}.processes counts those of all nodes, so it must be a multiple of {section}.nodes."
        )
    if settings.processes > settings.batch_size:
        raise ActuneError(f"{section}.processes is above batch_size, {settings.batch_size}, which they share.")


def check_pretraining(name: str, base: str, settings: PretrainSettings, cache: CacheSettings) -> None:
    def refuse(problem: str) -> ActuneError:
        return ActuneError(f"Method '{name}': {problem}")

    encoder, dim, batch = settings.encoder, settings.dim, settings.batch_size
    slice_size = settings.loss.get("slice_size")
    if slice_size is not None and slice_size <= dim:
        raise refuse(
            f"loss.slice_size is {slice_size}, no larger than the embedding (dim {dim}), so whitening would be "
            f"singular. The least that works is {dim + 1}; the paper's choice is {2 * dim}."
        )
    if slice_size is not None and slice_size > batch:
        raise refuse(f"batch_size is {batch}, smaller than loss.slice_size. The least that works is {slice_size}.")
    if settings.loss.get("g") == "split" and batch < 4:
        raise refuse("loss.g 'split' needs a batch_size of at least 4.")
    predicts = base in ("byol", "simsiam")
    if predicts != bool(settings.predictor_dim) or (settings.teacher_momentum and not predicts):
        raise refuse("byol and simsiam need a predictor_dim; other methods take neither it nor teacher_momentum.")
    if (settings.view_source == "cached" or settings.loss.get("g") == "dataset") and not cache.rounds:
        raise refuse("cached views and loss.g 'dataset' read the pair cache, so cache.rounds must be at least 1.")
    if settings.view_source == "cached" and settings.views > cache.views:
        raise refuse(f"it trains on {settings.views} cached views, so cache.views must be at least {settings.views}.")
    convolutional = encoder.architecture not in ("norm_constrained", "dinov2_small")
    if settings.early_size and (settings.view_source == "cached" or not convolutional):
        raise refuse("early_size needs fresh views and a convolutional encoder. Set it to null.")
    if settings.whiten_first_layer and (encoder.weights or not convolutional):
        raise refuse("whiten_first_layer needs a convolutional encoder without starting weights. Set it to false.")

    if base == "pretrained" and not encoder.weights:
        raise refuse("encoder.weights is not set. Name public weights, such as 'timm/resnet18.a1_in1k'.")
    if base == "random" and encoder.weights:
        raise refuse("the untrained baseline cannot have encoder.weights. Set them in another method's recipe.")
    if encoder.weights and encoder.weights.endswith(WEIGHT_FILE_SUFFIXES):
        if not Path(encoder.weights).expanduser().is_file():
            raise refuse(f"encoder.weights names {encoder.weights}, and there is no such file.")
    elif encoder.weights and encoder.architecture == "dinov2_small":
        if encoder.weights == "simsiam" or encoder.weights.startswith("torchvision/"):
            raise refuse("encoder.weights are a ResNet's. Those of dinov2_small are 'facebook/dinov2-small'.")
    elif encoder.weights and not (encoder.architecture.startswith("resnet") and encoder.stem == "imagenet"):
        raise refuse("public weights need dinov2_small, or a ResNet with encoder.stem 'imagenet', as the encoder.")
