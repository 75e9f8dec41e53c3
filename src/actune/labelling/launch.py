"""From a workspace to a running page."""

import socket
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from filelock import FileLock

from actune.classifier.fit import fit
from actune.classifier.texts import Tower, text_tower
from actune.data.features import Features
from actune.data.folders.page_labels import page_images
from actune.data.folders.page_table import PageTable, write_page_table
from actune.devices import choose_device, tune_process
from actune.errors import ActuneError
from actune.labelling.advisor import Advisor
from actune.labelling.label_store import LabelStore
from actune.labelling.memory import Memory
from actune.labelling.secret import page_that_leads_to, workspace_token
from actune.labelling.server import make_app
from actune.labelling.session import Session
from actune.models.backbones.stored import StoredBackbone
from actune.workflow.execution.runner import available_cores, backbone_places, run_job
from actune.workflow.planning.places import LOCKS, STATE, page_table
from actune.workflow.results.workspace import Workspace
from actune.workflow.stages.adapt import read_features

LOOPBACK = "127.0.0.1"


def serve(port: int, open_browser: bool) -> None:
    dataset = _own_dataset(Workspace())
    try:  # before the images are encoded, which may take long
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ActuneError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from None
    with listener:
        session, token = open_session(dataset), workspace_token()
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        print(f"Label at {address}\nEach label goes to {session.store.file} at once. Ctrl-C ends this.", flush=True)
        if open_browser:
            webbrowser.open(page_that_leads_to(address).as_uri())
        server = uvicorn.Server(
            uvicorn.Config(make_app(session, token), log_level="warning", timeout_graceful_shutdown=2)
        )
        with session.advisor, suppress(KeyboardInterrupt):
            server.run([listener])
    print("For the model and its report, run: snakemake --cores 8 all")


def open_session(dataset: str) -> Session:
    """Encodes any new images first, by the pipeline's own jobs."""
    table, lock = page_table(dataset), LOCKS / f"labels-{dataset}.lock"
    with FileLock(lock):
        if not table.exists():
            write_page_table(PageTable({}), table)
    workspace = Workspace()  # whose plan now reads that table
    run_job(workspace, f"features/{dataset}")
    params, prepared = workspace.params, workspace.jobs[f"prepare/{dataset}"].folder
    tune_process(params.runtime.threads or available_cores())
    catalogue, features = read_features(prepared, workspace.jobs[f"features/{dataset}"].folder)
    settings = params.adapt[dataset]
    even = settings.head.model_copy(update={"class_shares": "even"})  # the classes may yet change
    device, folder = choose_device(params.runtime.device), params.folders[dataset]
    tower = _text_tower(workspace, dataset, features)
    start = fit(catalogue, features, settings.model_copy(update={"head": even}), device, tower=tower)
    (store := LabelStore(table, lock, page_images(prepared), folder)).pin()
    (advisor := Advisor(start, store, Memory(STATE / f"label-{dataset}.json"))).refit(store.table)
    return Session(advisor, Path(folder.images).expanduser(), catalogue.about.decoding)


def _text_tower(workspace: Workspace, dataset: str, features: Features) -> Tower | None:
    """The page embeds phrases and new classes' names as they are typed."""
    if not (store := features.image_text):
        return None
    job, name = workspace.jobs[f"features/{dataset}"], StoredBackbone.open(store.folder).description["name"]
    places = dict(zip((each.name for each in job.backbones), backbone_places(workspace, job), strict=True))
    return text_tower(places[name])


def _own_dataset(workspace: Workspace) -> str:
    params = workspace.params
    if not params.folders.keys() & params.datasets:
        raise ActuneError("This workspace has no images of your own. Make one with `actune init DIR --images PATH`.")
    candidates = [name for name in params.datasets if name in params.folders and name in params.adapt]
    if not candidates:
        raise ActuneError(
            "The page learns from pretrained backbones, and this workspace has none. Add this line to params.yaml: "
            f"adapt: {{{next(name for name in params.datasets if name in params.folders)}: {{}}}}"
        )
    if len(chosen := [name for name in candidates if name in params.select.datasets] or candidates) > 1:
        raise ActuneError(f"Name the dataset to label in select.datasets: one of {', '.join(chosen)}.")
    return chosen[0]
