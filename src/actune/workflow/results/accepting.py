"""`actune accept`: keeping results, and unfinished training, through an edit to the code that changes nothing."""

from collections.abc import Iterator

from actune.workflow.planning.job import Job
from actune.workflow.results.comparing import beyond_code, completed, differences, explain
from actune.workflow.results.manifests import IDENTITY_PARTS, Identity, Manifest, read_manifest, write_manifest
from actune.workflow.results.superseded import kept_results
from actune.workflow.results.unfinished import before_the_edit, note_identity
from actune.workflow.results.workspace import Workspace


def accept_code(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Yields the name of each job that differs from its result or unfinished work, and what was done about it."""
    for name, job in workspace.jobs.items():
        if name == "tables":  # they take seconds, and an edit to their code is meant to show
            continue
        now, manifest = workspace.identity(job), workspace.manifest(job)
        refusal = manifest and explain(beyond_code(manifest, now, job), job)
        if manifest and differences(manifest, now, job):
            _accept_superseded(job, manifest, now)
            if refusal:
                yield name, f"refused, since {refusal}"
            else:
                manifest.setdefault("made_by_code", manifest["sources"])
                write_manifest(job.folder, manifest, now | {"records": manifest["records"] | now["records"]})
                yield name, "accepted"
        if (refusal or not manifest) and (attempt := before_the_edit(job, now)):
            note_identity(attempt, now)
            yield name, f"its unfinished training will resume, from {attempt}"
    workspace.hashes.save()


def _accept_superseded(job: Job, present: Manifest, now: Identity) -> None:
    """Those that the same code made as the present result. The others date from before some other edit."""
    accepted = completed(present, now, job)["sources"]
    for folder in kept_results(job):
        if manifest := read_manifest(folder):
            sources = completed(manifest, now, job)["sources"]
            if all(sources[name] == accepted[name] for name in sources.keys() & accepted):
                identity = {part: manifest[part] for part in IDENTITY_PARTS}
                write_manifest(folder, manifest, identity | {"sources": sources | now["sources"]})
