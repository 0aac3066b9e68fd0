"""Downloads from a loopback server, and files that the user supplies manually."""

import hashlib
import io
import random
import socket
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from rulbench.datasets import mosfet_raw
from rulbench.datasets.parts import data_source, download
from rulbench.errors import DataError, MissingDataError
from rulbench.execution.registry import load_task_registry

FILES = {"a.txt": b"first\n" * 500, "deep/b.txt": b"second\n" * 500, "c.txt": b"third\n"}
LARGE_CONTENT = random.Random(0).randbytes(1 << 22)
TASKS = [p.value for p in load_task_registry().plugins.values() if not p.value.simulated]


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_source(*mirrors, files=FILES, **fields):
    checksums = {name: compute_sha256(content) for name, content in files.items()}
    return data_source.DataSource("toy", "toy", mirrors, checksums=checksums, **fields)


def list_files(directory):
    return sorted(
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    )


def deduplicate_paths(paths):
    return list(dict.fromkeys(paths))


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.user_agent = self.headers["User-Agent"]
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "disconnect":
            return
        if isinstance(fault, tuple):
            status, retry_after = fault
            self.send_response(status)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            return
        content = self.server.files.get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.server.ranges.append(self.headers["Range"])
        offset = 0
        if self.headers["Range"] and self.server.accepts_ranges:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if offset >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if offset else 200)
        if offset:
            self.send_header("Content-Range", f"bytes {offset}-{len(content) - 1}/{len(content)}")
        content = content[offset:]
        if not self.path.startswith("/unsized/"):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        is_truncated = fault == "truncated" or self.path.startswith("/truncated/")
        self.wfile.write(content[: len(content) // 2] if is_truncated else content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RULBENCH_DATA", str(tmp_path))
    return tmp_path / "toy"


@pytest.fixture
def server(monkeypatch):
    """A loopback HTTP server. Downloads are enabled only in tests that use it."""
    monkeypatch.delenv("RULBENCH_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        httpd.requests, httpd.faults, httpd.delays = [], [], []
        httpd.ranges, httpd.accepts_ranges = [], True
        clock = SimpleNamespace(sleep=httpd.delays.append, time=time.time)
        monkeypatch.setattr("urllib3.util.retry.time", clock)
        httpd.files = {
            f"/{mirror}/{name}": b"wrong" if mirror == "wrong" else content
            for mirror in ("good", "truncated", "wrong", "unsized")
            for name, content in FILES.items()
        }
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("mirror", ["good", "unsized"])
def test_files_are_downloaded_once_with_progress_bar(server, directory, capsys, mirror):
    source = make_source(f"{server.url}/{mirror}/")
    assert not source.is_present()
    assert source.read_files() == source.read_files() == FILES
    assert source.is_present()
    assert len(server.requests) == 3
    assert list_files(directory) == sorted(FILES)
    assert "b.txt: " in capsys.readouterr().err
    assert server.user_agent.startswith("rulbench/")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_error_status_is_retried_with_exponential_backoff(server, status):
    server.faults = [(status, None)] * 5
    assert make_source(f"{server.url}/good/").read_files() == FILES
    assert server.delays == [2, 4, 8, 16]


@pytest.mark.parametrize(
    "encode", [str, lambda delay: formatdate(time.time() + delay, usegmt=True)]
)
@pytest.mark.parametrize(("requested", "expected"), [(45, 45), (86400, 120)])
def test_retry_after_header_is_honored_up_to_maximum(server, encode, requested, expected):
    server.faults = [(429, encode(requested))]
    assert make_source(f"{server.url}/good/").read_files() == FILES
    assert server.delays == [pytest.approx(expected, abs=5)]


@pytest.mark.parametrize("fault", ["disconnect", "truncated"])
def test_interrupted_transfer_is_retried(server, fault):
    server.faults = [fault] * 2
    assert make_source(f"{server.url}/good/").read_files() == FILES


def test_rerun_resumes_after_exhausted_retries(server, directory):
    source = make_source(f"{server.url}/good/")
    server.faults = [None, *[(429, "1")] * 6]
    with pytest.raises(MissingDataError, match=r"429\). Wait .*\nRun the same command again"):
        source.read_files()
    assert source.read_files() == FILES
    assert list_files(directory) == sorted(FILES)
    assert server.requests.count("/good/a.txt") == 1


def test_transfer_continues_while_each_attempt_adds_bytes(server):
    server.files["/good/large"], server.faults = LARGE_CONTENT, ["truncated"] * 5
    source = make_source(f"{server.url}/good/", files={"large": LARGE_CONTENT})
    assert source.read_files() == {"large": LARGE_CONTENT}
    offsets = [(1 << 22) - (1 << power) for power in range(21, 16, -1)]
    assert server.ranges == [None, *(f"bytes={offset}-" for offset in offsets)]


@pytest.mark.parametrize("accepts_ranges", [True, False])
def test_rerun_continues_partial_archive(server, directory, accepts_ranges):
    server.files["/all"] = build_zip(FILES | {"large": LARGE_CONTENT})
    server.faults, server.accepts_ranges = ["truncated", *[(429, "1")] * 6], accepts_ranges
    source = make_source(archives={f"{server.url}/all": None})
    with pytest.raises(MissingDataError, match="HTTP 429"):
        source.read_files()
    assert not source.is_present()
    assert source.read_files() == FILES
    assert server.ranges == [None, f"bytes={1 << 21}-"]
    assert list_files(directory) == ["toy.zip"]
    assert (directory / "toy.zip").read_bytes() == server.files["/all"]


def test_server_that_ignores_ranges_and_truncates_is_abandoned(server):
    server.files["/truncated/large"], server.accepts_ranges = LARGE_CONTENT, False
    with pytest.raises(MissingDataError, match="IncompleteRead"):
        make_source(f"{server.url}/truncated/", files={"large": LARGE_CONTENT}).read_files()
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("partial_content", "expected_ranges"),
    [
        (b"thi", ["bytes=3-"]),
        (b"third\n", ["bytes=6-"]),
        (b"bad", ["bytes=3-", None]),
        (b"too long", ["bytes=8-", None]),
    ],
)
def test_partial_file_is_completed_or_replaced(server, directory, partial_content, expected_ranges):
    write_files(directory, {"c.txt.part": partial_content})
    assert make_source(f"{server.url}/good/").read_files(["c.txt"]) == {"c.txt": b"third\n"}
    assert server.ranges == expected_ranges
    assert list_files(directory) == ["c.txt"]


def test_download_falls_back_from_archives_to_mirrors(server):
    source = make_source(f"{server.url}/good/", archives={f"{server.url}/gone.zip": None})
    assert source.read_files() == FILES
    assert server.requests[0] == "/gone.zip"


def test_archive_members_with_same_name_are_matched_by_directory(directory):
    cells = {"train/cell1.csv": b"1", "test/cell1.csv": b"2"}
    write_files(directory, {"all.zip": build_zip({f"top/{name}": cells[name] for name in cells})})
    assert make_source(files=cells).read_files() == cells


@pytest.mark.parametrize("mirror", ["gone", "truncated", "wrong"])
def test_failing_mirror_is_skipped_after_one_file(server, mirror):
    assert make_source(f"{server.url}/{mirror}/", f"{server.url}/good/").read_files() == FILES
    expected = [f"/{mirror}/a.txt", *(f"/good/{name}" for name in FILES)]
    assert deduplicate_paths(server.requests) == expected


def test_files_are_combined_from_incomplete_mirrors(server):
    del server.files["/good/a.txt"], server.files["/unsized/c.txt"]
    assert make_source(f"{server.url}/good/", f"{server.url}/unsized/").read_files() == FILES


def test_download_stops_at_first_unavailable_file_and_discards_wrong_content(server, directory):
    mirrors = tuple(f"{server.url}/{name}/" for name in ("gone", "truncated", "wrong"))
    with pytest.raises(MissingDataError) as caught:
        make_source(*mirrors).read_files()
    summary, details = str(caught.value).split("\n", 1)
    assert summary == "The toy data is missing, and the download failed."
    assert all(text in details for text in (str(directory), *FILES, *mirrors))
    assert server.requests == ["/gone/a.txt", *["/truncated/a.txt"] * 3, "/wrong/a.txt"]
    assert list_files(directory) == ["a.txt.lock"]


def test_unresponsive_server_times_out(server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", (0.05, 0.05))
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        source = make_source(f"http://127.0.0.1:{unresponsive.getsockname()[1]}/")
        with pytest.raises(MissingDataError, match="timed out"):
            source.read_files()


def test_only_missing_files_are_downloaded(server, directory):
    archive = build_zip({"c.txt": FILES["c.txt"]})
    write_files(directory, {"a.txt": FILES["a.txt"], "other.zip": archive})
    assert make_source(f"{server.url}/good/").read_files() == FILES
    assert server.requests == ["/good/deep/b.txt"]


def test_only_complete_and_verified_archive_is_kept(server, directory):
    nested = build_zip({"set/readme.txt": b"", "set/inner.zip": build_zip(FILES)})
    server.files |= {
        "/other-hash": build_zip(FILES),
        "/login-page": b"<html>",
        "/edited": build_zip(FILES | {"c.txt": b"edited"}),
        "/incomplete": build_zip({"a.txt": FILES["a.txt"]}),
        "/truncated/nested": nested,
        "/nested": nested,
    }
    hashes = {"/other-hash": compute_sha256(nested), "/nested": compute_sha256(nested)}
    paths = ["/other-hash", "/login-page", "/edited", "/incomplete", "/truncated/nested", "/nested"]
    source = make_source(archives={server.url + path: hashes.get(path) for path in paths})
    assert source.read_files() == source.read_files() == FILES
    assert deduplicate_paths(server.requests) == paths
    assert list_files(directory) == ["toy.zip"]
    assert (directory / "toy.zip").read_bytes() == nested


def test_download_does_not_overwrite_user_archive(server, directory):
    user_archive = build_zip({"notes.txt": b"mine"})
    write_files(directory, {"toy.zip": user_archive})
    server.files["/all"] = build_zip(FILES)
    assert make_source(archives={f"{server.url}/all": None}).read_files() == FILES
    assert (directory / "toy.zip").read_bytes() == user_archive


def test_offline_mode_sends_no_request(server, monkeypatch):
    monkeypatch.setenv("RULBENCH_OFFLINE", "1")
    with pytest.raises(MissingDataError, match="RULBENCH_OFFLINE"):
        make_source(f"{server.url}/good/").read_files()
    assert server.requests == []


def test_raw_mosfet_archive_requires_explicit_download(server, monkeypatch):
    server.files["/all"] = build_zip(FILES)
    raw = replace(
        mosfet_raw.SOURCE, checksums=make_source().checksums, archives={f"{server.url}/all": None}
    )
    monkeypatch.setattr(mosfet_raw, "SOURCE", raw)
    with pytest.raises(MissingDataError, match=r"python -m rulbench\.datasets\.mosfet_raw"):
        mosfet_raw.load()
    assert server.requests == []
    raw.download_files(FILES)
    assert raw.read_files() == FILES


@pytest.mark.parametrize(
    "local_files",
    [
        FILES,
        {"any name.zip": build_zip(FILES)},
        {"outer.zip": build_zip({"x/in.zip": build_zip(FILES)})},
    ],
    ids=["files", "archive", "nested"],
)
def test_manually_supplied_files_load_offline_from_read_only_directory(directory, local_files):
    write_files(directory, local_files)
    directory.chmod(0o555)
    try:
        assert make_source().is_present()
        assert make_source().read_files() == FILES
        assert list_files(directory) == sorted(local_files)
    finally:
        directory.chmod(0o755)


@pytest.mark.parametrize(
    ("local_files", "message"),
    [
        (FILES | {"a.txt": FILES["a.txt"][:-6]}, "a.txt is incomplete"),
        ({"set.zip": build_zip(FILES | {"c.txt": b"edited"})}, "c.txt in .*set.zip is incomplete"),
        ({"set.zip": build_zip(FILES)[:-40]}, "set.zip is incomplete"),
    ],
    ids=["truncated file", "edited member", "truncated archive"],
)
def test_damaged_file_is_reported_and_left_unchanged(server, directory, local_files, message):
    write_files(directory, local_files)
    with pytest.raises(DataError, match=message) as caught:
        make_source(f"{server.url}/good/").read_files()
    assert not isinstance(caught.value, MissingDataError)
    assert {name: (directory / name).read_bytes() for name in list_files(directory)} == local_files


def test_default_directory_is_in_user_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("RULBENCH_DATA")
    monkeypatch.setattr(data_source, "user_cache_path", lambda project: tmp_path / project)
    assert make_source().directory == tmp_path / "rulbench" / "data" / "toy"


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_missing_data_error_names_directory(task, tmp_path):
    assert not task.present()
    with pytest.raises(MissingDataError) as caught:
        task.load()
    summary, details = str(caught.value).split("\n", 1)
    assert "missing" in summary
    assert summary.endswith(".")
    assert str(tmp_path) in details
    assert list(tmp_path.iterdir()) == []


def test_every_task_has_citation_and_known_family():
    assert all(task.citation for task in TASKS)
    families = "engines filters MOSFETs batteries cracks bearings drives amplifiers"
    assert {task.family for task in TASKS} == set(families.split())
