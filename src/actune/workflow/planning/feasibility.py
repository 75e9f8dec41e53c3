"""Settings that are each valid, but cannot work together."""

from itertools import product
from pathlib import Path

from actune.data.settings import CacheSettings, ViewSettings
from actune.errors import ActuneError
from actune.models.backbones.registry import ARCHITECTURES
from actune.papers.losses.registry import METHODS, Method
from actune.papers.training.settings import FitSettings, PretrainSettings


def check_out_of_harms_way(paths: tuple[Path, ...], rewritten: list[str]) -> None:
    for path, folder in product(paths, rewritten):
        if path.resolve().is_relative_to(Path(folder).resolve()):
            raise ActuneError(f"params.yaml names {path}, but runs rewrite {folder}/. Move or copy it elsewhere.")


def check_processes(section: str, settings: FitSettings) -> None:
    if settings.processes % settings.nodes:
        raise ActuneError(
            f"{section}.processes counts those of all nodes, so it must be a multiple of {section}.nodes."
        )
    if settings.accumulate > 1 and settings.compile == "graphs":
        raise ActuneError(
            f"{section}.accumulate cannot go with CUDA graphs, which overwrite the gradients. Use kernels."
        )
    if settings.processes > settings.batch_size:
        raise ActuneError(f"{section}.processes is above batch_size, {settings.batch_size}, which they share.")


def check_pretraining(name: str, method: Method, settings: PretrainSettings, cache: CacheSettings) -> None:
    try:
        method.schema(**settings.loss).check(settings.dim, settings.batch_size)
        _check_heads(method, settings)
        _check_views(method, settings, cache)
        _check_encoder(method, settings)
    except ActuneError as error:
        raise ActuneError(f"Method '{name}': {error}") from None


def _check_heads(method: Method, settings: PretrainSettings) -> None:
    if method.has_predictor and not settings.predictor_dim:
        raise ActuneError("it needs a predictor_dim.")
    if not method.has_predictor and settings.predictor_dim:
        raise ActuneError("it has no predictor, so it takes no predictor_dim.")
    if settings.teacher_momentum and not (method.has_predictor or method.has_teacher):
        raise ActuneError("its loss takes no targets, so it takes no teacher_momentum.")
    if method.has_teacher and not method.has_predictor and not settings.teacher_momentum:
        raise ActuneError("it needs a teacher_momentum above 0.")
    if settings.extra_views and settings.teacher_momentum and method.has_predictor and not method.plugged:
        raise ActuneError("its loss needs a target for every view, and the teacher sees no extra_views.")


def reads_pair_cache(method: Method, settings: PretrainSettings) -> bool:
    return settings.view_source == "cached" or method.schema(**settings.loss).reads_pairs


def _check_views(method: Method, settings: PretrainSettings, cache: CacheSettings) -> None:
    settings.view_groups(ViewSettings(), side=224)  # which checks them
    if (settings.view_changes or settings.extra_views) and settings.view_source == "cached":
        raise ActuneError("the pair cache has one recipe for all views. Set view_changes and extra_views to [].")
    if settings.extra_views and settings.early_size:
        raise ActuneError("early_size gives all views one size, so it cannot go with extra_views.")
    if reads_pair_cache(method, settings) and not cache.rounds:
        raise ActuneError("its views or its loss read the pair cache, so cache.rounds must be at least 1.")
    if settings.view_source == "cached" and settings.views > cache.views:
        raise ActuneError(
            f"it trains on {settings.views} cached views, so cache.views must be at least {settings.views}."
        )


def _check_encoder(method: Method, settings: PretrainSettings) -> None:
    encoder = settings.encoder
    convolutional = ARCHITECTURES[encoder.architecture].convolutional
    if settings.early_size and (settings.view_source == "cached" or not convolutional):
        raise ActuneError("early_size needs fresh views and a convolutional encoder. Set it to null.")
    if settings.whiten_first_layer and (encoder.weights or not convolutional):
        raise ActuneError("whiten_first_layer needs a convolutional encoder without starting weights. Set it to false.")
    if method.needs_weights and not encoder.weights:
        raise ActuneError("encoder.weights is not set. Name public weights, such as 'timm/resnet18.a1_in1k'.")
    if encoder.weights and not (method.trains or method.needs_weights):
        raise ActuneError("the untrained baseline cannot have encoder.weights. Set them in another method's recipe.")
    encoder.check()


def check_theory(settings: PretrainSettings) -> None:
    check_pretraining("act", METHODS["act"], settings, CacheSettings(views=settings.views))
    if METHODS["act"].schema(**settings.loss).reads_pairs or settings.encoder.weights or settings.processes > 1:
        raise ActuneError(
            "theory: its studies train ACT from scratch and in one process. So ACT's recipe cannot "
            "have encoder.weights, loss.g 'dataset' or several processes."
        )
