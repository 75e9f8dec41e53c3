"""`actune init --images`: settings that suit a user's images, their budget of time and this machine."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actune.classifier.settings import MANY_LABELS, AdaptSettings, StudentSettings
from actune.classifier.texts import needs_names
from actune.data.folders.survey import Survey
from actune.errors import ActuneError
from actune.models.backbones.fetching import bytes_to_fetch, fetch_backbone
from actune.models.settings import BackboneSettings, model_files
from actune.schema import validate
from actune.workflow.execution.runner import available_cores

if TYPE_CHECKING:
    from actune.models.backbones.base import Backbone

MOST_EPOCHS = 40  # of a student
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
        if minutes and (settings.student or (survey.can_classify and sum(survey.classes.values()) >= MANY_LABELS)):
            _spend_on_the_student(params, backbones, images, minutes, say)
        elif minutes:
            say("With so few labels, more time would buy no better model. `--student default` adds a small one.")


def require_labels(survey: Survey) -> None:
    """Refuses a class that has only a name, for a workspace in which nothing reads names."""
    if not survey.usual and (lacking := [name for name, count in survey.classes.items() if not count]):
        raise ActuneError(f"{needs_names(lacking[0])} No workspace was made.")


def add_student(params: Any, name: str, survey: Survey, say: Say) -> None:
    if not survey.can_classify:
        raise ActuneError("A student learns to tell classes apart, and these images have none. No workspace was made.")
    name = str(Path(name).resolve()) if Path(name).exists() else name
    params["adapt"]["images"]["student"] = {} if name == "default" else {"name": name}
    student = StudentSettings.model_validate(dict(params["adapt"]["images"]["student"]))
    if name not in params["methods"]:
        from actune.classifier.distil import new_student

        new_student(student, _locate(student.network))  # which fetches it now, and refuses one that cannot serve
    say(f"The student is {student.name}.")


def _spend_on_the_student(params: Any, backbones: "list[Backbone]", images: int, minutes: float, say: Say) -> None:
    """More epochs help a student, while a frozen classifier has nothing to spend them on."""
    from actune.data.views.kinds import KINDS
    from actune.devices import choose_device
    from actune.models.backbones.opening import open_backbone
    from actune.workflow.estimating.costs import TRAINING_COST, student_views
    from actune.workflow.estimating.trials import backbone_pass

    settings, device = AdaptSettings.model_validate(dict(params["adapt"]["images"])), choose_device("auto")
    student, viewed = settings.student or StudentSettings(), min(images, settings.features.view_images)
    seconds = [
        [backbone_pass(each, size, "auto", device) for size in (each.size, each.view_size)] for each in backbones
    ]
    left = 60 * (minutes - 1) - sum(images * clean + len(KINDS) * viewed * view for clean, view in seconds)
    a_pass = backbone_pass(open_backbone(student.network, _locate(student.network)), student.size, "float32", device)
    epochs = min(MOST_EPOCHS, math.floor(left / (TRAINING_COST * a_pass * student_views(student, images))))
    if epochs < 1 and not settings.student:
        return say(f"There is no student: {minutes:g} minutes leave no time for one on this machine.")
    params["adapt"]["images"]["student"] = {**(params["adapt"]["images"]["student"] or {}), "epochs": max(1, epochs)}
    say(f"{minutes:g} minutes allow the student {max(1, epochs)} epochs. With many labels, it may become the model.")


def _from_scratch(params: Any, images: int, minutes: float, say: Say) -> None:
    from actune.devices import has_fast_bfloat16

    on_gpu, side = _torch_has_a_gpu(), params["data"]["image_size"]
    passes = minutes * (PASSES_PER_GPU_MINUTE if on_gpu else PASSES_PER_CORE_MINUTE * available_cores())
    epochs = min(200, max(1, round(passes / (images * (side / 128) ** 2))))  # two views, most of them half as wide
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
