import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpulap
import numpy as np
import pytest
from compute import source
from dask.distributed import Client

SHORT = {"min_time": 0.01, "max_time": 0.03}
VALUES = np.arange(256, dtype="f4")

# It is right if FACTOR is 3, and cannot be built without it or with 5.
SWEPT = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float values[]; };
#if !defined(FACTOR) || FACTOR == 5
#error no such factor
#endif
void main() { values[gl_GlobalInvocationID.x] *= FACTOR + 0 * WAY; }
"""


def verdicts(result):
    return {it.name: (it.outputs_match, it.reason) for it in result.variants}


def test_a_captures_arrays_are_typed(capture):
    assert [(it.type, it.shape) for it in capture.inputs] == [("f32", (256,))] * 2
    assert np.array_equal(np.asarray(capture.inputs[0]), VALUES)
    assert np.array_equal(np.from_dlpack(capture.outputs[1]), 3 * VALUES)
    np.from_dlpack(capture.inputs[0])[:] = 0
    copy = pickle.loads(pickle.dumps(capture))
    assert np.array_equal(copy.inputs[0], capture.inputs[0]) and np.any(copy.inputs[0])
    assert gpulap.load(capture.path).name == "scale" and "256xf32" in str(capture)


def test_the_arrays_of_triton_and_of_images_have_names_and_shapes():
    fixtures = Path(__file__).parents[2] / "promises"
    triton = gpulap.load(fixtures / "format-3/triton.lapcap")
    assert [it.name for it in triton.inputs] == ["out", "x"]
    assert np.array_equal(triton.outputs[0], 3 * np.asarray(triton.inputs[1]))
    assert np.asarray(gpulap.load(fixtures / "format-4/image.lapcap").outputs[1]).shape == (2, 2, 4)


def test_edits_of_a_capture_are_judged(capture):
    capture.emit_source("edit.comp")
    edits = [
        Path("edit.comp"),
        source("main", "y[i] = x[i] + x[i] + x[i];"),
        gpulap.Source(source("main", "y[i] = 2 * x[i];"), name="doubled"),
        source("main", "y[i] = z;"),
    ]
    stages = []
    result = gpulap.bench(capture, against=edits, progress=lambda *it: stages.append(it), **SHORT)
    assert verdicts(result) == {
        "baseline": (True, None),
        "edit.comp": (True, None),
        "edit2.wgsl": (True, None),
        "doubled.wgsl": (False, "differs"),
    }
    assert result.variants[3].mismatches[0].first.position == [1]
    assert [(it.name, it.diagnostics[0].line) for it in result.left_out] == [("edit4.wgsl", 6)]
    assert any(0 < done < 1 for _, done in stages)
    assert "doubled.wgsl is wrong" in str(result) and "<html" in result.page.html
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_kernel_runs_on_arrays_of_any_layout(capture):
    matrix = np.arange(512, dtype=">f4").reshape(16, 32)[::-1, ::2].T
    kernel = source("main", "y[i] = x[i] + 1;")
    result = gpulap.run(
        kernel, [matrix, np.zeros((16, 16), "f4")], groups=4, expect={1: matrix + 1}
    )
    assert result.outputs_match and np.array_equal(result.outputs[1], matrix + 1)
    assert np.array_equal(gpulap.run(capture, {0: -VALUES}).outputs[1], -3 * VALUES)


def test_numbers_are_constants_and_bf16_keeps_its_type():
    kernel = """#version 450
    layout(binding = 0) buffer Words { uint words[]; };
    layout(push_constant) uniform Constants { float scale; int offset; };
    void main() { words[0] = floatBitsToUint(scale * offset); }"""
    result = gpulap.run(kernel, ["2xbf16"], constants=[1.5, -2], types={0: "bf16"})
    assert result.outputs[0].type == "bf16" and list(np.asarray(result.outputs[0])) == [0, -3]


def test_a_compile_error_names_its_line():
    with pytest.raises(gpulap.Error) as raised:
        gpulap.run("#version 450\n\nvoid main() { oops; }")
    error = pickle.loads(pickle.dumps(raised.value))
    assert [(it.file, it.line) for it in error.diagnostics] == [("baseline.comp", 3)]
    with pytest.raises(gpulap.Error, match="language of a source is not clear"):
        gpulap.run("void main() {}")


def test_a_capture_is_explained(capture):
    result = gpulap.explain(capture)
    assert (result.counts["stored_bytes"], result.counts["flops"]) == (1024, 256)
    assert sum(it.stored_bytes or 0 for it in result.lines) == 1024
    assert isinstance(result.findings, list) and "scale takes" in str(result)


def test_no_file_is_replaced_or_left_unwritten_in_silence(capture):
    for saved in capture.inputs[0], gpulap.Page(""):
        saved.save("kept.npy", force=True)
        with pytest.raises(gpulap.Error, match="pass force=True"):
            saved.save("kept.npy")
    with pytest.raises(TypeError, match="page.save"):
        gpulap.bench(capture, html="page.html")


def test_names_stay_text():
    name = "<img src=x>\x1b[2J"
    listing = gpulap._display.Listing(["Name"], [[name]], [name])
    assert "<img" not in listing.html() and "\x1b" not in listing.text()


def sweep(**options):
    points = {"FACTOR": [5, 3, 4], "WAY": np.arange(2)}
    return gpulap.bench(SWEPT, ["256xf32=random"], groups=4, sweep=points, **SHORT, **options)


def test_a_sweep_on_dask_has_the_verdicts_of_a_serial_one():
    serial = sweep()
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        spread = sweep(executor=client.get_executor(), shards=3)
    assert verdicts(spread) == verdicts(serial)
    assert [it.outputs_match for it in spread.variants] == [None, True, False, False]
    assert {it.name for it in spread.left_out} == {"FACTOR=5 WAY=0", "FACTOR=5 WAY=1"}


def test_the_best_points_of_all_shards_meet_in_a_final():
    kernel = SWEPT.replace(
        "+ 0 * WAY;", "; for (int i = 0; i < WAY; i++) values[gl_GlobalInvocationID.x] += 0 * i;"
    )
    kernel = kernel.replace("buffer Values", "volatile buffer Values")
    with ThreadPoolExecutor(2) as threads:
        result = gpulap.bench(
            gpulap.Source(kernel, defines={"FACTOR": 3, "WAY": 2000}),
            ["256xf32=random"],
            groups=4,
            sweep={"WAY": [0, 1]},
            executor=threads,
            shards=3,
            **SHORT,
        )
    assert sorted(verdicts(result)) == ["WAY=0", "WAY=1", "baseline"]
    assert any("measured again on one device" in it for it in result.notes)


def test_an_interrupt_leaves_no_process():
    def interrupt(stage, _):
        if stage != "bench":
            raise KeyboardInterrupt

    way = f"{os.getpid()}123"
    with pytest.raises(KeyboardInterrupt):
        gpulap.bench(
            SWEPT, ["64xf32"], defines={"FACTOR": 3, "WAY": way}, min_time=600, progress=interrupt
        )
    until_gone = f"while grep -qs '[W]AY={way}' /proc/*/cmdline; do :; done"
    subprocess.run(["sh", "-c", until_gone], timeout=30, check=True)
