"""The presets of params.yaml."""

import shutil
from pathlib import Path

from actune.atomic import write_text
from actune.errors import ActuneError, unknown
from actune.workflow.planning.places import TEMPLATE


def preset_text(name: str) -> str:
    presets = {path.stem: path for path in (TEMPLATE / "pipeline" / "presets").glob("*.yaml")}
    presets |= {path.stem: path for path in Path("pipeline/presets").glob("*.yaml")}
    if name not in presets:
        raise ActuneError(unknown("preset", name, presets))
    return presets[name].read_text(encoding="utf-8")


def apply_preset(name: str) -> Path | None:
    """Writes the preset into params.yaml. Returns where the old file went, if it was not a preset itself."""
    text, params, backup = preset_text(name), Path("params.yaml"), None
    if not Path("Snakefile").exists():
        raise ActuneError(f"This is not a workspace. Make one with `actune init DIR --preset {name}`.")
    if params.exists() and params.read_bytes() not in [p.read_bytes() for p in Path("pipeline/presets").glob("*.yaml")]:
        backup = Path(f"params.{len(list(Path().glob('params.*.bak'))) + 1}.bak")
        while backup.exists():
            backup = backup.with_suffix(".1.bak")
        shutil.copyfile(params, backup)
    write_text(params, text)
    return backup
