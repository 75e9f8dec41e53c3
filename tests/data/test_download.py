import gzip
import hashlib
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
def test_a_bad_download_leaves_nothing_and_says_what_to_do(server, tmp_path, fault, cause):
    server.faults.append(fault)
    with pytest.raises(ActuneError, match=cause) as error:
        get(server, tmp_path)
    assert f"put it at {tmp_path / 'set.gz'}" in str(error.value)
    assert [path for path in tmp_path.iterdir() if path.suffix != ".lock"] == []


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
