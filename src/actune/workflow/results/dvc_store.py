"""Finds a job's finished results in DVC's cache and on its default remote, whichever commit or experiment made them."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.planning.places import SET_ASIDE
from actune.workflow.results.manifests import Manifest, parse_manifest

COMMITS_SEARCHED = 100  # the latest that changed dvc.lock


@dataclass(frozen=True)
class Versioned:
    """A job's folder as DVC keeps it."""

    place: str
    store: Any  # DVC's database of objects
    files: dict[str, str]  # each one's MD5, by its name in the folder
    manifest: Manifest

    def copy_to(self, folder: Path) -> None:
        for name in ["manifest.json", *self.manifest["outputs"]]:
            if name in self.files:  # or else the copy shows as damaged
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with _opened(self.store, self.files[name]) as stored, (folder / name).open("wb") as copy:
                    shutil.copyfileobj(stored, copy)


class DvcStore:
    """The store of the workspace in the current directory."""

    def results_for(self, folder: Path, job: str) -> Iterator[Versioned]:
        if not (Path("dvc.lock").exists() or Path(".dvc/cache").exists()):
            return
        try:
            yield from (each for each in self._cached if each.manifest["job"] == job)
            if self._repository.config["core"].get("remote"):
                yield from (each for each in self._pushed(folder) if each.manifest["job"] == job)
        except Exception as error:  # DVC raises its own errors, and those of each kind of remote
            log.warning("DVC's store could not be searched for an earlier result of %s: %.300s", job, error)

    @cached_property
    def _repository(self) -> Any:
        from dvc.repo import Repo  # which stays off the path that has nothing to do

        return Repo()

    @cached_property
    def _cached(self) -> list[Versioned]:
        cache = self._repository.cache.local
        listings = sorted(Path(cache.path).glob("*/*.dir"), key=lambda file: -file.stat().st_mtime)
        return [each for file in listings for each in _results_in(cache, file.parent.name + file.name, "DVC's cache")]

    def _pushed(self, folder: Path) -> Iterator[Versioned]:
        """A remote may be slow to list, so it is asked only for what has been recorded under that folder's name."""
        outputs = "|".join(re.escape(each.as_posix()) for each in (folder, folder.parents[1]))  # or its sweep's
        entry = re.compile(rf"path:\s+(?:{outputs})\s+hash: md5\s+md5: (\w+\.dir)")
        listings = [listing for text in self._locks for listing in entry.findall(text)]
        if (pointer := Path(f"{SET_ASIDE / folder}.dvc")).exists():
            listings += re.findall(r"md5: (\w+\.dir)", pointer.read_text())
        for listing in dict.fromkeys(listings):
            yield from _results_in(self._repository.cloud.get_remote_odb(), listing, "DVC's remote")

    @cached_property
    def _locks(self) -> list[str]:
        def git(*arguments: str) -> str:
            return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout

        commits = git("log", "--all", f"--max-count={COMMITS_SEARCHED}", "--format=%H", "--", "dvc.lock").split()
        present = [Path("dvc.lock").read_text()] if Path("dvc.lock").exists() else []
        return [*present, *(git("show", f"{commit}:./dvc.lock") for commit in commits)]


def _results_in(store: Any, listing: str, place: str) -> Iterator[Versioned]:
    """A sweep's output holds the folders of many jobs. A shared cache may hold what no actune can read."""
    with suppress(FileNotFoundError, ValueError, KeyError), _opened(store, listing) as stream:
        files = {PurePosixPath(entry["relpath"]): entry["md5"] for entry in json.load(stream)}
        for file in (file for file in files if file.name == "manifest.json"):
            with suppress(FileNotFoundError, ActuneError), _opened(store, files[file]) as text:
                if (manifest := parse_manifest(text.read(), Path(file))) and "job" in manifest:
                    members = (each for each in files if each.is_relative_to(file.parent))
                    inside = {str(each.relative_to(file.parent)): files[each] for each in members}
                    yield Versioned(place, store, inside, manifest)


def _opened(store: Any, md5: str) -> Any:
    return store.fs.open(store.oid_to_path(md5), "rb")
