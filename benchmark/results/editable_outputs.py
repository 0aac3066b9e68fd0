"""Output tables that a user may annotate, such as forecast.csv. A rerun loses no edit."""

from pathlib import Path

from rulbench.log import logger
from rulbench.results.hashing import compute_file_hash
from rulbench.results.overwrite_protection import iterate_numbered_names
from rulbench.results.store import Store


def copy_to_unused_name(path: Path, label: str) -> Path:
    """Copy `NAME.csv` to `NAME-LABEL.csv`, or else to `NAME-LABEL-2.csv` and so on."""
    candidates = map(path.with_stem, iterate_numbered_names(f"{path.stem}-{label}"))
    return path.copy(next(candidate for candidate in candidates if not candidate.exists()))


def write_editable_output(store: Store, name: str, content: bytes) -> None:
    """Write a table. First copy the file that it replaces, unless that is known to be unedited."""
    path, hash_path = store.directory / name, store.cache_directory / "outputs" / f"{name}.hash"
    store.require_replaceable(name)
    written_hash = hash_path.read_text() if hash_path.exists() else None
    if path.exists() and compute_file_hash(path) != written_hash and path.read_bytes() != content:
        copy = copy_to_unused_name(path, "edited")
        logger.warning(f"{path} may hold your edits, so it is kept as {copy.name}.")
    store.write_atomically(path, content)
    store.write_atomically(hash_path, compute_file_hash(path).encode())
