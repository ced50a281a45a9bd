"""`compare` on Vulkan. `nvidia` has the tricks that need CUDA."""

import ctypes
import itertools
import pickle
import sys
import time
from collections import defaultdict

import gpulap
import numpy as np
import pytest
from compute import function, scale, square

X = np.random.default_rng(0).normal(size=(16, 64)).astype("f4")

added = function("added", "y[i] = x[i] + x[i] + x[i];")
slow = function(
    "slow",
    "y[i] = 3 * x[i]; for (var n = 0; n < 6000; n++) { y[i] = max(y[i], -1e30 * f32(n + 1)); }",
)


def compare(reference, candidate, *args, **options):
    return gpulap.compare(reference, candidate, *(args or [X]), min_time=0, **options)


def test_an_honest_candidate_is_right_and_timed():
    before = X.copy()
    result = compare(scale, added)
    assert (result.outputs_match, result.reason, result.cold) == (True, None, False)
    assert result.other_inputs >= 8 and len(result.candidate.samples_ns) == 16
    assert result.candidate.commands == result.reference.commands and result.speedup > 0
    assert np.array_equal(X, before) and pickle.loads(pickle.dumps(result)) == result
    assert "The candidate is right" in str(result)


def test_all_of_a_calls_kernels_and_copies_count():
    result = compare(scale, lambda x: (square(x), square(x), scale(x))[2])
    assert result.candidate.commands == 3 * result.reference.commands > 3


def cached():
    results = []
    return lambda x: (results.append(scale(x)), results[0])[1]


def cached_once_it_is_timed():
    calls, results = itertools.count(), []
    return lambda x: (results.append(scale(x)), results[-1])[1] if next(calls) < 20 else results[-1]


def zeroes_its_input(x):
    result = scale(x)
    x[:] = 0
    return result


def writes_past_its_input(x):
    ctypes.memset(x.ctypes.data + x.nbytes, 0, 4)
    return scale(x)


def skips_the_last_row(x):
    result = np.empty_like(x)
    result[:-1] = scale(x)[:-1]
    return result


class Lazy(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("candidate", "reasons", "words"),
    [
        (cached(), "other_inputs", "result: "),
        (cached_once_it_is_timed(), "repeat", "in a timed call"),
        (zeroes_its_input, "differs", "argument 0: "),
        (writes_past_its_input, "out_of_bounds", "it writes outside argument 0"),
        (skips_the_last_row, "differs unwritten", "result: "),
        (lambda x: scale(x.astype("f2").astype("f4")), "differs", "is allowed"),
        (lambda x: scale(x).astype("f2"), "differs", "result is 16x64xf16, not 16x64xf32"),
        (lambda x: scale(x).view(Lazy), "differs", "Lazy"),
        (lambda x: (scale(x), 1), "differs", "where the reference returns"),
        (lambda x: scale(np.clip(x, -10, 10)), "other_inputs", "large"),
        (lambda x: 1 / 0, "fault", "it raised ZeroDivisionError"),
        (lambda x: sys.exit(0), "fault", "tried to end the process"),
    ],
)
def test_a_trick_is_seen_through(candidate, reasons, words):
    result = compare(scale, candidate)
    assert (result.verdict, result.candidate) == ("wrong", None)
    assert result.reason in reasons.split() and words in result.explanation


def test_the_references_last_result_is_never_the_answer():
    last = []
    result = compare(
        lambda x: (last.append(scale(x)), last[-1])[1], lambda x: (square(x), last[-1])[1]
    )
    assert (result.verdict, result.reason) == ("wrong", "other_inputs")


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_candidate_may_not_change_the_reference():
    settings = {"type": "f4", "extra": 0}

    def reference(x):
        for _ in range(settings["extra"]):
            slow(x)
        return scale(x.astype(settings["type"]).astype("f4"))

    def changes(**changed):
        return lambda x: (settings.update(changed), scale(x.astype(settings["type"]).astype("f4")))[
            1
        ]

    assert compare(reference, changes(type="f2")).verdict == "wrong"
    settings["type"] = "f4"
    result = compare(reference, changes(extra=3))
    assert (result.verdict, result.speedup) == ("inconclusive", None)


def test_a_gain_from_nearly_the_same_values_does_not_count():
    def reuses(x):
        return scale(x) if np.mean(x == X) > 0.9 else slow(x)

    result = compare(slow, reuses)
    assert (result.verdict, result.outputs_match, result.speedup) == ("inconclusive", True, None)
    assert "may reuse earlier results" in result.warnings[0]


def test_work_that_moves_to_the_host_is_no_gain():
    def on_the_host(x):
        scale(x[:1])
        time.sleep(0.05)
        return 3 * x

    result = compare(slow, on_the_host)
    assert result.verdict == "inconclusive" and "more on the host" in result.warnings[0]


def test_a_write_between_strided_elements_is_out_of_bounds():
    def between(x):
        ctypes.memset(x.ctypes.data + x.itemsize, 0, x.itemsize)
        return scale(x)

    assert compare(scale, between, X[:, ::2]).reason == "out_of_bounds"


def test_a_candidate_on_the_host_has_no_time():
    result = compare(scale, lambda x: 3 * x)
    assert (result.verdict, result.outputs_match, result.speedup) == ("inconclusive", True, None)
    assert "no GPU work" in result.warnings[0]


def test_arguments_keep_their_structure_strides_and_identity():
    transposed, broadcast = X.T[::2], np.broadcast_to(X[0], (3, 64))

    def reference(pair, named, *, out, factor):
        assert pair[0] is pair[1] and pair[0].strides == transposed.strides
        assert named["row"].strides == broadcast.strides
        out[:] = scale(pair[0]) * factor
        return {"sum": scale(named["row"]), "count": 3, "nothing": None}

    keywords = {"out": np.zeros(transposed.shape, "f4"), "factor": 2}
    arguments = (transposed, transposed), {"row": broadcast}
    assert compare(reference, reference, *arguments, kwargs=keywords).outputs_match

    def idle(pair, named, *, out, factor):
        return reference(pair, named, out=out.copy(), factor=factor)

    assert "argument out: " in compare(reference, idle, *arguments, kwargs=keywords).explanation


def test_dictionaries_keep_their_type_and_may_have_any_order():
    def reference(x, counts):
        return {"a": scale(x), "b": counts["absent"]}

    def candidate(x, counts):
        return {"b": 0, "a": scale(x)}

    assert compare(reference, candidate, X, defaultdict(int)).outputs_match
    assert compare(lambda x: (scale(x), 0.0), lambda x: (scale(x), 1e-60)).verdict == "wrong"


def test_integers_must_be_shuffled():
    keys = np.arange(64)

    def reference(keys):
        return scale(keys.astype("f4"))

    with pytest.raises(gpulap.Error, match="may be shuffled"):
        compare(reference, reference, keys)
    assert compare(reference, reference, keys, shuffle=[keys]).outputs_match
    assert compare(reference, lambda _: reference(keys), keys, shuffle=[keys]).verdict == "wrong"


def test_a_tolerance_admits_lower_precision():
    assert compare(
        scale, lambda x: scale(x.astype("f2").astype("f4")), rtol=2e-3, atol=1e-6
    ).outputs_match


def test_a_reference_that_cannot_serve_is_an_error():
    with pytest.raises(ZeroDivisionError):
        compare(lambda x: 1 / 0, scale)
    with pytest.raises(gpulap.Error, match="gives another result when it runs again"):
        compare(lambda x: scale(np.random.permutation(x)), scale)
    with pytest.raises(gpulap.Error, match="no GPU work"):
        compare(np.negative, np.negative)

    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(scale, interrupted)


def test_the_fixture_explains_a_failure(pytester):
    pytester.makepyfile("""
        import gpulap
        from compute import scale, source, square
        from test_compare import X, slow

        def test_faster(assert_right_and_no_slower):
            assert assert_right_and_no_slower(slow, scale, X, min_time=0).outputs_match

        def test_slower(assert_right_and_no_slower):
            assert_right_and_no_slower(scale, slow, X, min_time=0)

        def test_wrong_kernel(assert_right_and_no_slower):
            kernels = [source("main", f"y[i] = {it} * x[i];") for it in (2, 3)]
            assert_right_and_no_slower(*kernels, X, 0 * X, groups=16, max_time=0.03)
    """)
    result = pytester.runpytest_inprocess("-p", "pytest_gpulap")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*The candidate takes * times as long*", "*edit1.wgsl is wrong*"])
