"""Reading of a table from a file, a directory of files or a DataFrame."""

import csv
import io
import re
import tarfile
import zipfile
from compression import bz2, gzip, lzma, zlib, zstd
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from rulbench.errors import ConfigurationError, DataError
from rulbench.userdata import Source
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.delimited import read_delimited
from rulbench.userdata.read.table import FILE_COLUMN, Table, format_names
from rulbench.userdata.read.value_parsing import normalize_cell
from rulbench.userdata.read.workbook import read_workbook

MAX_BYTES = 1_000_000_000
WORKBOOK_COMPRESSION_RATIO = 5
"""The factor by which a workbook's size counts toward `MAX_BYTES`."""
MAX_CELLS = 150_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
STREAM_MODULES = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
COMPRESSED_SUFFIXES = (*STREAM_MODULES, ".zip", ".tar")
DECOMPRESSION_ERRORS = (
    *(ValueError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError),
)


def read_table(source: Source, layout: Layout = Layout()) -> Table:  # noqa: B008
    """Read a table without its blank rows. With no header, the columns are named "1", "2", ..."""
    if layout.decimal not in (None, ".", ","):
        raise ConfigurationError(f"--decimal must be '.' or ',', got {layout.decimal!r}")
    if isinstance(source, pd.DataFrame):
        cells = _convert_frame("the DataFrame", source)
        return Table.from_cells(cells, "the DataFrame", layout.decimal)
    path = Path(source).expanduser()
    try:
        cells = _read_directory(path, layout) if path.is_dir() else _read_file(path, layout)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from error
    return Table.from_cells(cells, str(path), layout.decimal)


def get_table_name(path: Path) -> str:
    """Get a file's name without its format and compression suffixes: pumps for pumps.csv.gz."""
    is_compressed = path.suffix.lower() in COMPRESSED_SUFFIXES
    return get_table_name(Path(path.stem)) if is_compressed else path.stem


def _read_file(path: Path, layout: Layout) -> pd.DataFrame:
    _check_byte_count(path, _estimate_size(path))
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET_SUFFIXES:
            metadata = pyarrow.parquet.read_metadata(path)
            check_cell_count(path, metadata.num_rows * metadata.num_columns)
            return _convert_frame(path, pd.read_parquet(path))
        if suffix in WORKBOOK_SUFFIXES:
            cells, header = read_workbook(path, layout)
        else:
            cells, header = read_delimited(path, _read_bytes(path), layout)
    except (pa.ArrowException, csv.Error) as error:
        raise DataError(f"{path} is not a readable table: {error}") from error
    return _clean_cells(path, cells, header)


def _read_bytes(path: Path) -> bytes:
    """Read at most `MAX_BYTES` from a file, decompressing it according to its suffix."""
    suffix, limit = path.suffix.lower(), MAX_BYTES + 1
    try:
        if ".tar" in (suffix, Path(path.stem).suffix.lower()):
            with tarfile.open(path) as tar:
                member = tar.extractfile(_get_only_member(tar.getnames()))
                content = member.read(limit) if member else b""
        elif suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                content = archive.open(_get_only_member(archive.namelist())).read(limit)
        else:
            with STREAM_MODULES.get(suffix, io).open(path, "rb") as file:
                content = file.read(limit)
    except DECOMPRESSION_ERRORS as error:
        remedy = "Extract it, and pass the file or the directory"
        raise DataError(f"cannot decompress {path}: {str(error)[:200]}. {remedy}") from error
    _check_byte_count(path, len(content))
    return content


def _get_only_member(names: list[str]) -> str:
    if len(names) != 1:
        raise ValueError(f"the archive has {len(names)} members: {format_names(names)}")
    return names[0]


def _read_directory(directory: Path, layout: Layout) -> pd.DataFrame:
    """Concatenate one file per unit, and add `FILE_COLUMN`."""
    suffixes = TEXT_SUFFIXES + WORKBOOK_SUFFIXES + PARQUET_SUFFIXES + COMPRESSED_SUFFIXES
    paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in suffixes]
    paths = [path for path in paths if not path.name.lower().startswith((".", "~$", "readme."))]
    if isinstance(layout.failures, str | Path):
        paths = [path for path in paths if path.resolve() != Path(layout.failures).resolve()]
    if not paths:
        raise DataError(f"{directory} contains no CSV, text, workbook or Parquet file")
    _check_byte_count(directory, sum(map(_estimate_size, paths)))
    frames, cell_count = {}, 0
    for path in paths:
        frames[path] = _read_file(path, layout)
        check_cell_count(directory, cell_count := cell_count + frames[path].size)
    headers = {path: frozenset(map(str.casefold, frame.columns)) for path, frame in frames.items()}
    example = paths[list(headers.values()).index(mode(headers.values()))]
    spellings, parts = {name.casefold(): name for name in frames[example].columns}, {}
    for path, frame in frames.items():
        if headers[path] != headers[example]:
            raise DataError(
                f"{path} has the columns {format_names(frame.columns)}, but {example.name} has "
                f"{format_names(spellings.values())}: correct {path.name}, or move it out"
            )
        frame = frame.rename(columns=lambda name: spellings[name.casefold()])
        parts[str(path)] = frame.assign(**{FILE_COLUMN: get_table_name(path)})
    return pd.concat(parts).apply(_convert_mixed_types)


def _estimate_size(path: Path) -> int:
    ratio = WORKBOOK_COMPRESSION_RATIO if path.suffix.lower() in WORKBOOK_SUFFIXES else 1
    return ratio * path.stat().st_size


def _check_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        limits = (
            f"{MAX_BYTES / 1e6:,.0f} MB, or 1/{WORKBOOK_COMPRESSION_RATIO} of that for workbooks"
        )
        raise DataError(f"{path} exceeds the size limit of {limits}. Use fewer rows or columns")


def check_cell_count(source: str | Path, cell_count: int) -> None:
    """Reject a table with more than `MAX_CELLS` cells."""
    if cell_count > MAX_CELLS:
        raise DataError(f"{source} has {cell_count:,} cells, over the size limit of {MAX_CELLS:,}")


def _convert_frame(source: str | Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Convert a frame to cells: named index levels become columns, and rows count from 1."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(level=levels) if levels else frame
    header = [normalize_cell(name) for name in frame.columns]
    return _clean_cells(source, frame.set_axis(range(1, len(frame) + 1)), header)


def _clean_cells(source: str | Path, cells: pd.DataFrame, header: list[str] | None) -> pd.DataFrame:
    """Name the columns, and remove blank rows and the blank columns that have no name."""
    check_cell_count(source, cells.size)
    filled = cells.notna().to_numpy()
    is_data = filled.sum(axis=1) > 1
    if len(sparse := np.flatnonzero(~is_data)):  # A row's only cell may be whitespace.
        only_cells = cells.iloc[sparse].to_numpy(object)
        only_cells = only_cells[np.arange(len(sparse)), filled[sparse].argmax(axis=1)]
        is_data[sparse] = pd.Series(only_cells, dtype="string").fillna("").str.strip() != ""
    if not is_data.any():
        raise DataError(f"{source} has no rows of data")
    names = header or [""] * cells.shape[1]
    kept = [index for index, name in enumerate(names) if name or filled[:, index].any()]
    names = [str(i + 1) if header is None else names[i] or f"Unnamed: {i}" for i in kept]
    cells = cells.iloc[:, kept].set_axis(names, axis=1)
    if cells.columns.has_duplicates:
        duplicate = cells.columns[cells.columns.duplicated()][0]
        raise DataError(f"{source}: two columns are named {duplicate!r}. Rename one")
    if not is_data.all():
        cells = cells.iloc[np.flatnonzero(is_data)]
    return pd.DataFrame({name: _convert_mixed_types(cells[name]) for name in names}, copy=False)


def _convert_mixed_types(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Convert a mixed-type column to text. The float 1.234 becomes the unambiguous "1.2340"."""
    if cells.dtype != object or (cells := cells.infer_objects()).dtype != object:
        return cells

    def format_cell(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell}0" if re.search(r"\.\d{3}$", str(cell)) else normalize_cell(cell)

    return cells.map(format_cell, na_action="ignore").astype("string[pyarrow]")
