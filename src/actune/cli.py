"""The `actune` command. Each command imports what it needs, so that the others start quickly."""

import atexit
import gc
import io
import os
import signal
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


Labels = Annotated[list[Path] | None, typer.Option(help="A label table: text, xlsx or JSON. Repeat it for each table.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FolderSetting = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A folder's setting, such as label_column=breed.")
]


@app.command()
def init(
    directory: Path,
    preset: Annotated[str | None, typer.Option(help="The settings to start from.  [default: quick]")] = None,
    images: Annotated[Path | None, typer.Option(help="A folder of your own images, to build a classifier for.")] = None,
    labels: Labels = None,
    setting: FolderSetting = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME[=DESCRIPTION]", help="A class, with or without labels. Repeat it for each class."
        ),
    ] = None,
    backbone: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A model on Hugging Face or in timm, or a path. Several are combined."),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0, max=1e6, help="A budget of time. The student gets what the classifier leaves."),
    ] = None,
    student: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add a small model: `default`, or a timm network's name or path.")
    ] = None,
) -> None:
    """Write a ready workspace, with git and DVC set up."""
    from actune.workflow.scaffold.create import check_vacant, create_workspace
    from actune.workflow.scaffold.presets import preset_text

    check_vacant(directory)
    state = "is ready"
    if images is None:
        if labels or setting or classes or backbone or student or minutes is not None:
            raise ActuneError(
                "--labels, --set, --class, --backbone, --student and --minutes are for your own images. Add --images."
            )
        create_workspace(directory, preset_text(preset or "quick"))
    else:
        from actune.workflow.scaffold.for_images import create_for_images
        from actune.workflow.scaffold.own_images import folder_settings

        if preset and (backbone or student or minutes is not None):
            raise ActuneError(
                "A preset has its own encoders and epochs, so it takes no --backbone, --student or --minutes."
            )
        folder = folder_settings(images, labels, setting, classes)
        if create_for_images(directory, folder, preset, backbone or [], minutes, student).blockers:
            state = "is written, but cannot train until the faults above are corrected"
    print(f"The workspace {state}. Go to {directory} and run: snakemake --cores 8 all")


@app.command()
def preset(name: str) -> None:
    """Write a preset into params.yaml."""
    from actune.workflow.scaffold.presets import apply_preset

    backup = apply_preset(name)
    print(f"params.yaml now holds the preset '{name}'." + (f" Your own settings are in {backup}." if backup else ""))


@app.command()
def upgrade() -> None:
    """Bring this workspace's Snakefile, rules, profiles and dvc.yaml up to this version of actune."""
    from actune.workflow.scaffold.upgrade import upgrade_workspace

    changed = False
    for line in upgrade_workspace():
        print(line)
        changed = True
    print("The workspace is upgraded. Its settings and results are as they were." if changed else "Nothing to upgrade.")


@app.command()
def status() -> None:
    """List each job: current, or stale and why."""
    from actune.workflow.commands import status_lines

    print("\n".join(status_lines()))


@app.command()
def run(
    job: str,
    force: Annotated[bool, typer.Option("--force", help="Run it even if it is current.")] = False,
    cores: Annotated[int | None, typer.Option(min=1, help="Use at most this many cores.")] = None,
    summary: Annotated[bool, typer.Option(hidden=True)] = True,
    forked: Annotated[bool, typer.Option(hidden=True)] = False,
    shard: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one job, after any of its inputs that are stale."""
    from actune.workflow.execution.callers import engine_forces, stop_with_dvc
    from actune.workflow.execution.warm import run_in_fork

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # pre-emption is handled as Ctrl-C is
    if not forked:  # a fork works for another process, which has dealt with the engine
        stop_with_dvc()
        force = force or engine_forces(job)
        if (status := run_in_fork([*sys.argv[1:], "--forked", *["--force"] * force])) is not None:
            raise typer.Exit(status)
    from actune.workflow.commands import run_command

    run_command(job, force, cores, summary, shard)


@app.command()
def estimate(
    gpu_tflops: Annotated[
        float,
        typer.Option(min=0.1, help="A GPU's speed in training. Without a GPU, the GPU-hours are calculated from it."),
    ] = 50,
) -> None:
    """Estimate the time, memory and disk that the stale jobs will need on this machine."""
    from actune.workflow.estimating.summary import estimate_lines

    for line in estimate_lines(gpu_tflops):
        print(line, flush=True)


@app.command()
def downloads() -> None:
    """List the files that the plan needs, and which of them are here."""
    from actune.workflow.estimating.downloads import download_lines

    print("\n".join(download_lines()))


@app.command()
def prune(yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Remove the results that are no longer in the plan."""
    from actune.workflow.commands import prune_command

    print(prune_command(lambda question: yes or typer.confirm(question)))


@app.command()
def accept() -> None:
    """Keep the results that only a harmless edit to the code has made stale."""
    from actune.workflow.results.accepting import accept_code
    from actune.workflow.results.workspace import Workspace

    lines = [f"{name}: {outcome}" for name, outcome in accept_code(Workspace())]
    print("\n".join(lines) or "There is nothing to accept: no result is stale only because code was edited.")


@app.command()
def inspect(
    path: Path,
    labels: Labels = None,
    setting: FolderSetting = None,
    as_json: AsJson = False,
) -> None:
    """Audit a folder of images. The exit status is 1 when something stops training."""
    from actune.workflow.scaffold.own_images import audit_json, audit_text, folder_settings, run_audit

    survey = run_audit(folder_settings(path, labels, setting))
    print(audit_json(survey) if as_json else audit_text(survey))
    raise typer.Exit(1 if survey.blockers else 0)


@app.command()
def predict(
    model: Path,
    paths: list[Path],
    out: Annotated[Path, typer.Option(help="A .csv file.")],
    details: Annotated[bool, typer.Option("--details", help="Add each class's probability, and novelty.")] = False,
) -> None:
    """Classify images: files, or all those in folders."""
    _apply_model(model, paths, out, classify=True, details=details)


@app.command()
def embed(model: Path, paths: list[Path], out: Annotated[Path, typer.Option(help="A .npz or .csv file.")]) -> None:
    """Write the features of images: files, or all those in folders."""
    _apply_model(model, paths, out, classify=False)


@app.command()
def explain(model: Path, paths: list[Path], out: Annotated[Path, typer.Option(help="A folder.")]) -> None:
    """Show where the model looked in each image, and the labelled images that are most like it."""
    from actune.serving.explanations import INDEX, write_explanations
    from actune.workflow.planning.params import load_workspaces_plugins

    load_workspaces_plugins()
    _say_written(*write_explanations(model, paths, out), out / INDEX)


def _apply_model(model: Path, paths: list[Path], out: Path, classify: bool, details: bool = False) -> None:
    from actune.serving.outputs import write_outputs
    from actune.workflow.planning.params import load_workspaces_plugins
    from actune.workflow.results.protecting import check_replaceable

    check_replaceable(out, model, paths)
    load_workspaces_plugins()
    _say_written(*write_outputs(model, paths, out, classify, details), out)


def _say_written(written: int, unreadable: int, out: Path) -> None:
    print(f"Wrote {written} images to {out}." + (f" Unreadable and left out: {unreadable}." if unreadable else ""))
    raise typer.Exit(1 if unreadable else 0)


@app.command()
def evaluate(
    model: Path, path: Path, labels: Labels = None, setting: FolderSetting = None, as_json: AsJson = False
) -> None:
    """Score a model on labelled images: a folder for each class, or a folder and --labels."""
    from actune.progress import console, printable
    from actune.serving.inference import load_for_use
    from actune.serving.scoring import score_folder
    from actune.workflow.planning.params import load_workspaces_plugins
    from actune.workflow.scaffold.own_images import audit_for_scoring, folder_settings

    load_workspaces_plugins()
    folder, network = folder_settings(path, labels, setting), load_for_use(model)
    survey, findings = audit_for_scoring(folder, network.decoding, network.thresholds is not None)
    scores = score_folder(network, Path(folder.images), survey)
    for line in [*findings, *scores.warnings()]:
        console.print(printable(line), style="yellow")
    print(scores.as_json() if as_json else scores.as_text())
    raise typer.Exit(1 if survey.unreadable and not folder.skip_unreadable else 0)


@app.command()
def label(
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any that is free.", show_default=False)] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Label this workspace's images on a page that learns while you work."""
    from actune.labelling.launch import serve

    serve(port, open_browser=not no_browser)


@app.command(hidden=True)
def watch(dataset: Annotated[str, typer.Argument()] = "", plugins: bool = False, weights: bool = False) -> None:
    """For DVC: record the state of a folder of the user's images, of the plug-ins, or of the weights."""
    from actune.workflow.engines import record_folder
    from actune.workflow.results.workspace import Workspace
    from actune.workflow.scaffold.plugin_watch import record_plugins
    from actune.workflow.scaffold.weights_watch import record_weights

    if plugins:
        record_plugins(Workspace())
    elif weights:
        record_weights(Workspace())
    else:
        record_folder(Workspace(), dataset)


def main() -> None:
    # By default torch's threads spin between operations, which takes many times longer beside another busy program.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Importing torch and MLflow makes a million objects; collecting among them, and at exit, takes seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may be in any script, and the locale ASCII
    try:
        app(prog_name="actune")
    except (ActuneError, OSError) as error:
        sys.exit(f"Error: {error}")
