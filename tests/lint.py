"""Import layer check and strict mypy: python tests/lint.py TEMPORARY_DIRECTORY

Neither tool follows an editable install that maps several directories, so both check a copy.
The copy also holds the files that `rulbench new` writes.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import rulbench

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    copy_root = Path(sys.argv[1])
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    shutil.rmtree(copy_root / "rulbench", ignore_errors=True)
    for package, directory in sorted(pyproject["tool"]["setuptools"]["package-dir"].items()):
        shutil.copytree(ROOT / directory, copy_root.joinpath(*package.split(".")))
    for name, is_torch in (("ridge_template", False), ("torch_template", True)):
        rulbench.new(copy_root / "rulbench/methods" / name, torch=is_torch)
    environment = os.environ | {"MYPYPATH": str(copy_root), "PYTHONPATH": str(copy_root)}
    for command in (["lint-imports", "--no-cache"], ["mypy", "--strict", "-p", "rulbench"]):
        if subprocess.run(command, cwd=ROOT, env=environment).returncode:
            sys.exit(1)
