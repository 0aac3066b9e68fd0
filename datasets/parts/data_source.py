"""The published files of a data set: their local directory, their download and their checksums."""

import hashlib
import os
import zipfile
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

lazy from platformdirs import user_cache_path

from rulbench.datasets.parts.download import download_file
from rulbench.datasets.parts.package_data import read_checksums
from rulbench.errors import DataError, MissingDataError

DAMAGED_FILE_HINT = "Replace the file, or delete it so that rulbench downloads it again."


def get_data_directory() -> Path:
    """Return `RULBENCH_DATA` or, if that is not set, a directory in the user's cache."""
    if directory := os.environ.get("RULBENCH_DATA"):
        return Path(directory).expanduser()
    return user_cache_path("rulbench") / "data"


def build_github_url(repository: str, commit: str, directory: str = "") -> str:
    """Build the URL prefix of a directory's files at one commit. `directory` ends in a slash."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{directory}"


@dataclass(frozen=True)
class DataSource:
    """A data set's files, served individually by `mirrors`, or together as one of `archives`.

    An archive is a zip file, possibly with nested zip files. It is never extracted to disk, so
    the directory can be read-only. Checksums apply to its members, so it may be repacked.
    """

    title: str
    directory_name: str
    mirrors: tuple[str, ...] = ()
    """URL prefixes, to which a file's path is appended."""
    archives: Mapping[str, str | None] = field(default_factory=dict)
    """The SHA-256 of each archive, or None if unknown, by URL."""
    download_command: str | None = None
    """The command that downloads a data set too large to download automatically."""
    checksums: Mapping[str, str] = field(default_factory=dict)
    """Each file's SHA-256, by relative path. The default is `checksums/<directory_name>.csv`."""

    def __post_init__(self) -> None:
        if not self.checksums:
            object.__setattr__(self, "checksums", read_checksums(self.directory_name))

    @property
    def directory(self) -> Path:
        """The local directory of the files."""
        return get_data_directory() / self.directory_name

    def is_present(self, names: Iterable[str] | None = None) -> bool:
        """Test whether the files, by default all, or any archive exist locally. Opens no file."""
        return not self._list_absent(names or self.checksums) or bool(self._list_archives())

    def read_files(self, names: Collection[str] | None = None) -> dict[str, bytes]:
        """Read and verify the files, by default all, after downloading any that are missing."""
        return dict(self.iter_files(names or self.checksums))

    def iter_files(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the items of `read_files` in arbitrary order, with one file in memory at a time."""
        absent = self._list_absent(names)
        pending = absent.copy()
        yield from self._read_archives(pending)
        if pending:
            if self.download_command:
                raise self._build_error(pending, f"is downloaded only by `{self.download_command}`")
            self.download_files(pending)
            absent = self._list_absent(names)
            pending = self._list_absent(pending)
            yield from self._read_archives(pending)
        if pending:
            raise self._build_error(pending, "is not in the downloaded archive")
        for name in names:
            if name not in absent:
                path = self.directory / name
                yield name, self._verify_checksum(name, path.read_bytes(), str(path))

    def download_files(self, names: Collection[str]) -> None:
        """Download an archive, or else the files. Stop at the first file that no mirror serves."""
        if os.environ.get("RULBENCH_OFFLINE", "0") not in ("", "0"):
            raise self._build_error(names, "RULBENCH_OFFLINE forbids downloads")
        failures = []
        for url in self.archives:
            try:
                self._download_archive(url)
                return
            except (OSError, ValueError, DataError) as error:
                failures.append(f"{url} failed: {error}")
        mirrors = deque(self.mirrors)
        for name in names:
            for _ in self.mirrors:
                try:
                    download_file(mirrors[0] + name, self.directory / name, self.checksums[name])
                    break
                except (OSError, ValueError) as error:
                    failures.append(f"{mirrors[0]}{name} failed: {error}")
                    mirrors.rotate(-1)
            else:
                failures.append("Run the same command again to continue: what has arrived is kept.")
                raise self._build_error(self._list_absent(names), "the download failed", failures)

    def _list_absent(self, names: Iterable[str]) -> list[str]:
        directory = self.directory
        return [name for name in names if not (directory / name).is_file()]

    def _list_archives(self) -> list[Path]:
        return sorted(self.directory.glob("[!.]*.zip"))

    def _verify_checksum(self, name: str, content: bytes, location: str) -> bytes:
        if hashlib.sha256(content).hexdigest() != self.checksums[name]:
            raise DataError(
                f"{location} is incomplete or is not the published file: expected SHA-256 "
                f"{self.checksums[name]}. {DAMAGED_FILE_HINT}"
            )
        return content

    def _read_archives(self, pending: list[str]) -> Iterator[tuple[str, bytes]]:
        for path in self._list_archives():
            if pending:
                yield from self._read_archive(path, pending, str(path))

    def _read_archive(
        self, file: Path | IO[bytes], pending: list[str], location: str
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the files of `pending` that the archive contains, and remove them from the list."""
        try:
            with zipfile.ZipFile(file) as archive:
                # Read in stored order: seeking backward in a nested archive decompresses it again.
                for member in sorted(archive.infolist(), key=lambda member: member.header_offset):
                    base_name = PurePosixPath(member.filename).name
                    member_path = f"{member.filename} in {location}"
                    name = self._match_member(member.filename)
                    if name is not None and name in pending:
                        pending.remove(name)
                        yield name, self._verify_checksum(name, archive.read(member), member_path)
                    elif pending and base_name.endswith(".zip") and not base_name.startswith("."):
                        with archive.open(member) as nested:
                            yield from self._read_archive(nested, pending, member_path)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            message = f"{location} is incomplete or damaged ({error}). {DAMAGED_FILE_HINT}"
            raise DataError(message) from error

    def _match_member(self, member_name: str) -> str | None:
        """Find an archive member's key in `checksums`. Directories only disambiguate base names."""
        path = PurePosixPath(member_name)
        names = [name for name in self.checksums if name.rpartition("/")[2] == path.name]
        if len(names) > 1:
            names = [name for name in names if path.match(name)]
        return names[0] if names else None

    def _download_archive(self, url: str) -> None:
        """Download an archive. If its SHA-256 is unknown, verify every file before keeping it."""
        # `_list_archives` skips this name, which differs by URL because the archives' bytes do.
        path = self.directory / f".archive-{list(self.archives).index(url) + 1}.zip"
        download_file(url, path, self.archives[url])
        if self.archives[url] is None:
            pending = list(self.checksums)
            try:
                deque(self._read_archive(path, pending, "the download"), maxlen=0)
                if pending:
                    raise DataError(f"the archive does not contain {pending[0]}")
            except DataError:
                path.unlink()
                raise
        destination, copy_number = self.directory / f"{self.directory_name}.zip", 1
        while destination.exists():
            copy_number += 1
            destination = destination.with_stem(f"{self.directory_name}-{copy_number}")
        path.replace(destination)
        for leftover in self.directory.glob(".archive-*"):
            leftover.unlink()

    def _build_error(
        self, names: Collection[str], reason: str, failures: Sequence[str] = ()
    ) -> MissingDataError:
        """Build the error that explains how to supply the missing files manually."""
        first, *others = names
        file_list = ", ".join([first, *others[:2]])
        if len(others) > 2:
            file_list += f" and {len(others) - 2} more"
        lines = [
            f"The {self.title} data is missing, and {reason}.",
            f"Put {file_list}, or a zip file of them, in {self.directory}",
            "(RULBENCH_DATA sets the parent of that directory). The files are published at:",
            *(f"  {url}" for url in self.archives),
            *(f"  {mirror}{first} and so on" for mirror in self.mirrors),
            *failures,
        ]
        return MissingDataError("\n".join(lines))
