"""A record of which methods and modules have loaded which units, to detect a read of test data.

It notices a `Fleet` that is built or unpickled, and a `Unit` that a built-in reader builds. It is
no sandbox: code that opens a data file itself goes unnoticed.
"""

import hashlib
import inspect
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any, NamedTuple

HEAD_ROW_COUNT = 10
HARNESS_PACKAGES = ("rulbench.execution.", "rulbench.commands.")
"""A load that these start is the harness's own, unless it goes through `PUBLIC_LOADER`."""
PUBLIC_LOADER = "rulbench.commands.load_task"
READER_PACKAGE = "rulbench.datasets."


class UnitSignature(NamedTuple):
    """What identifies a unit in any task that holds it."""

    id: str
    life: float | None
    head_hash: bytes
    """Of the first rows' ages and readings."""


task_modules: set[str] = set()
"""The modules that define a task's `load`. They may build its fleet when they are imported."""
_signatures_by_owner: dict[int, set[UnitSignature]] = {}
_recorders: list[set[UnitSignature]] = []


def compute_signature(unit: Any) -> UnitSignature:
    history = unit.history
    head = history.time[:HEAD_ROW_COUNT].tobytes() + history.sensors[:HEAD_ROW_COUNT].tobytes()
    return UnitSignature(unit.id, unit.life, hashlib.sha256(head).digest())


def is_reader_call() -> bool:
    """Return whether a built-in reader called the constructor whose `__post_init__` calls this."""
    frame = inspect.currentframe()
    for _ in ("is_reader_call", "__post_init__", "__init__"):
        frame = frame and frame.f_back
    return frame is not None and _get_module_name(frame).startswith(READER_PACKAGE)


def track_load(units: Iterable[Any], method_type: type) -> None:
    """Attribute `units` to the methods and imports on the call stack, and to the running job."""
    owners = _find_owners(method_type)
    # What a module loads when a worker imports it is already known in the main process.
    recorders = [] if owners and isinstance(owners[-1], ModuleSpec) else _recorders
    if not (owners or recorders):
        return
    signatures = set(map(compute_signature, units))
    for recorder in recorders:
        recorder |= signatures
    for owner in owners:
        if id(owner) not in _signatures_by_owner:
            weakref.finalize(owner, _signatures_by_owner.pop, id(owner))
        _signatures_by_owner.setdefault(id(owner), set()).update(signatures)


def get_loaded_units(owner: object) -> set[UnitSignature]:
    """Return what a method object has loaded in this process, or a module's spec on import."""
    if isinstance(owner, ModuleSpec) and owner.name in task_modules:
        return set()
    return _signatures_by_owner.get(id(owner), set())


@contextmanager
def record_loads() -> Iterator[None]:
    """Collect the units that any thread loads during the block."""
    _recorders.append(set())
    try:
        yield
    finally:
        _recorders.pop()


def get_recorded_units() -> set[UnitSignature]:
    """Return what the innermost `record_loads` block has collected so far."""
    return _recorders[-1]


def _find_owners(method_type: type) -> list[object]:
    """List the methods and the specs of the modules being imported, innermost first."""
    owners, frame = [], inspect.currentframe()
    while frame:
        module = _get_module_name(frame)
        if module.startswith(HARNESS_PACKAGES) and module != PUBLIC_LOADER:
            break
        if frame.f_code.co_name != "<module>":
            if isinstance(instance := frame.f_locals.get("self"), method_type):
                owners.append(instance)
        elif module != "__main__" and (spec := frame.f_globals.get("__spec__")):
            owners.append(spec)
        frame = frame.f_back
    return owners


def _get_module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
