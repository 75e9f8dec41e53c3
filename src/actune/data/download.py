"""Checksummed downloads. A file appears under its name only once it is whole and right."""

import hashlib
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import requests
from filelock import FileLock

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
        part = _Part(folder / f".{name}.part", source, has_checksum=bool(md5))
        if problem := _transfer_with_retries(part, md5, settings):
            kept = f" The same command goes on from byte {part.size:,}." if part.size else ""
            raise ActuneError(
                f"Could not get {source}: {problem}.{kept}\nDownload {url} yourself and put it at {target}, "
                "or set download.mirror to an address or folder that holds it."
            )
        part.file.replace(target)
        part.discard()
        return target


class _Part:
    """The start of a download, which outlives the run, and the server's mark of the version that it is from."""

    def __init__(self, file: Path, source: str, has_checksum: bool) -> None:
        self.file, self.source, self.has_checksum = file, source, has_checksum
        self.note = file.with_suffix(".version")

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def headers_for_the_rest(self) -> dict[str, str]:
        """Empty, if nothing could show that the rest is of the same file."""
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


def _transfer_with_retries(part: _Part, md5: str | None, settings: DownloadSettings) -> str | None:
    """Each attempt that gets further than any before it starts the count of failures anew."""
    failures, furthest, restarted = 0, part.size, False
    while True:
        try:
            resumed = _transfer(part, settings.timeout)
            if not (problem := _check(part.file, md5)):
                return None
            part.discard()
            if not resumed or restarted:  # a whole but wrong file would only come again
                return problem
            failures, furthest, restarted = 0, 0, True  # what was kept may have been damaged
            continue
        except requests.HTTPError as error:
            assert error.response is not None
            problem = f"the server answered {error.response.status_code} {error.response.reason}"
            if error.response.status_code < 500 and error.response.status_code not in (408, 429):
                return problem
        except requests.exceptions.ChunkedEncodingError:
            problem = "the download was cut short"
        except requests.RequestException as error:
            problem = f"the server is out of reach, or silent for {settings.timeout:g} s ({type(error).__name__})"
        except FileNotFoundError:
            return "there is no such file"
        failures = 1 if part.size > furthest else failures + 1
        furthest = max(furthest, part.size)
        if failures > settings.retries:
            return problem
        log.warning("%s: %s; trying again", part.source, problem)
        time.sleep(min(30, 2**failures / 4))


def _transfer(part: _Part, timeout: float) -> bool:
    """Returns whether it added to what was there."""
    if not part.source.startswith(("http://", "https://")):
        shutil.copyfile(Path(part.source.removeprefix("file://")).expanduser(), part.file)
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


def _check(file: Path, md5: str | None) -> str | None:
    with file.open("rb") as stream:
        if stream.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            return "it is a web page, probably an error or a sign-in page"
        stream.seek(0)
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return f"its MD5 is {found}, not {md5}" if md5 and found != md5.lower() else None
