"""Uses the package on the mock driver. The arguments are the launcher and a function's name."""

import ctypes
import sys
import types
from collections.abc import Callable
from typing import Any

import gpulap
import numpy as np

LAUNCHER = ctypes.CDLL(sys.argv[1])
CUDA = 2

capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.argtypes, capsule_pointer.restype = (
    [ctypes.py_object, ctypes.c_char_p],
    ctypes.c_void_p,
)


class DeviceArray:
    """It passes for one of CuPy's. The mock's device memory is the host's."""

    __module__ = "cupy"

    def __init__(self, source: Any) -> None:
        self.source = source
        self.nbytes = 256

    def __dlpack__(self, **_: object) -> object:
        capsule = self.source.__dlpack__()
        self.tensor = capsule_pointer(capsule, b"dltensor")
        ctypes.c_int32.from_address(self.tensor + 8).value = CUDA
        return capsule

    def values(self) -> Any:
        _capsule = self.__dlpack__()
        first = ctypes.c_void_p.from_address(self.tensor).value or 0
        return np.frombuffer(ctypes.string_at(first, self.nbytes), "f4")


def launch(times: int) -> None:
    for _ in range(times):
        LAUNCHER.launch_and_wait()


def within() -> None:
    for times in 2, 3:
        with gpulap.profile() as run:
            launch(times)
        launch(1)
        found = [(it.name, it.count, it.total_ns, it.caller_function) for it in run.kernels]
        assert found == [("work", times, 1000 * times, "launch")], found
        assert run.summary["complete"] and not run.warnings, run.warnings


def before() -> None:
    launch(1)
    within()


def compared() -> None:
    def doubling(launches: int, factor: float = 2) -> Callable[[DeviceArray], DeviceArray]:
        def call(x: DeviceArray) -> DeviceArray:
            launch(launches)
            return DeviceArray(factor * x.values())

        return call

    def hiding(x: DeviceArray) -> DeviceArray:
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuProfilerStop()
        launch(5)
        driver.cuProfilerStart()
        return doubling(1)(x)

    cupy: Any = types.SimpleNamespace(from_dlpack=DeviceArray, full=np.full)
    sys.modules["cupy"] = cupy
    LAUNCHER.open_device()
    x = DeviceArray(np.linspace(-1, 1, 64, dtype="f4"))
    for candidate, verdict, ns in (doubling(1), "faster", 1000), (hiding, "slower", 6000):
        result = gpulap.compare(doubling(3), candidate, x, min_time=0)
        assert result.reference and result.candidate and result.cold, result
        assert (result.verdict, result.reference.median_ns, result.candidate.median_ns) == (
            verdict,
            3000,
            ns,
        ), result
    assert gpulap.compare(doubling(3), doubling(1, 2.01), x).reason == "differs"


globals()[sys.argv[2]]()
