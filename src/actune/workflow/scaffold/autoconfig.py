"""`actune init --images`: settings that suit a user's images, their budget of time and this machine."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actune.classifier.settings import AdaptSettings
from actune.classifier.texts import needs_names
from actune.data.folders.survey import Survey
from actune.errors import ActuneError
from actune.models.backbones.fetching import bytes_to_fetch, fetch_backbone
from actune.models.settings import BackboneSettings, model_files
from actune.schema import validate
from actune.workflow.execution.gpus import visible_gpus
from actune.workflow.execution.runner import available_cores

if TYPE_CHECKING:
    from actune.models.backbones.base import Backbone

VAL_SHARE = 0.2
MINUTES_WITH_A_GPU = 10
MOST_EPOCHS_OF_TUNING = 30
# From scratch, in training passes of one 128-pixel image through ResNet-18. Counting them gives the same settings
# each time.
PASSES_PER_CORE_MINUTE, PASSES_PER_GPU_MINUTE, MINUTES_FROM_SCRATCH = 1000, 200_000, 5
SIDES_FROM_SCRATCH = (64, 128)  # the least and the most

Say = Callable[[str], None]


def choose_backbones(params: Any, names: list[str], say: Say) -> list[Path]:
    """Fetches them now, so that the run needs no network."""
    section = params["adapt"]["images"]
    if names:
        # The workspace is another folder, so a path must not be relative.
        section["backbones"] = [str(Path(name).resolve()) if Path(name).exists() else name for name in names]
    if names == ["act"]:
        say("ACT will pretrain an encoder from scratch, which is much weaker than a public backbone.")
        return []
    backbones = validate(AdaptSettings, dict(section), "--backbone").backbones
    try:
        if sizes := {each.name: size for each in backbones if not each.path and (size := bytes_to_fetch(each.name))}:
            listing = ", ".join(f"{name} ({size / 1e6:,.0f} MB)" for name, size in sizes.items())
            say(f"Downloading {sum(sizes.values()) / 1e6:,.0f} MB from Hugging Face, once: {listing}.")
        return list(map(_locate, backbones))
    except ActuneError as error:
        raise ActuneError(
            f"{error}\nNo workspace was made. `--backbone act` needs no download: it pretrains an encoder on your "
            "images, which is much weaker."
        ) from None


def _locate(backbone: BackboneSettings) -> Path:
    if backbone.path:
        model_files(backbone.path)  # an error, if there are none
    return backbone.path or fetch_backbone(backbone.name).file


def suit_params(params: Any, places: list[Path], survey: Survey, minutes: float | None, named: bool, say: Say) -> None:
    """`places` are those of `choose_backbones`. Backbones that the user `named` are tried at once."""
    images = survey.pictures.total()
    if not places:
        require_labels(survey)
        return _from_scratch(params, images, minutes or MINUTES_FROM_SCRATCH, say)
    settings = AdaptSettings.model_validate(dict(params["adapt"]["images"]))
    if minutes is None and visible_gpus() and _torch_has_a_gpu():
        minutes = MINUTES_WITH_A_GPU
    sure = [
        (backbone, place) for backbone, place in zip(settings.backbones, places, strict=True) if not backbone.for_names
    ]
    say(f"Backbones: {', '.join(backbone.name for backbone, _ in sure)}.")
    for backbone in (each for each in settings.backbones if each.for_names):
        say(f"The run tries {backbone.name} on a few images, and uses it if the classes' names help.")
    if named or minutes:
        from actune.models.backbones.opening import open_backbone
        from actune.models.backbones.stored import check_exportable  # torch takes seconds to import

        backbones = [open_backbone(*pair) for pair in sure]
        check_exportable(weight.nbytes for backbone in backbones for weight in backbone.state_dict().values())
        if named and not any(backbone.reads_names for backbone in backbones):
            require_labels(survey)
        if minutes and survey.can_classify and all(survey.classes.values()) and not survey.several:
            _plan_tuning(params, backbones, images, min(images, settings.features.view_images), minutes, say)


def require_labels(survey: Survey) -> None:
    """Refuses a class that has only a name, for a workspace in which nothing reads names."""
    if not survey.usual and (lacking := [name for name, count in survey.classes.items() if not count]):
        raise ActuneError(f"{needs_names(lacking[0])} No workspace was made.")


def _plan_tuning(params: Any, backbones: "list[Backbone]", images: int, viewed: int, minutes: float, say: Say) -> None:
    from actune.data.views.kinds import KINDS
    from actune.devices import choose_device, has_fast_bfloat16
    from actune.workflow.estimating.costs import TUNING_COST
    from actune.workflow.estimating.trials import backbone_pass

    on_gpu, device = _torch_has_a_gpu(), choose_device("auto")
    seconds = [
        [backbone_pass(each, size, "auto", device) for size in (each.size, each.view_size)] for each in backbones
    ]
    encoding = [images * clean + len(KINDS) * viewed * view for clean, view in seconds]
    left = 60 * (minutes - 1) - sum(encoding) - encoding[0]  # a minute goes to the other stages
    epochs = min(MOST_EPOCHS_OF_TUNING, math.floor(left / (TUNING_COST * viewed * seconds[0][0 if on_gpu else 1])))
    if epochs < 1:
        say(f"The backbones stay frozen: {minutes:g} minutes leave no time for deeper tuning on this machine.")
        return
    tune = {"epochs": epochs, "full_size": on_gpu}
    params["adapt"]["images"]["tune"] = tune | ({"precision": "bfloat16"} if has_fast_bfloat16() and not on_gpu else {})
    params["data"]["val_size"] = VAL_SHARE
    say(f"{minutes:g} minutes allow {epochs} epochs of deeper tuning. It is kept only if it is better.")


def _from_scratch(params: Any, images: int, minutes: float, say: Say) -> None:
    from actune.devices import has_fast_bfloat16

    on_gpu, side = _torch_has_a_gpu(), params["data"]["image_size"]
    passes = minutes * (PASSES_PER_GPU_MINUTE if on_gpu else PASSES_PER_CORE_MINUTE * available_cores())
    epochs = min(200, max(1, round(passes / (images * (side / 128) ** 2))))  # two views, most of them half as wide
    params["methods"] = ["act"]
    params["pretrain"].update(epochs=epochs, early_size=side // 2)
    if not on_gpu and has_fast_bfloat16():
        params["pretrain"]["precision"] = "bfloat16"
    if on_gpu and images >= 2000:
        params["pretrain"].update(batch_size=256, dim=64)
        params["recipes"]["act"]["loss"]["slice_size"] = 128
    say(f"For {'a GPU' if on_gpu else f'{available_cores()} cores'}: {epochs} epochs of ACT at {side} pixels.")


def _torch_has_a_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
