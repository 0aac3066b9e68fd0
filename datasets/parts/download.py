"""HTTP download of one file, with retries, resumption and checksum verification."""

import hashlib
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

lazy import requests
lazy from filelock import FileLock
lazy from tqdm import tqdm
lazy from urllib3.util import Retry

TIMEOUT_SECONDS = (10.0, 20.0)
"""The connection timeout and the read timeout."""
RETRY_STATUS_CODES = (408, 429, 500, 502, 503, 504)
MAX_RETRIES = 5
MAX_CONNECTION_RETRIES = 2
"""For a server that does not respond, or that drops the connection before it sends new bytes."""
BACKOFF_FACTOR = 1.0
"""Retries wait 0, 2, 4, 8 and 16 times this many seconds, unless the server sends `Retry-After`."""
MAX_RETRY_AFTER_SECONDS = 120


def download_file(url: str, path: Path, sha256: str | None) -> None:
    """Download `url`, and create `path` only if the file is complete and matches any `sha256`.

    An incomplete download stays in a `.part` file beside `path`, which the next call continues.
    """
    partial_path, lock_path = (path.with_name(path.name + suffix) for suffix in (".part", ".lock"))
    with FileLock(lock_path):
        while not path.exists():  # Another process may have downloaded it.
            is_resumed = _get_size(partial_path) > 0
            _download_remainder(url, partial_path)
            if sha256 is None or _compute_sha256(partial_path) == sha256:
                partial_path.replace(path)
                break
            partial_path.unlink()
            if not is_resumed:  # Otherwise the earlier bytes may be another mirror's: start again.
                raise ValueError(f"the file does not have the expected SHA-256, {sha256}")
    lock_path.unlink(missing_ok=True)


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download_remainder(url: str, path: Path) -> None:
    """Continue after an interrupted response body. urllib3 retries only until headers arrive."""
    failure_count, max_size = 0, _get_size(path)
    with _create_session() as session:
        while True:
            offset = _get_size(path)
            headers = {"Range": f"bytes={offset}-"} if offset else {}
            with session.get(
                url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS
            ) as response:
                try:
                    _save_response(response, path, offset)
                    return
                except requests.exceptions.ChunkedEncodingError, requests.ConnectionError:
                    failure_count = 0 if _get_size(path) > max_size else failure_count + 1
                    max_size = max(max_size, _get_size(path))
                    if failure_count > MAX_CONNECTION_RETRIES:
                        raise


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _create_session() -> requests.Session:
    retry = Retry(
        total=MAX_RETRIES,
        connect=MAX_CONNECTION_RETRIES,
        read=MAX_CONNECTION_RETRIES,
        other=0,
        status_forcelist=RETRY_STATUS_CODES,
        backoff_factor=BACKOFF_FACTOR,
        retry_after_max=MAX_RETRY_AFTER_SECONDS,
        raise_on_status=False,
    )
    session = requests.Session()
    session.headers["User-Agent"] = f"rulbench/{version('rulbench')}"
    session.headers["Accept-Encoding"] = "identity"  # A range counts the encoded bytes.
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return session


def _save_response(response: requests.Response, path: Path, offset: int) -> None:
    """Write the body to `path`, after its first `offset` bytes if the server sent that range."""
    if offset and response.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:
        return  # No bytes remain.
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise requests.HTTPError(
            "the server is limiting requests (HTTP 429). Wait a few minutes before you rerun."
        )
    response.raise_for_status()
    if response.status_code != HTTPStatus.PARTIAL_CONTENT:
        offset = 0
    size = offset + int(response.headers.get("Content-Length", 0))
    progress_bar = tqdm(
        desc=path.stem, initial=offset, total=size, unit="B", unit_scale=True, leave=False
    )
    with progress_bar, path.open("ab" if offset else "wb") as file:
        for chunk in response.iter_content(1 << 16):
            progress_bar.update(file.write(chunk))
