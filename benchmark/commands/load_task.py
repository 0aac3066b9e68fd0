"""`rulbench.load_task`: a task's data, to inspect or to build another task from."""

from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.execution.plugins import Spec
from rulbench.execution.selection import select_tasks
from rulbench.load_tracking import track_load
from rulbench.task import Fleet


def load_task(name: Spec) -> Fleet:
    """Load a task's units and folds.

    A method may load another task to pretrain on. It is disqualified on any task whose test units
    it has loaded.

    Parameters
    ----------
    name : str or Path
        A task's name or ``.py`` path, with any variant's parameters.

    Returns
    -------
    Fleet

    Raises
    ------
    DataError
        If the task's files are missing and cannot be downloaded.

    Examples
    --------
    >>> len(rulbench.load_task("sim-crack").units)
    60
    """
    plugin, *others = select_tasks([name])
    if others:
        raise ConfigurationError(f"load_task takes one task, but {name} defines {1 + len(others)}")
    with plugin.enter_import_scope():
        fleet = plugin.value.load()
    track_load(fleet.units, Method)  # `load` may return a fleet that was built earlier.
    return fleet
