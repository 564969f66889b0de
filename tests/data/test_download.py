"""Downloads, from a server on the loopback interface."""

import concurrent.futures
import hashlib
import http.server
import io
import tarfile
import threading
import types
import zipfile

import numpy as np
import pooch
import pytest

from jgcn.common.errors import InputError
from jgcn.data import catalogue, download, split_files
from jgcn.data.catalogue import ENTRIES, Entry
from jgcn.data.checksums import checksum

CONTENT = bytes(range(256)) * 4000


class Handler(http.server.BaseHTTPRequestHandler):
    """Gives each path's answers in turn, and the last one from then on."""

    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path, [404])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = answer() if callable(answer) else answer
        if answer == "hang up":
            return
        if isinstance(answer, int):
            self.send_error(answer)
            return
        self.send_response(200)
        self.send_header("Content-Length", len(CONTENT if answer == "half" else answer))
        self.end_headers()
        self.wfile.write(CONTENT[:1000] if answer == "half" else answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch.core, "time", types.SimpleNamespace(sleep=lambda _: None))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.asked = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def entry(server, *served):
    return Entry("toy", None, "toy", ("a", "b"), tuple(f"{server.url}/{s}" for s in served), ())


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def archive(*names):
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as contents:
        for name in names:
            contents.writestr(name, CONTENT)
    return result.getvalue()


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_retries_and_downloads_once(server, tmp_path, capsys, caplog, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    caplog.set_level("INFO", "jgcn")
    server.answers = {"/a": [503, "half", CONTENT], "/b": [b"b"]}
    for _ in range(2):
        assert download.fetch(entry(server, "a", "b"), tmp_path).read_bytes() == CONTENT
    assert server.asked == ["/a", "/a", "/a", "/b"]
    assert files_in(tmp_path) == ["toy/a", "toy/b"]
    (tmp_path / "own").touch()
    assert (tmp_path / "toy/a").stat().st_mode == (tmp_path / "own").stat().st_mode
    assert "Downloaded a" in caplog.text
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("hang up", "connection"), (404, "answered 404"), (b"forged", "checksum")],
)
def test_a_failure_says_what_to_put_where(server, tmp_path, monkeypatch, answer, reason):
    monkeypatch.setattr(download, "checksum", lambda _: hashlib.sha256(CONTENT).hexdigest())
    server.answers = {"/a": [CONTENT], "/b": [answer]}
    with pytest.raises(InputError, match=reason) as caught:
        download.fetch(entry(server, "a", "b"), tmp_path)
    assert f"in {tmp_path / 'toy'}: b from {server.url}" in str(caught.value)
    assert (server.asked.count("/b"), files_in(tmp_path)) == (3, ["toy/a"])


@pytest.mark.parametrize(
    "content",
    [
        archive("x/a", "x/b", "../../../outside"),
        archive("x/a", "x/b", "x\\..\\..\\outside"),
        archive("x/a"),
        archive("x/a", "x/b")[:-100],
    ],
    ids=["parent", "backslashes", "incomplete", "cut short"],
)
def test_bad_archives_leave_nothing(server, tmp_path, content):
    server.answers = {"/toy.zip": [content]}
    with pytest.raises(InputError, match="Unpack http://127.0.0.1"):
        download.fetch(entry(server, "toy.zip"), tmp_path / "data")
    assert not files_in(tmp_path)


def test_an_unconfirmed_checksum_only_warns(server, tmp_path, caplog):
    server.answers = {"/ms_academic_cs.npz": [CONTENT], "/b": [CONTENT]}
    path = download.fetch(entry(server, "ms_academic_cs.npz", "b"), tmp_path)
    assert path.read_bytes() == CONTENT
    assert caplog.text.count("is used all the same") == 1


def test_only_the_sets_files_come_out_of_a_tar_archive(server, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as contents:
        for name in ("x/a", "x/README", "../../outside", "x/b"):
            member = tarfile.TarInfo(name)
            member.size = len(CONTENT)
            contents.addfile(member, io.BytesIO(CONTENT))
    server.answers = {"/toy.tgz": [packed.getvalue()[:2000], packed.getvalue()]}
    with pytest.raises(InputError, match="cut short"):
        download.fetch(entry(server, "toy.tgz"), tmp_path)
    assert download.fetch(entry(server, "toy.tgz"), tmp_path).read_bytes() == CONTENT
    assert files_in(tmp_path) == ["toy/a", "toy/b"]


def test_a_tuned_split_is_downloaded_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "_TUNED_GNN", server.url)
    content = io.BytesIO()
    np.savez(content, train=[2, 0], valid=[1], test=[3])
    server.answers = {"/amazon-computer_split.npz": [content.getvalue()]}
    for _ in range(2):
        split = split_files.tuned("amazon-computers", tmp_path)
        assert [part.tolist() for part in split] == [[2, 0], [1], [3]]
    assert (len(server.asked), files_in(tmp_path)) == (1, ["splits/amazon-computers_split.npz"])


@pytest.mark.parametrize("served", [("a", "b"), ("toy.zip",)])
def test_jobs_can_share_a_folder(server, tmp_path, served):
    together = threading.Barrier(3, timeout=30)
    first = archive("x/a", "x/b") if len(served) == 1 else CONTENT

    def answer():
        together.wait()
        return first

    def job(_):
        path = download.fetch(entry(server, *served), tmp_path)
        return path.read_bytes() == path.with_name("b").read_bytes() == CONTENT

    server.answers = {f"/{served[0]}": [answer], "/b": [CONTENT]}
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert all(pool.map(job, range(3)))
    assert files_in(tmp_path) == ["toy/a", "toy/b"]


@pytest.mark.parametrize(
    "name",
    [
        *("cora", "citeseer", "pubmed", "texas", "minesweeper"),
        *("gnn-benchmark-citeseer", "ppnp-citeseer", "political-books"),
        *("chameleon-filtered", "tolokers", "facebook", "chameleon", "usa-airports"),
        *("split of amazon-photo", "split of coauthor-cs"),
    ],
)
def test_checksums_are_those_of_the_real_files(data_dir, name):
    known = ENTRIES.get(name) or catalogue.tuned_split(name.removeprefix("split of "))
    for file, url in zip(known.files, known.urls, strict=True):
        content = (data_dir / known.folder / file).read_bytes()
        assert checksum(url) == hashlib.sha256(content).hexdigest()
