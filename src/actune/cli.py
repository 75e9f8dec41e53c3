"""The `actune` command. Each command imports what it needs, so that the others start quickly."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from actune.errors import ActuneError

app = typer.Typer(
    help="Many images and few labels into a good classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def init(
    directory: Path,
    preset: Annotated[str, typer.Option(help="The settings to start from.")] = "quick",
) -> None:
    """Write a ready workspace, with git and DVC set up."""
    from actune.workflow.template import create_workspace, preset_text

    create_workspace(directory, preset_text(preset))
    print(f"The workspace is ready. Go to {directory} and run: snakemake --cores 8 all")


@app.command()
def preset(name: str) -> None:
    """Write a preset into params.yaml."""
    from actune.workflow.template import apply_preset

    backup = apply_preset(name)
    print(f"params.yaml now holds the preset '{name}'." + (f" Your own settings are in {backup}." if backup else ""))


@app.command()
def status() -> None:
    """List each job: current, or stale and why."""
    from actune.workflow.template import record_code
    from actune.workflow.workspace import Workspace

    workspace = Workspace()
    record_code()
    width = max(map(len, workspace.jobs))
    for name, reason in workspace.status().items():
        current = "current (skipped)" if workspace.jobs[name].skipped else "current"
        print(f"{name:{width}}  {f'stale: {reason}' if reason else current}")


@app.command()
def run(
    job: str,
    force: Annotated[bool, typer.Option("--force", help="Run it even if it is current.")] = False,
    cores: Annotated[int | None, typer.Option(min=1, help="Use at most this many cores.")] = None,
    summary: Annotated[bool, typer.Option(hidden=True)] = True,
) -> None:
    """Run one job, after any of its inputs that are stale."""
    from actune.workflow import engines
    from actune.workflow.runner import run_job
    from actune.workflow.workspace import Workspace

    workspace = Workspace()
    engines.prepare_for_dvc(workspace)
    if not run_job(workspace, job, force or engines.engine_forces(job), cores):
        print(f"[{job}] is current", file=sys.stderr)
    if job == "tables" and summary:
        print(engines.summary(workspace))


@app.command()
def accept() -> None:
    """Keep the results that only a harmless change of code has made stale."""
    from actune.workflow.workspace import Workspace

    accepted = Workspace().accept_code()
    print("\n".join(f"{name}: accepted" for name in accepted) or "No result is stale through code alone.")


@app.command(hidden=True)
def watch(dataset: str) -> None:
    """For dvc.yaml: record the state of a folder of the user's images."""
    from actune.workflow.engines import record_folder
    from actune.workflow.workspace import Workspace

    record_folder(Workspace(), dataset)


def main() -> None:
    # Importing torch and MLflow makes a million objects; collecting among them, and at exit, takes seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="actune")
    except (ActuneError, OSError) as error:
        sys.exit(f"Error: {error}")
