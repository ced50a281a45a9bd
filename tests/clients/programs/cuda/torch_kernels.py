"""What torch.profiler saw on the GPU."""

from typing import Any

import torch


def profiler() -> Any:
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def kernels(profile: Any) -> dict[str, tuple[int, int]]:
    """Each kernel's count and total nanoseconds, by its name."""
    found: dict[str, tuple[int, int]] = {}
    for event in profile.profiler.kineto_results.events():
        is_on_gpu = event.device_type() == torch.autograd.DeviceType.CUDA
        if is_on_gpu and not event.name().startswith(("Memcpy", "Memset")):
            count, total = found.get(event.name(), (0, 0))
            found[event.name()] = (count + 1, total + event.duration_ns())
    return found
