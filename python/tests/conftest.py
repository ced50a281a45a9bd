"""These tests run on the machine's best Vulkan device. `cargo xtask test` prepares them."""

import sys
from pathlib import Path

import gpulap
import pytest

pytest_plugins = ["pytester"]

# They need an NVIDIA GPU and PyTorch, so they run only when they are named.
collect_ignore = ["nvidia"]

PROGRAM = [sys.executable, Path(__file__).with_name("compute.py")]


@pytest.fixture(scope="session")
def recording():
    return gpulap.record(PROGRAM)


@pytest.fixture(scope="session")
def capture(recording):
    return gpulap.capture(PROGRAM, next(it for it in recording.kernels if it.name == "scale"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
