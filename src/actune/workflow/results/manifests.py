"""manifest.json: what a job's result was made from, and the hashes of its files."""

import json
from pathlib import Path
from typing import Any

from actune.atomic import write_text
from actune.errors import check_format
from actune.migrations.workspaces import upgraded_manifest
from actune.workflow.results.hashing import digest

FORMAT = 2
Manifest = dict[str, Any]
# All that a result depends on. Each part maps names to values:
#   settings            flattened, as "pretrain.loss.weight"
#   inputs              hashes of what it reads from other jobs, and from the user's files
#   records             hashes of the saved splits and of public weights, which the first run settles
#   declared_versions   of its stage, method, architecture and so on
#   sources             hashes of its source files, in a checkout
Identity = dict[str, dict[str, Any]]
IDENTITY_PARTS = ("settings", "inputs", "records", "declared_versions", "sources")


def read_manifest(folder: Path) -> Manifest | None:
    """In today's format. None if it is missing or damaged."""
    try:
        return parse_manifest((path := folder / "manifest.json").read_bytes(), path)
    except OSError:
        return None


def parse_manifest(content: bytes, path: Path) -> Manifest | None:
    try:
        manifest = json.loads(content)
    except ValueError:
        return None
    if not isinstance(manifest, dict) or "format" not in manifest:
        return None
    if manifest["format"] == 1:
        manifest = upgraded_manifest(manifest)
    else:
        check_format(manifest["format"], FORMAT, path)
    return manifest if manifest.keys() >= {*IDENTITY_PARTS, "outputs", "mlflow"} else None


def write_manifest(folder: Path, details: Manifest, identity: Identity) -> None:
    manifest = {**details, "format": FORMAT, "fingerprint": digest(identity), **identity}
    write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")
