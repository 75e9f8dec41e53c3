"""Checksummed downloads. A file appears under its name only once it is whole and right."""

import hashlib
import shutil
import time
from pathlib import Path

import requests
from filelock import FileLock

from actune.atomic import replacing
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError
from actune.progress import log, progress


def fetch(url: str, md5: str | None, folder: Path, settings: DownloadSettings) -> Path:
    """The file of `url` in `folder`: already there, placed by hand, or from the mirror or `url` itself."""
    name = url.rsplit("/", 1)[-1]
    md5 = settings.checksums.get(name, md5)
    target = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{name}.lock"):
        if target.exists():
            if problem := _check(target, md5):
                raise ActuneError(
                    f"{target} is not the file from {url}: {problem}. Replace or delete it. "
                    f"To accept a repacked copy, give its MD5 under download.checksums as '{name}'."
                )
            return target
        source = f"{settings.mirror.rstrip('/')}/{name}" if settings.mirror else url
        with replacing(target, only_writer=True) as draft:
            if problem := _transfer_with_retries(source, draft, md5, settings):
                raise ActuneError(
                    f"Could not get {source}: {problem}.\nDownload {url} yourself and put it at {target}, "
                    "or set download.mirror to an address or folder that holds it."
                )
        return target


def _transfer_with_retries(source: str, file: Path, md5: str | None, settings: DownloadSettings) -> str | None:
    for retries_left in range(settings.retries, -1, -1):
        try:
            _transfer(source, file, settings.timeout)
            return _check(file, md5)  # a whole but wrong file would only come again
        except requests.HTTPError as error:
            assert error.response is not None
            problem = f"the server answered {error.response.status_code} {error.response.reason}"
            if error.response.status_code < 500 and error.response.status_code not in (408, 429):
                break
        except requests.exceptions.ChunkedEncodingError:
            problem = "the download was cut short"
        except requests.RequestException as error:
            problem = f"the server is out of reach, or silent for {settings.timeout:g} s ({type(error).__name__})"
        except FileNotFoundError:
            return "there is no such file"
        if retries_left:
            log.warning("%s: %s; trying again", source, problem)
            time.sleep(min(30, 2 ** (settings.retries - retries_left) / 2))
    return problem


def _transfer(source: str, file: Path, timeout: float) -> None:
    if not source.startswith(("http://", "https://")):
        shutil.copyfile(Path(source.removeprefix("file://")).expanduser(), file)
        return
    with requests.get(source, stream=True, timeout=timeout, headers={"Accept-Encoding": "identity"}) as reply:
        reply.raise_for_status()
        size = int(reply.headers.get("Content-Length", 0)) or None
        with file.open("wb") as sink, progress(source.rsplit("/", 1)[-1], size) as advance:
            # Some servers label a .gz file as gzip-encoded; the checksum is that of the bytes as sent.
            reply.raw.headers.pop("Content-Encoding", None)
            for block in reply.iter_content(2**18):
                advance(sink.write(block))


def _check(file: Path, md5: str | None) -> str | None:
    with file.open("rb") as stream:
        if stream.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            return "it is a web page, probably an error or a sign-in page"
        stream.seek(0)
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return f"its MD5 is {found}, not {md5}" if md5 and found != md5.lower() else None
