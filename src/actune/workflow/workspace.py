"""A workspace's plan and manifests, and the one idea of "up to date"."""

import json
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock

from actune.errors import ActuneError, check_format, unknown
from actune.training.settings import HOW_NOT_WHAT
from actune.workflow.hashing import FileHashes, digest, write_whole
from actune.workflow.params import read_params
from actune.workflow.plan import Job, plan
from actune.workflow.sources import code_hashes

MANIFEST_FORMAT = 1
MANIFEST_KEYS = {"format", "settings", "inputs", "code", "outputs", "mlflow"}
STATE = Path(".actune")  # locks, stamps, scratch folders and remembered hashes; never versioned
Manifest = dict[str, Any]


class Workspace:
    """The workspace in the current directory. All its paths are relative, so that it can be moved."""

    def __init__(self) -> None:
        self.params = read_params(Path("params.yaml"))
        self.jobs = plan(self.params)
        self.hashes = FileHashes(STATE / "hashes.json")
        self._outside: dict[str, dict[str, str | None]] = {}

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            raise ActuneError(unknown("job", name, self.jobs).split(" Valid:")[0] + " `actune status` lists them.")
        return self.jobs[name]

    def log_file(self, job: Job) -> Path:
        return Path("logs", self.params.name, f"{job.name}.log")

    def manifest(self, job: Job) -> Manifest | None:
        path = job.folder / "manifest.json"
        try:
            manifest = json.loads(path.read_text())
        except (OSError, ValueError):
            return None
        if not isinstance(manifest, dict) or "format" not in manifest:
            return None
        check_format(manifest["format"], MANIFEST_FORMAT, path)
        return manifest if manifest.keys() >= MANIFEST_KEYS else None

    def outside_hashes(self, job: Job) -> dict[str, str | None]:
        if job.name not in self._outside:
            found = self._outside[job.name] = {}
            for position, path in enumerate(job.outside):
                if path.is_dir():
                    found[f"{position}: images"] = self.hashes.of_images(path)
                elif path.exists():
                    found[f"{position}: {path.name}"] = self.hashes(path)
                else:
                    raise ActuneError(f"{path}, which params.yaml names, does not exist.")
        return self._outside[job.name]

    def identity(self, job: Job) -> Manifest:
        """All that the job's result depends on. Its inputs must have been built."""
        inputs = {"files outside the workspace's jobs": digest(self.outside_hashes(job))} if job.outside else {}
        for source in job.inputs.values():
            if source.reads:
                outputs = (self.manifest(self.jobs[source.job]) or {}).get("outputs", {})
                read = [name for name in outputs if any(fnmatch(name, pattern) for pattern in source.reads.split())]
                inputs[source.job] = digest({name: outputs[name] for name in read})
        settings = json.loads(
            json.dumps(job.settings, default=lambda section: section.model_dump(exclude=HOW_NOT_WHAT))
        )
        if job.skipped:
            return {"settings": {"skipped": True}, "inputs": {}, "code": {}}
        code = code_hashes(f"workflow.stages.{job.stage}", *job.modules)
        return {"settings": flatten(settings), "inputs": inputs, "code": code}

    def why_stale(self, job: Job, accepting_code: bool = False) -> str | None:
        """None if the job is current, given its inputs as they now are."""
        manifest = self.manifest(job)
        if manifest is None:
            return "its manifest is missing or damaged" if job.folder.exists() else "not run yet"
        for part, now in self.identity(job).items():
            before = manifest[part]
            changed = sorted(key for key in before | now if before.get(key, ...) != now.get(key, ...))
            if accepting_code and part != "inputs":  # new code may bring new settings, at their defaults
                changed = [key for key in changed if part == "settings" and key in before]
            if changed:
                return f"{part} changed: {', '.join(changed[:3])}{', ...' if len(changed) > 3 else ''}"
        for name, expected in manifest["outputs"].items():
            if self.hashes(job.folder / name) != expected:
                return f"output missing or damaged: {name}"
        return None

    def status(self) -> dict[str, str | None]:
        """For each job, why it is stale, or None."""
        reasons: dict[str, str | None] = {}
        for name, job in self.jobs.items():
            waiting = next((source.job for source in job.inputs.values() if reasons[source.job]), None)
            reasons[name] = self.why_stale(job) or (waiting and f"waits for {waiting}")
        self.hashes.save()
        return reasons

    def accept_code(self) -> list[str]:
        """Marks as current the results that only a change of code made stale."""
        accepted = []
        for name, job in self.jobs.items():
            manifest = self.manifest(job)
            # Tables take seconds, and a change to their code is meant to show.
            if manifest and name != "tables" and self.why_stale(job) and not self.why_stale(job, accepting_code=True):
                manifest.setdefault("made_by_code", manifest["code"])
                write_manifest(job.folder, manifest, self.identity(job))
                accepted.append(name)
        return accepted


def job_lock(folder: Path) -> FileLock:
    return FileLock(STATE / "locks" / f"{folder.as_posix().replace('/', '-')}.lock")


def write_manifest(folder: Path, details: Manifest, identity: Manifest) -> None:
    manifest = {**details, "format": MANIFEST_FORMAT, "fingerprint": digest(identity), **identity}
    write_whole(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
