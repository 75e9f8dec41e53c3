import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from actune.workflow.scaffold.presets import preset_text

from helpers import edit_params

os.environ.update(DVC_NO_ANALYTICS="1", MLFLOW_DISABLE_TELEMETRY="true", OMP_NUM_THREADS="1")
os.environ.pop("MLFLOW_TRACKING_URI", None)
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: not ("in_miniature" in item.name or "a_wheel" in item.name))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes a preset, with changes, as params.yaml of an empty current directory."""
    monkeypatch.chdir(tmp_path)

    def write(changes=None, preset="smoke"):
        Path("params.yaml").write_text(preset_text(preset))
        edit_params(tmp_path, changes or {})

    return write


@pytest.fixture(scope="session")
def real_images(tmp_path_factory):
    """Unpacks one of the archives in ACTUNE_TEST_DATA."""

    def unpack(name):
        archive = Path(os.environ.get("ACTUNE_TEST_DATA", "missing"), name)
        if not archive.exists():
            pytest.skip(f"ACTUNE_TEST_DATA has no {name}")
        folder = tmp_path_factory.mktemp("real")
        with zipfile.ZipFile(archive) as bundle:
            bundle.extractall(folder)
        return folder

    return unpack


@pytest.fixture
def server(tmp_path_factory):
    """Serves `server.folder` on loopback. Each function in `server.faults` answers one request instead."""
    state = SimpleNamespace(folder=tmp_path_factory.mktemp("served"), faults=[], requests=0)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            return state.faults.pop(0)(self) if state.faults else super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=state.folder)) as httpd:
        state.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        httpd.shutdown()
