"""The DVC stage that sees edits to plug-ins. It is in a file of its own, which only a workspace with plug-ins has.

dvc.yaml cannot have a stage on condition that a list exists, and one that always ran would never leave DVC up to date.
"""

from contextlib import suppress

from actune.atomic import write_text
from actune.workflow.results.sources import code_digest
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.files import PLUGIN_DIGEST, PLUGIN_STAGE

STAGE = f"""\
# actune writes this file once params.yaml has `plugins`. Commit it; without plug-ins, delete its folder.
stages:
  watch_plugins:
    wdir: ../..
    cmd: pipeline/actune watch --plugins
    always_changed: true
    outs:
      - {PLUGIN_DIGEST.as_posix()}: {{cache: false}}
"""


def keep_plugin_stage(workspace: Workspace) -> None:
    if workspace.params.plugins and PLUGIN_STAGE.parents[1].is_dir() and not PLUGIN_STAGE.exists():
        with suppress(OSError):  # a read-only workspace can still be looked at
            write_text(PLUGIN_STAGE, STAGE)


def record_plugins(workspace: Workspace) -> None:
    used = {title: entry for job in workspace.jobs.values() for title, entry in job.entries.items() if entry.plugged}
    write_text(PLUGIN_DIGEST, code_digest(used) + "\n")
