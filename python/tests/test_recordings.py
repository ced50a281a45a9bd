import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import gpulap
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from compute import scale, square
from conftest import PROGRAM

ONES = np.ones(64, "f4")
FIXTURES = Path(__file__).parents[2] / "promises"
VIEWS = [
    "kernels",
    "dispatches",
    "queues",
    "transfers",
    "memory",
    "labels",
    "ranks",
    "stacks",
    "gaps",
    "waits",
]


def counts(run):
    return {kernel.name: kernel.count for kernel in run.kernels}


def python(code, **options):
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), **options.pop("env", {})}
    environment = gpulap._environment.users_own() | variables
    return subprocess.run(
        [sys.executable, "-c", code],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
        **options,
    )


def test_a_program_is_recorded(recording):
    assert counts(recording) == {"scale": 3, "square": 1}
    assert recording.kernels[0].total_ns >= recording.kernels[1].total_ns > 0
    assert "scale" in str(recording) and "<td" in recording._repr_html_()


def test_dispatches_reach_polars_pyarrow_and_duckdb(recording):
    dispatches = recording.view("dispatches")
    frame = pl.DataFrame(dispatches)
    assert frame["kernel"].to_list() == ["scale"] * 3 + ["square"]
    assert frame["duration_ns"].sum() == sum(it.total_ns for it in recording.kernels)
    assert duckdb.sql("select count(*) from dispatches where groups_x = 4").fetchall() == [(4,)]
    recording.export("all.parquet")
    exported = pl.read_parquet("all.parquet")
    assert frame.cast(exported.schema).equals(exported)


def test_two_readers_share_one_table(recording):
    table = recording.view("dispatches")
    first, second = (pa.table(table)["start_ns"].chunk(0).buffers()[1] for _ in range(2))
    assert first.address == second.address


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("view", VIEWS)
def test_every_view_has_the_rows_of_the_command(view):
    path = (
        FIXTURES / "format-1.3/stacks.lap" if view in VIEWS[-3:] else FIXTURES / "format-1/run.lap"
    )
    text = gpulap._command.call(
        ["report", f"--view={view}", "--format=csv", "--top=1000", str(path)]
    )
    expected = pl.read_csv(text.encode(), infer_schema=False)
    frame = pl.DataFrame(gpulap.load(path).view(view, top=1000))
    assert (frame.columns, frame.height) == (expected.columns, expected.height)
    for name in (it for it in frame.columns if it.endswith("_ns")):
        assert frame[name].cast(pl.String).to_list() == expected[name].to_list()


def test_a_window_and_a_filter_leave_rows_out(recording):
    last_s = pl.DataFrame(recording.view("dispatches"))["start_ns"][-1] / 1e9
    assert counts(recording.between(until=last_s)) == {"scale": 3}
    assert len(recording.view("dispatches", kernel="squ*")) == 1
    assert len(recording.between(start=1000).between(0).view("dispatches")) == 0


def test_a_temporary_recording_is_pickled_whole_and_then_removed():
    run = gpulap.record(PROGRAM)
    path, pickled = run.path, pickle.dumps(run)
    del run
    assert not path.exists()
    assert counts(pickle.loads(pickled)) == {"scale": 3, "square": 1}


def test_recordings_are_compared_and_shown(recording):
    result = recording.diff(recording)
    assert {it.name: (it.old_count, it.new_count) for it in result.kernels} == {
        "scale": (3, 3),
        "square": (1, 1),
    }
    assert "scale" in str(result) and "<html" in result.page.html
    assert "<script" not in recording.page()._repr_html_()


def test_errors_have_the_commands_messages(recording):
    with pytest.raises(gpulap.Error, match="absent.lap"):
        gpulap.load("absent.lap")
    with pytest.raises(gpulap.Error, match="is no view; use one of: kernels, dispatches"):
        recording.view("kernals")
    with pytest.raises(gpulap.Error, match="^cannot run absent"):
        gpulap.record(["absent"])
    with pytest.raises(gpulap.Error, match="unexpected argument '--smaple'"):
        gpulap.record(PROGRAM, smaple=2)
    with pytest.raises(gpulap.Error, match="status 3"):
        gpulap.record(["sh", "-c", "exit 3"])
    with pytest.raises(TypeError, match="list of words"):
        gpulap.record("python train.py")


def test_each_block_has_only_its_own_work():
    square(ONES)
    with gpulap.profile() as first:
        scale(ONES)
        with pytest.raises(gpulap.Error, match="still being recorded"):
            _ = first.kernels
    square(ONES)
    with gpulap.profile("second.lap") as second:
        scale(ONES)
        square(square(ONES))
    assert counts(first) == {"scale": 1}
    assert counts(second) == counts(gpulap.load("second.lap")) == {"scale": 1, "square": 2}
    assert second.summary["complete"] and second.warnings == []
    assert (
        "test_each_block_has_only_its_own_work"
        in pl.DataFrame(second.view("dispatches"))["stack"][0]
    )


def test_a_block_that_raises_is_still_recorded_and_blocks_do_not_nest():
    with pytest.raises(gpulap.Error, match="another block"), gpulap.profile() as run:
        scale(ONES)
        with gpulap.profile():
            pass
    assert counts(run) == {"scale": 1}
    with pytest.raises(gpulap.Error, match="name a new folder"), gpulap.profile("."):
        pass


def test_a_child_process_is_not_recorded():
    with gpulap.profile() as run:
        subprocess.run(PROGRAM, check=True)
        scale(ONES)
    assert counts(run) == {"scale": 1}


def test_a_device_from_before_the_import_gets_advice():
    ended = python(
        "import compute, numpy; compute.device(); import gpulap\n"
        "with gpulap.profile(): compute.scale(numpy.ones(4, 'f4'))"
    )
    assert "import gpulap before the first instance" in ended.stderr


def test_an_import_leaves_no_files_and_may_be_told_to_change_nothing():
    Path("scratch").mkdir()
    scratch = {"TMPDIR": os.path.abspath("scratch")}
    assert python("import gpulap, compute; compute.device()", env=scratch).returncode == 0
    assert os.listdir("scratch") == []
    unchanged = "import os; before = dict(os.environ); import gpulap; assert os.environ == before"
    assert python(unchanged, env={"GPULAP_NO_LAYER": "1"}).returncode == 0


def test_an_interrupt_stops_the_program():
    def interrupt(*_):
        if Path("pid").exists() and Path("pid").read_text():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    with pytest.raises(KeyboardInterrupt):
        gpulap.record(["sh", "-c", "echo $$ > pid; exec sleep 600"])
    time.sleep(0.1)
    assert not Path("/proc", Path("pid").read_text().strip()).exists()
