"""`actune init --images`: settings that suit a user's images and this machine."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from actune.data.folders.prepare import typical_side
from actune.data.folders.survey import Survey
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError
from actune.models.public_weights import fetch_weights
from actune.workflow.execution.runner import available_cores
from actune.workflow.planning.places import ARCHIVES

# The work to plan, in training passes of one 128-pixel image through ResNet-18. Counting work, not timing it,
# gives the same settings each time.
PASSES_PER_CORE = 5_000
PASSES_PER_GPU = 3_000_000
SIDES = (64, 96, 128, 160, 224)
LARGEST_ENLARGEMENT = 1.1
PASSES_PER_IMAGE = 2  # an epoch each of two runs on two views, most of which are half as wide
# Of pretraining, before the images are made smaller. Public weights gain more from pixels than from epochs.
FEWEST_EPOCHS, FEWEST_WITH_PUBLIC_WEIGHTS = 4, 2
PASSES_PER_LABEL = 1 + 2 + 3  # an epoch each of augmented, ubgean and ubgean_semi


def suit_params(params: Any, images_folder: Path, survey: Survey, say: Callable[[str], None]) -> None:
    """Edits the own-images template."""
    _drop_unreachable_weights(params, say)

    on_gpu = torch.cuda.is_available()
    budget = PASSES_PER_GPU if on_gpu else PASSES_PER_CORE * available_cores()
    if not on_gpu and _has_fast_bfloat16():
        params["pretrain"]["precision"] = params["finetune"]["precision"] = "bfloat16"
    images, labels = survey.pictures.total(), max(1, round(0.6 * sum(survey.classes.values())))
    largest = LARGEST_ENLARGEMENT * typical_side(images_folder, survey.table)
    # Half of the work goes to pretraining, and half to fine-tuning the four encoders.
    passes = {side: budget / 2 / (side / 128) ** 2 for side in SIDES}
    fewest = FEWEST_WITH_PUBLIC_WEIGHTS if "imagenet" in params["methods"] else FEWEST_EPOCHS
    fitting = [side for side in SIDES if side <= largest and passes[side] >= PASSES_PER_IMAGE * images * fewest]
    side = max(fitting, default=SIDES[0])
    params["data"]["image_size"] = side
    params["pretrain"]["epochs"] = min(200, max(1, round(passes[side] / (PASSES_PER_IMAGE * images))))
    params["pretrain"]["early_size"] = side // 2
    params["finetune"]["epochs"] = min(30, max(2, round(passes[side] / (4 * PASSES_PER_LABEL * labels))))
    if on_gpu and images >= 2000:
        params["pretrain"].update(batch_size=256, dim=64)
        params["recipes"]["act"]["loss"]["slice_size"] = 128
    if labels >= 1000:
        params["finetune"]["batch_size"] = 64
    machine = "a GPU" if on_gpu else f"{available_cores()} cores"
    say(
        f"For {machine}: {side} pixels, {params['pretrain']['epochs']} epochs "
        f"of pretraining and {params['finetune']['epochs']} of fine-tuning, from {', '.join(params['methods'])}."
    )


def _drop_unreachable_weights(params: Any, say: Callable[[str], None]) -> None:
    """Fetches the public weights now, so that the run needs no network."""
    needs = {name: params["recipes"].get(name, {}).get("encoder", {}).get("weights") for name in params["methods"]}
    for weights in filter(None, dict.fromkeys(needs.values())):
        try:
            fetch_weights(weights, "", ARCHIVES, DownloadSettings())
        except ActuneError:
            dropped = [name for name in needs if needs[name] == weights]
            for name in dropped:
                params["methods"].remove(name)
            say(
                f"The public weights {weights} are out of reach (offline?), so the contest goes on without them. "
                f"Once online, add {' and '.join(dropped)} to `methods` in params.yaml."
            )


def _has_fast_bfloat16() -> bool:
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and any(flag in cpu.read_text() for flag in ("avx512_bf16", "amx_bf16"))
