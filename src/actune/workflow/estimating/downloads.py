"""Makes the list that `actune downloads` prints. It downloads nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal

from actune.data.datasets.registry import DATASETS, STAND_INS
from actune.data.download import at_hand, check_file
from actune.models.backbones.fetching import bytes_to_fetch, cached_weights, repository_of
from actune.models.public_weights import published_file
from actune.report.table import Cell, Table
from actune.workflow.execution.joblog import never_silent
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import ARCHIVES
from actune.workflow.results.pinned_weights import backbone_pin_name, pin_name, read_pins
from actune.workflow.results.workspace import Workspace

HEADER = ["file", "here", "size", "checksum", "address"]
NOT_PINNED = "recorded at first use"


class Needed(NamedTuple):
    name: str
    here: str
    size: int  # in bytes, or 0 if that is not known
    checksum: str
    address: str


def download_lines() -> Iterator[str]:
    workspace = Workspace()
    with never_silent("downloads"):  # checking a large archive takes a while
        # Most jobs of a plan start from the same few weights.
        wanted = {_what(job): job for name, job in workspace.jobs.items() if name not in workspace.excluded}
        files = list(dict.fromkeys(each for job in wanted.values() for each in _needed_by(workspace, job)))
    if not files:
        yield "This plan needs no download."
        return
    texts = [(name, here, decimal(size) if size else "unknown", *others) for name, here, size, *others in files]
    rows = [list(map(Cell, row)) for row in texts]
    yield Table("", "Files that the plan needs", "", HEADER, rows, len(HEADER)).plain()
    if missing := [each for each in files if not each.here.startswith("yes")]:
        size = "over " * any(not each.size for each in missing) + decimal(sum(each.size for each in missing))
        yield f"\n{len(missing)} of the {len(files)} files are not here, which is {size}."
        yield f"A run downloads them. You can also put them in {ARCHIVES}/, except those from Hugging Face."
    for name in (each.name for each in missing if each.name in STAND_INS):
        yield f"torchvision's {STAND_INS[name][0]} serves in place of {name}."


def _what(job: Job) -> object:
    return (
        job.name if job.stage == "download" else (job.starts_from and pin_name(job.starts_from), *job.public_backbones)
    )


def _needed_by(workspace: Workspace, job: Job) -> Iterator[Needed]:
    pins = read_pins()
    if job.stage == "download" and job.settings["files"]:
        is_done = not workspace.why_stale(job)  # as after `dvc pull`
        for url, (md5, size) in DATASETS[job.dataset].files.items():
            yield _archive(workspace, url, md5, size, job.folder if is_done else ARCHIVES)
    if encoder := job.starts_from:
        pin = pins.get(pin_name(encoder), {})
        checksum = f"SHA-256 {pin['sha256']}" if pin else NOT_PINNED
        if file := published_file(str(encoder.public_weights), encoder.architecture):
            found = _archive(workspace, file.url, None, file.size, ARCHIVES)
            yield found._replace(checksum=f"SHA-256 {file.digest}…" if file.digest and not pin else checksum)
        else:
            yield _on_the_hub(str(encoder.public_weights), pin.get("revision"), checksum)
    for name in job.public_backbones:
        revision = pins.get(backbone_pin_name(name), {}).get("revision")
        yield _on_the_hub(name, revision, f"commit {revision}" if revision else NOT_PINNED)


def _archive(workspace: Workspace, url: str, md5: str | None, size: int, folder: Path) -> Needed:
    url, md5, place = at_hand(url, md5, folder, workspace.params.download)
    name, here, mirror = url.rpartition("/")[2], "no", workspace.params.download.mirror
    if place:
        here = "damaged" if check_file(place, md5) else "yes" if place.parent == folder else "yes, in the mirror"
    address = f"{mirror.rstrip('/')}/{name}" if mirror else url
    return Needed(name, here, place.stat().st_size if place else size, f"MD5 {md5}", address)


def _on_the_hub(name: str, revision: str | None, checksum: str) -> Needed:
    file, address = cached_weights(name, revision), f"https://huggingface.co/{repository_of(name)}"
    return Needed(
        name, "yes" if file else "no", file.stat().st_size if file else bytes_to_fetch(name), checksum, address
    )
