"""`actune accept`: keeping results, and unfinished training, through an edit to the code that changes nothing."""

from collections.abc import Iterator

from actune.workflow.results.comparing import beyond_code, differences, explain
from actune.workflow.results.manifests import write_manifest
from actune.workflow.results.unfinished import attempts, note_identity
from actune.workflow.results.workspace import Workspace


def accept_code(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Yields the name of each job that differs from its result or unfinished work, and what was done about it."""
    for name, job in workspace.jobs.items():
        if name == "tables":  # they take seconds, and an edit to their code is meant to show
            continue
        now = workspace.identity(job)
        for folder, stored in attempts(job):
            if differences(stored, now, job) and not beyond_code(stored, now, job):
                note_identity(folder, now)
                yield name, "its unfinished training will resume"

        manifest = workspace.manifest(job)
        if not manifest or not differences(manifest, now, job):
            continue
        if reason := explain(beyond_code(manifest, now, job), job):
            yield name, f"refused, since {reason}"
        else:
            manifest.setdefault("made_by_code", manifest["sources"])
            write_manifest(job.folder, manifest, now | {"records": manifest["records"] | now["records"]})
            yield name, "accepted"
    workspace.hashes.save()
