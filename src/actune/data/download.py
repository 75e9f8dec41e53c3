"""Downloads files and checks their sums. A file appears under its name only once it is whole and right."""

import hashlib
import shutil
from collections.abc import Mapping
from itertools import product
from pathlib import Path

import requests
import tenacity
from filelock import FileLock

from actune.data.datasets.registry import STAND_INS
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError
from actune.progress import log, progress


def fetch(url: str, md5: str | None, folder: Path, settings: DownloadSettings) -> Path:
    """Gives the file of `url` in `folder`: already there, placed by hand, or from the mirror or `url` itself."""
    name = url.rsplit("/", 1)[-1]
    md5 = settings.checksums.get(name, md5)
    target = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{name}.lock"):
        if target.exists():
            if problem := check_file(target, md5):
                raise ActuneError(
                    f"{target} is not the file from {url}: {problem}. Replace or delete it. "
                    f"To accept a repacked copy, give its MD5 under download.checksums as '{name}'."
                )
            return target
        source = f"{settings.mirror.rstrip('/')}/{name}" if settings.mirror else url
        part = _Part(folder / f".{name}.part", source, has_checksum=bool(md5))
        if problem := _download(part, md5, settings):
            kept = f" The same command goes on from byte {part.size:,}." if part.size else ""
            raise ActuneError(
                f"Could not get {source}: {problem}.{kept}\nDownload {url} yourself and put it at {target}, "
                "or set download.mirror to an address or folder that holds it."
            )
        part.file.replace(target)
        part.discard()
        return target


def fetch_or_stand_in(url: str, md5: str, folder: Path, settings: DownloadSettings) -> Path:
    return fetch(*at_hand(url, md5, folder, settings)[:2], folder, settings)


def at_hand(url: str, md5: str | None, folder: Path, settings: DownloadSettings) -> tuple[str, str | None, Path | None]:
    """Gives the address and MD5 of the file to use, and its place if it is in `folder` or in a mirror's folder.

    An archive that can stand in for it is taken where only that one is here.
    """
    start, _, name = url.rpartition("/")
    choices = [(name, md5), *filter(None, [STAND_INS.get(name)])]
    homes = [folder, *filter(None, [_as_path(settings.mirror) if settings.mirror else None])]
    for home, (file, checksum) in product(homes, choices):
        if (home / file).is_file():
            return f"{start}/{file}", settings.checksums.get(file, checksum), home / file
    return url, settings.checksums.get(name, md5), None


def _as_path(source: str) -> Path | None:
    return None if source.startswith(("http://", "https://")) else Path(source.removeprefix("file://")).expanduser()


class _Part:
    """Keeps the start of a download beyond the run, with the server's mark of the version that it is from."""

    def __init__(self, file: Path, source: str, has_checksum: bool) -> None:
        self.file, self.source, self.has_checksum = file, source, has_checksum
        self.note = file.with_suffix(".version")

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def headers_for_the_rest(self) -> dict[str, str]:
        """Asks for the missing bytes, unless nothing could show that they are of the same file."""
        source, _, version = (self.note.read_text() if self.note.exists() else "").partition("\n")
        if self.size and source == self.source and version:
            return {"Range": f"bytes={self.size}-", "If-Range": version}
        return {"Range": f"bytes={self.size}-"} if self.size and self.has_checksum else {}

    def start_anew(self, headers: Mapping[str, str]) -> None:
        self.discard()
        tag = headers.get("ETag", "")
        version = tag if tag.startswith('"') else headers.get("Last-Modified", "")  # a weak tag will not do
        self.note.write_text(f"{self.source}\n{version}")

    def discard(self) -> None:
        self.file.unlink(missing_ok=True)
        self.note.unlink(missing_ok=True)


def _download(part: _Part, md5: str | None, settings: DownloadSettings) -> str | None:
    """Completes `part` and checks it. Returns the problem, if there is one."""
    try:
        for _ in range(2):  # what an earlier run kept may have been damaged
            resumed = _retrying(part, settings)(_transfer, part, settings.timeout)
            if not (problem := check_file(part.file, md5)):
                return None
            part.discard()
            if not resumed:  # a whole but wrong file would only come again
                break
    except requests.RequestException as error:
        return _describe(error, settings.timeout)
    except FileNotFoundError:
        return "there is no such file"
    return problem


def _retrying(part: _Part, settings: DownloadSettings) -> tenacity.Retrying:
    """Retries faults that may pass. An attempt that gets further than any before it restarts the count of failures."""
    furthest = part.size

    def reward_progress(state: tenacity.RetryCallState) -> None:
        nonlocal furthest
        if part.size > furthest:
            furthest, state.attempt_number = part.size, 1

    def warn(state: tenacity.RetryCallState) -> None:
        assert state.outcome is not None
        log.warning("%s: %s; trying again", part.source, _describe(state.outcome.exception(), settings.timeout))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        after=reward_progress,
        stop=tenacity.stop_after_attempt(1 + settings.retries),
        wait=tenacity.wait_exponential(multiplier=0.5, max=30),
        before_sleep=warn,
        reraise=True,
    )


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code >= 500 or error.response.status_code in (408, 429)
    return isinstance(error, requests.RequestException)


def _describe(error: BaseException | None, timeout: float) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut short"
    return f"the server is out of reach, or silent for {timeout:g} s ({type(error).__name__})"


def _transfer(part: _Part, timeout: float) -> bool:
    """Makes one attempt, and returns whether it added to what was there."""
    if local := _as_path(part.source):
        shutil.copyfile(local, part.file)
        return False
    headers = {"Accept-Encoding": "identity", **part.headers_for_the_rest()}
    with requests.get(part.source, stream=True, timeout=timeout, headers=headers) as reply:
        sent_range = reply.headers.get("Content-Range", "")
        if "Range" in headers and sent_range == f"bytes */{part.size}":  # there is no rest
            return True
        resumes = reply.status_code == 206 and sent_range.startswith(f"bytes {part.size}-")
        if "Range" in headers and not resumes and reply.status_code in (206, 416):
            part.discard()
            return _transfer(part, timeout)
        reply.raise_for_status()
        if not resumes:
            part.start_anew(reply.headers)
        size = part.size + int(reply.headers["Content-Length"]) if "Content-Length" in reply.headers else None
        with part.file.open("ab") as sink, progress(part.source.rsplit("/", 1)[-1], size, part.size) as advance:
            # Some servers label a .gz file as gzip-encoded; the checksum is that of the bytes as sent.
            reply.raw.headers.pop("Content-Encoding", None)
            for block in reply.iter_content(2**16):
                advance(sink.write(block))
        whole = sent_range.rpartition("/")[2]
        if whole.isdecimal() and part.size < int(whole):  # a server may send less than was asked for
            raise requests.exceptions.ChunkedEncodingError
    return resumes


def check_file(file: Path, md5: str | None) -> str | None:
    with file.open("rb") as stream:
        if stream.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            return "it is a web page, probably an error or a sign-in page"
        stream.seek(0)
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return f"its MD5 is {found}, not {md5}" if md5 and found != md5.lower() else None
