"""What release 1 left unsaid in a workspace: in its manifests, beside its checkpoints, and about its own files."""

import json
from pathlib import Path
from typing import Any

FILES_OF_RELEASE_1 = Path(__file__).with_name("release_1_files.json")  # stands in for pipeline/scaffold.json


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Takes one of format 1. Its `code` hashed every import, edited or not, and is not compared."""
    return {"records": {}, "declared_versions": {}, "sources": {}} | manifest


def code_of_release_1(stage: str, method: str | None) -> dict[str, str] | None:
    """Gives the hashes of the code that such a job trained with, which are part of its checkpoint's folder name."""
    hashes = json.loads(Path(__file__).with_name("release_1_code.json").read_text())
    return hashes["stages"][stage] | hashes["methods"].get(method, {}) if stage in hashes["stages"] else None


RETIRED_STAGE = "tune"  # of release 2. Its models still load, and count as results that are no longer planned
