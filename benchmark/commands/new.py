"""`rulbench new`: a working method to start from."""

import re
from importlib.resources import read_text
from pathlib import Path

from rulbench.errors import ConfigurationError
from rulbench.execution.plugins import NAME_PATTERN
from rulbench.execution.registry import load_method_registry

TEMPLATE = '''\
from dataclasses import dataclass

import numpy as np

from rulbench import History, Method, Training
from rulbench.core import Floats, Ints


@dataclass
class {cls}(Method):
    """Ridge regression on the latest readings and age. Replace it with your own idea."""

    name = "{name}"
    version = 1  # Raise it when a change alters the predictions.
    authors = ""  # With `citation` and `url`, the leaderboards show it.
    stochastic = False  # Set to True if fit uses its seed.

    alpha: float = 1.0  # Fields are parameters: --method FILE.py:alpha=10

    def fit(self, data: Training, seed: int) -> None:
        """Learn from the training and validation units."""
        x = np.concatenate([self.build_features(unit.history) for unit in data.units])
        y = np.concatenate([data.facts.capped(unit.rul) for unit in data.units])
        self.mean, self.intercept = x.mean(axis=0), y.mean()
        self.scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        x = (x - self.mean) / self.scale
        self.weights = np.linalg.solve(x.T @ x + self.alpha * np.eye(x.shape[1]), x.T @ y)

    def predict(self, history: History, rows: Ints) -> Floats:
        """Predict the RUL at each of `rows`, using nothing from after that row."""
        x = (self.build_features(history)[rows] - self.mean) / self.scale
        rul: Floats = np.maximum(self.intercept + x @ self.weights, 0)
        return rul

    def build_features(self, history: History) -> Floats:
        return np.column_stack([history.time, history.sensors, history.conditions])
'''


def new(name: str | Path, *, torch: bool = False) -> Path:
    """Write a working method to start from.

    Parameters
    ----------
    name : str or Path
        The method's name, after any directory. The file is ``NAME.py``.
    torch : bool
        Start from a torch module, not from a ridge regression.

    Returns
    -------
    Path
        The new file.

    Raises
    ------
    ConfigurationError
        If the name is invalid or taken, or the file exists.
    """
    path = Path(name if str(name).endswith(".py") else f"{name}.py")
    if not (NAME_PATTERN.fullmatch(path.stem) and path.stem[0].isalpha()):
        raise ConfigurationError(
            f"name must be a letter followed by letters, digits, - and _, got {path.stem!r}"
        )
    if path.stem.lower().replace("_", "-") in load_method_registry().plugins:
        raise ConfigurationError(
            f"there is already a method named {path.stem!r}: choose another name"
        )
    class_name = "".join(word.capitalize() for word in re.split("[-_]", path.stem)) + "Method"
    template = TEMPLATE
    if torch:
        template = read_text("rulbench.methods.parts.networks", "template.txt")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.format(cls=class_name, name=path.stem))
    except FileExistsError as error:
        raise ConfigurationError(f"{path} already exists: choose another name") from error
    return path
