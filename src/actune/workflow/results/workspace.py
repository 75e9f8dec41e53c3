"""A workspace's plan and results, and the one idea of "up to date"."""

from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from actune.errors import ActuneError, unknown
from actune.workflow.planning.flat import flatten
from actune.workflow.planning.job import Job
from actune.workflow.planning.params import read_params
from actune.workflow.planning.places import HOME, LOCKS
from actune.workflow.planning.plan import plan
from actune.workflow.planning.rows import excluded_jobs
from actune.workflow.results.comparing import differences, explain
from actune.workflow.results.dvc_store import DvcStore
from actune.workflow.results.hashing import FileHashes, digest
from actune.workflow.results.listing import listing_holds
from actune.workflow.results.manifests import Identity, Manifest, read_manifest
from actune.workflow.results.pinned_weights import backbone_pin_name, pin_name, read_pins
from actune.workflow.results.sources import source_hashes
from actune.workflow.results.unfinished import has_unfinished_work, recognise_release_1

OUTSIDE = "files outside the workspace's jobs"


class Workspace:
    """The workspace in the current directory. All its paths are relative, so that it can be moved."""

    def __init__(self) -> None:
        self.params = read_params(Path("params.yaml"))
        self.jobs = plan(self.params)
        # A stage that is skipped throughout has no jobs. DVC's matrix still has places for them.
        idle = {"evaluate", "student"} - {job.stage for job in self.jobs.values() if not job.skipped}
        self.only_in_dvc = {name: self.jobs.pop(name) for name, job in list(self.jobs.items()) if job.stage in idle}
        self.jobs["tables"] = self.tables_without(set(self.only_in_dvc))
        self.excluded = excluded_jobs(self.params, self.jobs)
        self.put_off: set[str] = set()  # by the last `status`: the excluded jobs that are stale, and what needs them
        self.hashes, self.dvc = FileHashes(), DvcStore()
        self._outside: dict[str, dict[str, str | None]] = {}
        self._listed: set[str] = set()

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            raise ActuneError(unknown("job", name, self.jobs, listed_by="actune status"))
        return self.jobs[name]

    def tables_without(self, jobs: set[str]) -> Job:
        tables = self.jobs["tables"]
        return replace(tables, inputs={role: each for role, each in tables.inputs.items() if each.job not in jobs})

    def log_file(self, job: Job) -> Path:
        return HOME / "logs" / self.params.name / f"{job.name}.log"

    def manifest(self, job: Job) -> Manifest | None:
        return read_manifest(job.folder)

    def keep_listings(self, but: str | None = None) -> None:
        """Within an engine's run, only its `download` job looks at the user's folder.

        Otherwise a photograph that arrives meanwhile would make each later job repeat all before it.
        """
        self._listed = {name for name, job in self.jobs.items() if job.stage == "download" and name != but}

    def listing_is_outdated(self, download: Job) -> bool:
        """Whether a kept listing names a file that has since been changed or removed. New files do not count."""
        if download.name not in self._listed:
            return False
        images, *tables = download.outside
        return not listing_holds(download.folder, images, tables)

    def outside_hashes(self, job: Job) -> dict[str, str | None]:
        if job.name not in self._outside:
            found: dict[str, str | None] = {}
            for position, path in enumerate(job.outside):
                if path.is_dir():
                    found[f"{position}: images"] = self.hashes.of_images(path)
                elif path.exists():
                    found[f"{position}: {path.name}"] = self.hashes(path)
                else:
                    raise ActuneError(f"{path}, which params.yaml names, does not exist.")
            self._outside[job.name] = found
        return self._outside[job.name]

    def identity(self, job: Job, listed: str | None = None) -> Identity:
        """All that the job's result depends on. Its inputs must have been built. `listed` stands for its `outside`."""
        inputs = {OUTSIDE: listed or digest(self.outside_hashes(job))} if job.outside else {}
        for source in job.inputs.values():
            if patterns := source.reads.split():
                outputs = (self.manifest(self.jobs[source.job]) or {}).get("outputs", {})
                read = [name for name in outputs if any(fnmatch(name, pattern) for pattern in patterns)]
                inputs[source.job] = digest({name: outputs[name] for name in read})
        return {
            "settings": {"skipped": True} if job.skipped else flatten(job.settings),
            "inputs": inputs,
            "records": self.records(job),
            "declared_versions": {title: entry.version for title, entry in job.entries.items()},
            "sources": source_hashes(job.entries),
        }

    def records(self, job: Job) -> dict[str, str | None]:
        if job.saved_splits:
            return {job.saved_splits.as_posix(): self.hashes(job.saved_splits)}
        names = [pin_name(job.starts_from)] if job.starts_from else list(map(backbone_pin_name, job.public_backbones))
        pins = read_pins() if names else {}
        return {f"weights {name}": pins[name]["sha256"] for name in names if name in pins}

    def why_stale(self, job: Job, folder: Path | None = None) -> str | None:
        """None if the job's result, or else the one in `folder`, is current, given its inputs as they now are."""
        folder = folder or job.folder
        manifest = read_manifest(folder)
        if manifest is None:
            return "its manifest is missing or damaged" if any(folder.glob("*")) else "not run yet"
        listed = manifest["inputs"].get(OUTSIDE) if job.name in self._listed else None
        if reason := explain(differences(manifest, self.identity(job, listed), job), job):
            return reason
        return self.damage(manifest, folder)

    def damage(self, manifest: Manifest, folder: Path) -> str | None:
        for name, expected in manifest["outputs"].items():
            if self.hashes(folder / name) != expected:
                return f"output missing or damaged: {name}"
        return None

    def status(self) -> dict[str, str | None]:
        """For each job, why it is stale, or None."""
        reasons: dict[str, str | None] = {}
        self.put_off = set()
        for name, planned in self.jobs.items():
            job = self.tables_without(self.put_off) if name == "tables" else planned
            waiting = next((source.job for source in job.inputs.values() if reasons[source.job]), None)
            reasons[name] = self.why_stale(job) or (waiting and f"waits for {waiting}")
            if (reasons[name] and name in self.excluded) or job.needs_any(self.put_off):
                self.put_off.add(name)
            if not waiting and has_unfinished_work(job):
                recognise_release_1(job, self.identity(job))
        self.hashes.save()
        return reasons


def job_lock(folder: Path) -> FileLock:
    """`folder` is from the workspace's home; see `from_home`."""
    return FileLock(LOCKS / f"{folder.as_posix().replace('/', '-')}.lock")
