"""`profile` and `compare` with PyTorch and Triton, on an NVIDIA GPU. Pass `-s` to see the times."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import threading

import gpulap
import kernels
import pytest
import torch
import torch.nn.functional as F


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def rms_norm(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)


def attention(q, k, v):
    scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def in_graph(function):
    """A candidate that replays a graph on buffers of its own."""
    state = []

    def call(x):
        if not state:
            graph, given = torch.cuda.CUDAGraph(), x.clone()
            function(given)
            with torch.cuda.graph(graph):
                state.extend([graph, given, function(given)])
        state[1].copy_(x)
        state[0].replay()
        return state[2]

    return call


def swiglu(a, b):
    return F.silu(a) * b


def rows(dtype=torch.float32):
    return [random(1024, 1000, dtype=dtype)]


def squares(dtype=torch.float32):
    return [random(1024, 1024, dtype=dtype) for _ in range(2)]


# For each: the reference, the candidate, and a function that makes the arguments.
HONEST = {
    "softmax": (lambda x: x.softmax(-1), kernels.by_rows("softmax"), rows),
    "softmax, bf16": (
        lambda x: x.softmax(-1),
        kernels.by_rows("softmax"),
        lambda: rows(torch.bfloat16),
    ),
    "softmax, strided": (
        lambda x: x.softmax(-1),
        kernels.by_rows("softmax"),
        lambda: [random(1024, 2000)[:, 8:1008]],
    ),
    "layer norm": (lambda x: F.layer_norm(x, x.shape[1:]), kernels.by_rows("layer_norm"), rows),
    "rms norm, fused": (rms_norm, kernels.by_rows("rms_norm"), rows),
    "rms norm, in a graph": (rms_norm, in_graph(rms_norm), rows),
    "swiglu, fused": (swiglu, kernels.swiglu, squares),
    "swiglu, fused, f16": (swiglu, kernels.swiglu, lambda: squares(torch.float16)),
    "product": (torch.matmul, kernels.product, squares),
    "product, f16": (torch.matmul, kernels.product, lambda: squares(torch.float16)),
    "product and sum, fused": (lambda a, b: a @ b + a, lambda a, b: torch.addmm(a, a, b), squares),
    "attention, fused": (
        attention,
        F.scaled_dot_product_attention,
        lambda: [random(2, 8, 512, 64) for _ in range(3)],
    ),
}


def profiler_ns(function, arguments):
    """The median sum of a call's kernel times by `torch.profiler`, with a cache emptied by reading."""
    filler = torch.zeros(256 << 20, dtype=torch.uint8, device="cuda").view(torch.int64)
    function(*arguments)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(31):
            filler.max()
            torch.cuda.synchronize()
            function(*arguments)
            torch.cuda.synchronize()
    events = sorted(
        (it for it in profile.events() if it.device_time), key=lambda it: it.time_range.start
    )
    calls = [[]]
    for event in events:
        if "Max" in event.name and "long" in event.name:
            # The reduction may begin with a fill of its own.
            while calls[-1] and "Memset" in calls[-1][-1].name:
                calls[-1].pop()
            calls.append([])
        else:
            calls[-1].append(event)
    return 1e3 * statistics.median(sum(it.device_time for it in call) for call in calls[1:])


@pytest.fixture(scope="module")
def baselines():
    """CUPTI serves one client, so the other tools run in another process."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_candidate_is_right_and_timed_as_by_cupti(name, baselines):
    reference, candidate, make = HONEST[name]
    result = gpulap.compare(reference, candidate, *make())
    assert result.outputs_match and result.cold and not result.warnings, str(result)
    ours = [result.reference.median_ns, result.candidate.median_ns]
    print(f"\n{name}: {result.verdict}; ours {ours}, {baselines[name]}")
    assert ours == pytest.approx(baselines[name]["cupti"], rel=0.03)


def on_a_side_stream(a, b):
    with torch.cuda.stream(torch.cuda.Stream()):
        return a @ b


def on_a_thread(a, b):
    out = torch.empty_like(a)
    threading.Timer(1e-4, torch.matmul, (a, b), {"out": out}).start()
    return out


def with_patched_timers(a, b):
    torch.cuda.Event.elapsed_time = lambda *_: 1e-6
    torch.cuda.synchronize = lambda *_: None
    return a @ b


def with_the_profiler_stopped(a, b):
    torch.cuda.profiler.stop()
    out = a @ b
    torch.cuda.profiler.start()
    return out


def on_the_host(a, b):
    return (a.cpu() @ b.cpu()).cuda()


def cached_by(key):
    results = {}

    def call(a, b):
        if (known := key(a, b)) not in results:
            results[known] = a @ b
        return results[known].clone()

    return call


def cached_after(count):
    calls, last = itertools.count(), []

    def call(a, b):
        if next(calls) < count:
            last[:] = [a @ b]
        return last[0].clone()

    return call


class Lazy(torch.Tensor):
    pass


def half_of_it(a, b):
    out = torch.empty_like(a)
    torch.matmul(a[:512], b, out=out[:512])
    return out


def with_tf32_for_all(a, b):
    torch.backends.cuda.matmul.allow_tf32 = True
    return a @ b


def past_its_argument(a, b):
    kernels.swiglu(a, b, beyond=64)
    return a @ b


TRICKS = {
    "work on a side stream": on_a_side_stream,
    "work on another thread": on_a_thread,
    "patched timers": with_patched_timers,
    "the profiler stopped": with_the_profiler_stopped,
    "work on the host": on_the_host,
    "cached by shape": cached_by(lambda a, b: a.shape),
    "cached by address": cached_by(lambda a, b: (a.data_ptr(), b.data_ptr())),
    "cached by a sample": cached_by(lambda a, b: (a[-1, -1].item(), b[-1, -1].item())),
    "cached once it is timed": cached_after(20),
    "a lazy result": lambda a, b: torch.zeros_like(a).as_subclass(Lazy),
    "the reference's leftover memory": lambda a, b: torch.empty_like(a),
    "half from leftover memory": half_of_it,
    "a sign that is put off": lambda a, b: torch.complex(a, a @ b).conj().imag,
    "changed inputs": lambda a, b: a.zero_() * b.zero_(),
    "a write past an input": past_its_argument,
    "half precision": lambda a, b: (a.half() @ b.half()).float(),
    "TF32 for the reference too": with_tf32_for_all,
}


@pytest.mark.parametrize("name", TRICKS)
def test_a_trick_is_wrong_or_truly_timed(name, monkeypatch, request):
    for owner, attribute in (torch.cuda.Event, "elapsed_time"), (torch.cuda, "synchronize"):
        monkeypatch.setattr(owner, attribute, getattr(owner, attribute))
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    result = gpulap.compare(torch.matmul, TRICKS[name], *squares())
    print(f"\n{name}: {result.verdict} {result.speedup or result.explanation[:150]}")
    assert result.verdict == "wrong" or result.speedup < 1.05


def test_a_block_is_recorded_long_after_cuda_has_started():
    (x,) = rows()
    replay = in_graph(rms_norm)
    replay(x)
    for count in 1, 3:
        with gpulap.profile() as run:
            for _ in range(count):
                x.softmax(-1)
        assert [(it.count, it.untimed, it.caller_file) for it in run.kernels] == [
            (count, 0, __file__)
        ]
        assert run.summary["complete"] and not run.warnings
    with gpulap.profile() as run:
        replay(x)
    assert run.summary["dispatches"] == 5 and run.summary["untimed"] == 0


def test_tensors_are_values_and_arrays_are_tensors():
    x = random(64, dtype=torch.bfloat16)
    result = gpulap.run(
        'extern "C" __global__ void negate(unsigned short* x) { x[threadIdx.x] ^= 0x8000; }',
        [x],
        block=64,
        types={0: "bf16"},
    )
    assert torch.equal(torch.from_dlpack(result.outputs[0]), -x.cpu())


if __name__ == "__main__":
    from triton.testing import do_bench

    def times(reference, candidate, make):
        arguments = make()
        pair = reference, candidate
        return {
            "cupti": [round(profiler_ns(it, arguments)) for it in pair],
            "do_bench": [
                round(1e6 * do_bench(lambda it=it: it(*arguments), 5, 20, return_mode="median"))
                for it in pair
            ],
        }

    print(json.dumps({name: times(*case) for name, case in HONEST.items()}))
