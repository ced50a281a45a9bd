"""Builds the wheel with maturin, and puts the `gpulap` executable into it.

maturin builds a module or an executable, but not both. A script that called the module would not do
as the command: Python changes the signals and the environment that a recorded program inherits.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

# `pyproject.toml` names it too.
SCRIPTS = Path("target/wheel-data/scripts")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    cargo = ["cargo", "build", "--release", "--locked", "--package=gpulap-cli"]
    built = subprocess.check_output([*cargo, "--message-format=json-render-diagnostics"])
    (executable,) = filter(None, (json.loads(it).get("executable") for it in built.splitlines()))
    shutil.rmtree(SCRIPTS.parent, ignore_errors=True)
    SCRIPTS.mkdir(parents=True)
    shutil.copy(executable, SCRIPTS)
    name: str = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name
