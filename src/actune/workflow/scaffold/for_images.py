"""`actune init --images`: a workspace for a user's folder, whose first run need not decode the images again."""

import io
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from actune.data.folders.finding import walk_images
from actune.data.folders.pictures import CACHE_SUFFIX, Pictures, side_that_loses_nothing
from actune.data.folders.survey import Survey
from actune.data.imageset import LARGEST_DEFAULT_SIDE
from actune.data.settings import FolderSettings
from actune.errors import ActuneError
from actune.workflow.planning.places import TEMPLATE, cache_file
from actune.workflow.planning.stages import FOLDER_READER, STAGES
from actune.workflow.results.sources import code_digest
from actune.workflow.scaffold import autoconfig
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.own_images import audit_text, run_audit
from actune.workflow.scaffold.presets import preset_text


def create_for_images(
    root: Path,
    folder: FolderSettings,
    preset: str | None,
    backbones: list[str],
    minutes: float | None,
    student: str | None = None,
) -> Survey:
    if root.resolve().is_relative_to(folder.images):
        raise ActuneError(f"{root} is inside the folder of images, which actune never changes. Choose another.")
    # Beside the workspace, since /tmp may be small.
    nearest = next(place for place in [root, *root.resolve().parents] if place.exists())
    with tempfile.TemporaryDirectory(prefix=".actune-", dir=nearest) as temporary:
        decoded = Path(temporary, "pictures")
        params, survey = params_for(folder, preset, backbones, minutes, decoded, student)
        create_workspace(root, params)
        (kept := root / cache_file(f"prepare/{YAML().load(params)['datasets'][0]}", CACHE_SUFFIX)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.move(decoded, kept)
    return survey


def params_for(
    folder: FolderSettings,
    preset: str | None = None,
    backbones: Sequence[str] = (),
    minutes: float | None = None,
    decoded: Path | None = None,
    student: str | None = None,
) -> tuple[str, Survey]:
    """Gives params.yaml for a preset's methods on these images, or else for ACT and UBGEAN on pretrained backbones."""
    yaml = YAML()
    yaml.width = 4096
    params = yaml.load(preset_text(preset) if preset else TEMPLATE / "pipeline" / "own-images.yaml")
    if preset:
        if not params["folders"]:  # or else it is made for a folder, and keeps its own splits
            params.update(datasets=["images"], folders={"images": {}}, select={"datasets": ["images"]})
            params["data"] = {"val_size": 0.2, "image_size": params["views"].get("size", 32)}
        params.pop("adapt", None)
        survey = _audit(folder, params, decoded)
        autoconfig.require_labels(survey)
    else:
        places = autoconfig.choose_backbones(params, list(backbones), print)
        params["data"]["image_size"] = _side(Path(folder.images), from_scratch=not places)
        survey = _audit(folder, params, decoded)
        params["methods"] = [] if places else ["act"]
        if student:
            autoconfig.add_student(params, student, survey, print)
        autoconfig.suit_params(params, places, survey, minutes, bool(backbones), print)
    next(iter(params["folders"].values())).update(folder.model_dump(exclude_defaults=True))
    text = io.StringIO()
    yaml.dump(params, text)
    return text.getvalue(), survey


def _side(images: Path, from_scratch: bool) -> int:
    """Chooses the squares' side by the images' own size, and never by their number."""
    least, most = autoconfig.SIDES_FROM_SCRATCH if from_scratch else (0, LARGEST_DEFAULT_SIDE)
    return max(least, side_that_loses_nothing((images / name for name in walk_images(images)), most))


def _audit(folder: FolderSettings, params: Any, decoded: Path | None) -> Survey:
    code = code_digest(STAGES.select("prepare") | FOLDER_READER)
    with Pictures(decoded, params["data"]["image_size"], folder.bands, code) as pictures:
        survey = run_audit(folder, pictures)
    print(audit_text(survey))
    if len(survey.entries) < 2:
        raise ActuneError("No workspace was made.")
    return survey
