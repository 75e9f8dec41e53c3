import gzip
import hashlib
import random
import time

import pytest

from actune.data.download import fetch
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError

CONTENT = gzip.compress(bytes(range(256)) * 100)
MD5 = hashlib.md5(CONTENT).hexdigest()


def reply(body, length=None, **headers):
    def answer(handler):
        handler.send_response(200)
        for name, value in {"Content_Length": length or len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return answer


def get(server, folder, **settings):
    (server.folder / "set.gz").write_bytes(CONTENT)
    return fetch(f"{server.url}/set.gz", MD5, folder, DownloadSettings(**{"retries": 0, "timeout": 0.5} | settings))


def test_a_file_is_downloaded_once(server, tmp_path):
    assert get(server, tmp_path).read_bytes() == get(server, tmp_path).read_bytes() == CONTENT
    assert server.requests == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (reply(CONTENT[:50], length=len(CONTENT)), "cut short"),
        (reply(b"\n<!DOCTYPE html><p>Sign in"), "web page"),
        (reply(b"other bytes"), "MD5"),
        (lambda handler: handler.send_error(404), "404"),
        (lambda handler: time.sleep(1), "silent"),
    ],
)
def test_a_bad_download_leaves_no_archive_and_says_what_to_do(server, tmp_path, fault, cause):
    server.faults.append(fault)
    with pytest.raises(ActuneError, match=cause) as error:
        get(server, tmp_path)
    assert f"put it at {tmp_path / 'set.gz'}" in str(error.value)
    assert [path for path in tmp_path.iterdir() if not path.name.startswith(".")] == []


def test_passing_faults_are_retried(server, tmp_path):
    server.faults += [lambda handler: handler.send_error(503), reply(CONTENT[:50], length=len(CONTENT))]
    assert get(server, tmp_path, retries=2).read_bytes() == CONTENT


def test_an_archive_labelled_as_gzip_encoded_stays_packed(server, tmp_path):
    server.faults.append(reply(CONTENT, Content_Encoding="gzip"))
    assert get(server, tmp_path).read_bytes() == CONTENT


def test_a_file_placed_by_hand_is_checked_and_never_deleted(server, tmp_path):
    (tmp_path / "set.gz").write_bytes(CONTENT)
    assert get(server, tmp_path).read_bytes() == CONTENT
    (tmp_path / "set.gz").write_bytes(b"mine")
    with pytest.raises(ActuneError, match="Replace or delete"):
        get(server, tmp_path)
    assert (tmp_path / "set.gz").read_bytes() == b"mine" and server.requests == 0


def test_a_folder_serves_as_a_mirror(server, tmp_path):
    assert get(server, tmp_path, mirror=str(server.folder)).read_bytes() == CONTENT
    assert server.requests == 0


LARGE = random.Random(0).randbytes(400_000)
LARGE_MD5 = hashlib.md5(LARGE).hexdigest()


def ranges(starts, body=LARGE, at_most=150_000, tag='"first"'):
    """Honours Range and If-Range, and drops the connection after so many bytes."""

    def answer(handler):
        asked = handler.headers["Range"] if handler.headers["If-Range"] in (None, tag) else None
        starts.append(start := int(asked[6:-1]) if asked else 0)
        handler.send_response(416 if start >= len(body) else 206 if asked else 200)
        handler.send_header("ETag", tag)
        handler.send_header("Content-Length", max(0, len(body) - start))
        if asked:
            sent = f"{start}-{len(body) - 1}" if start < len(body) else "*"
            handler.send_header("Content-Range", f"bytes {sent}/{len(body)}")
        handler.end_headers()
        handler.wfile.write(body[start : start + at_most])

    return answer


def get_large(server, folder, retries, md5=LARGE_MD5):
    return fetch(f"{server.url}/large", md5, folder, DownloadSettings(retries=retries)).read_bytes()


def test_a_connection_that_keeps_dropping_finishes(server, tmp_path):
    server.faults += [ranges(starts := [])] * 9
    assert get_large(server, tmp_path, retries=1) == LARGE
    assert len(starts) > 2 and starts == sorted(set(starts))
    assert sorted(path.name for path in tmp_path.iterdir() if path.suffix != ".lock") == ["large"]


@pytest.mark.parametrize("meanwhile", ["nothing", "damage", "all came", "too much came", "replaced", "no ranges"])
def test_the_next_run_resumes_if_it_can(server, tmp_path, meanwhile):
    server.faults.append(ranges([]))
    with pytest.raises(ActuneError, match="goes on from byte 131,072"):
        get_large(server, tmp_path, retries=0)
    starts, part = [], tmp_path / ".large.part"
    if meanwhile == "replaced":
        server.faults.append(ranges(starts, LARGE[::-1], len(LARGE), tag='"second"'))
        assert get_large(server, tmp_path, retries=0, md5=None) == LARGE[::-1]
        return
    changed = {"damage": bytes(1000), "all came": LARGE, "too much came": LARGE + b"x"}
    part.write_bytes(changed.get(meanwhile, part.read_bytes()))
    server.faults += [reply(LARGE) if meanwhile == "no ranges" else ranges(starts, at_most=len(LARGE))] * 2
    assert get_large(server, tmp_path, retries=0) == LARGE
    expected = {"nothing": [131_072], "damage": [1000, 0], "all came": [400_000], "too much came": [400_001, 0]}
    assert starts == expected.get(meanwhile, [])
