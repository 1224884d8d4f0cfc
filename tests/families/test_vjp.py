import machine
import numpy as np
import pytest
from differentiable import CASES, function, inputs
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import bits, repeatable
from mirror import download, mapped, to_device
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

pytestmark = pytest.mark.own_arrays


def placed(a):
    return np.asarray(a) if machine.device == "cpu" else to_device(a)


def gradients(called, *args, **keywords):
    """For a cotangent of ones, on the device under test."""
    floats = [isinstance(x, list | np.ndarray) and np.asarray(x).dtype.kind == "f" for x in args]
    result, pullback = fx.vjp(
        called, *(placed(x) if f else x for x, f in zip(args, floats, strict=True)), **keywords
    )
    found = pullback(placed(np.ones(result.shape)))
    return [None if x is None else download(x).tolist() for x in found]


@pytest.mark.parametrize("name", CASES)
def test_every_rule_matches_finite_differences(name):
    def run(*args, **keywords):
        args = [mapped(placed, x) if isinstance(x, fx.Plan) else x for x in args]
        return fx.vjp(
            *args,
            **{k: mapped(placed, x) if k in ("where", "by") else x for k, x in keywords.items()},
        )

    arrays, plain = inputs(name), function(name)
    own = list(map(placed, arrays))
    result, pullback = CASES[name][1](run, *own)
    assert_allclose(download(result), plain(*arrays), rtol=1e-13)
    cotangent = np.random.default_rng(0).normal(size=result.shape)
    found = [download(x) for x in pullback(placed(cotangent)) if x is not None]
    assert [bits(download(x)) for x in own] == list(map(bits, inputs(name)))
    for x, got in zip(arrays, found, strict=True):
        expected = np.empty(x.shape)
        for place in np.ndindex(x.shape):
            sides = []
            for step in (1e-6, -2e-6):
                x[place] += step
                sides.append(np.sum(plain(*arrays) * cotangent))
            x[place] += 1e-6
            expected[place] = (sides[0] - sides[1]) / 2e-6
        assert_allclose(got, expected, atol=2e-7, rtol=1e-6, strict=True)


def test_several_ops_add_their_gradients():
    x, w = placed([1.0, 3.0]), placed([3.0, 1.0])
    results, pullback = fx.vjp(fx.reduce, x, ("max", "count", "mean"), weights=w)
    assert [float(download(y)) for y in results] == [3, 2, 1.5]
    for_x, for_op, for_w = pullback((2.0, 1.0, 4.0))
    assert (download(for_x).tolist(), for_op, download(for_w).tolist()) == (
        [3, 3],
        None,
        [-0.5, 1.5],
    )


def test_the_top_few_and_weighted_medians_pass_gradients_to_their_values():
    (values, places), pullback = fx.vjp(fx.top_k, placed([3.0, 9.0, 4.0]), 2)
    assert (download(values).tolist(), download(places).tolist()) == ([9, 4], [1, 2])
    assert download(pullback(placed([1.0, 2.0]))[0]).tolist() == [0, 1, 2]
    found = gradients(fx.median, [1.0, 2.0, 3.0, 3.0, 3.0], weights=placed([1, 1, 0, 1, 1]))
    assert found == [[0, 0.5, 0, 0.25, 0.25], None]


def test_moments_of_windows_and_scans_have_no_gradient():
    with pytest.raises(TypeError, match='"skew" has no gradient here'):
        gradients(fx.rolling, [1.0, 2.0, 4.0], 3, "skew")
    with pytest.raises(TypeError, match='"cov" has no gradient here'):
        gradients(fx.scan, [1.0, 2.0], "cov", other=placed([1.0, 5.0]))


def test_only_the_last_duplicate_gets_a_gradient():
    assert gradients(fx.scatter, np.zeros(2), [1, 1], [3.0, 4.0]) == [[1, 0], None, [0, 1]]
    assert gradients(fx.scatter, np.zeros(2), [1, 1], 3.0) == [[1, 0], None, 1]


def test_ties_share_the_gradient_of_a_quantile_or_a_running_extreme():
    assert gradients(fx.median, [1.0, 5, 5, 9, 2, 5, 5])[0] == [0, 0.25, 0.25, 0, 0, 0.25, 0.25]
    assert gradients(fx.nanquantile, [4.0, np.nan, 8], 0.25)[0] == [0.75, 0, 0.25]
    assert gradients(fx.scan, [2.0, 1, 2, 3], "max")[0] == [2.5, 0, 0.5, 1]


def test_a_gap_passes_its_gradient_to_the_values_before_it():
    x = [np.nan, 1.0, np.nan, np.nan, 4.0]
    assert gradients(fx.scan, x, "nanlast")[0] == [0, 3, 0, 0, 1]
    assert_allclose(gradients(fx.scan, x, "nanewm", alpha=0.5)[0], [0, 3 + 1 / 9, 0, 0, 8 / 9])


def test_calls_without_a_gradient_say_so():
    x, index = np.arange(4.0), np.array([0, 0, 1, 1])
    for call in [
        lambda: gradients(fx.rolling, x, 2, "median"),
        lambda: gradients(fx.rolling, x, 2, by=index, align="trailing"),
        lambda: gradients(fx.rolling, x, 2, on=index, align="trailing"),
        lambda: gradients(fx.segment_reduce, x, index, stops=index + 2),
        lambda: gradients(fx.scan, x, "logsumexp"),
    ]:
        with pytest.raises(TypeError, match="no gradient"):
            call()


def test_products_with_zeros():
    assert gradients(fx.group_reduce, [0.0, 3, 4], [0, 0, 0], "prod")[0] == [12, 0, 0]
    assert gradients(fx.group_reduce, [0.0, 0, 4], [0, 0, 0], "prod")[0] == [0, 0, 0]
    assert gradients(fx.rolling, [0.0, 3, 4, 0, 0], 2, "prod")[0] == [3, 4, 3, 4, 0]
    assert gradients(fx.scatter, [0.0], [0, 0], [3.0, 4], "prod")[::2] == [[12], [0, 0]]


def test_ties_share():
    assert gradients(fx.scatter, [-np.inf], [0, 0], [5.0, 2], "max", include_self=False)[::2] == [
        [0],
        [1, 0],
    ]
    assert gradients(fx.scatter, [5.0, 1], [0, 0], [5.0, 2], "max")[::2] == [[0.5, 1], [0.5, 0]]
    assert gradients(fx.scatter, [5.0], [0], [5.0], "max", include_self=False)[::2] == [[0], [1]]
    assert gradients(fx.min, [0.0, -0.0, 1, 0], initial=0) == [[0.25, 0.25, 0, 0.25]]
    assert gradients(fx.max, [1.0, np.nan]) == [[0, 1]]
    assert gradients(fx.nanmax, [-np.inf, np.nan]) == [[1, 0]]


@pytest.mark.parametrize("op", ["max", "nanmin", "nanmean", "nanvar", "prod"])
@given(st.data())
def test_rolling_has_the_gradient_of_its_windows(op, data):
    """Small whole numbers, so with many ties and zeros."""
    draw = Draw(data)
    a = draw.rng.integers(0, 3, draw.shape((1, 2), 70, empty=False)).astype(float)
    a[draw.rng.random(a.shape) < 0.2 * op.startswith("nan")] = np.nan
    axes, size, step, _ = draw.slides(a.shape, 9, dilated=False)
    view, through_windows = fx.vjp(fx.windows, a, size, step=step, axis=axes)
    result, through_op = fx.vjp(getattr(fx, op), view, tuple(range(a.ndim, view.ndim)))
    cotangent = draw.rng.normal(size=result.shape)
    _, pullback = fx.vjp(fx.rolling, placed(a), size, op, step=step, axis=axes)
    expected = through_windows(through_op(cotangent)[0])[0]
    assert_allclose(download(pullback(placed(cotangent))[0]), expected, atol=1e-9, rtol=1e-9)


def test_what_takes_no_part_gets_exactly_zero():
    x, drop = [np.nan, 1.0, np.inf, 3.0], {"bounds": "drop", "size": 2}
    for op in ("sum", "mean", "var", "std", "prod", "max", "logsumexp", "first"):
        own = gradients(fx.group_reduce, x, [-1, 0, 7, 0], op, **drop)[0]
        assert own[::2] == [0, 0] and np.isfinite(own).all()
    assert gradients(fx.group_softmax, x, [-1, 0, 7, 0], **drop)[0][::2] == [0, 0]
    assert gradients(fx.nanvar, [np.nan, 1.0, 3.0]) == [[0, -1, 1]]
    assert gradients(fx.std, [2.0, 2.0]) == gradients(fx.logsumexp, [-np.inf] * 2) == [[0, 0]]
    assert gradients(fx.rolling, [1.0, 2, 4], 2, "sum", pad=1, min_count=2)[0] == [1, 2, 1]
    assert gradients(fx.scatter, [np.nan, 1.0], [0, 1], [np.nan] * 2, "nanmax")[::2] == [
        [1, 1],
        [0, 0],
    ]


@pytest.mark.cpu
def test_types_and_arguments_without_a_gradient():
    x = np.ones((3000, 2), np.float16)
    _, pullback = fx.vjp(fx.gather, x[:1], np.zeros(3000, int))
    assert_array_equal(pullback(x)[0], np.float16([[3000, 3000]]), strict=True)
    assert fx.vjp(fx.mean, x.astype("f4"), dtype=float)[1](1.0)[0].dtype == np.float32
    assert (
        fx.vjp(fx.argmax, x, 0)[1]([1, 1])
        == fx.vjp(fx.mean, [[1, 2]], 0)[1]([1, 1])
        == (None, None)
    )
    cotangent = np.ones(2)
    assert not np.shares_memory(
        fx.vjp(fx.scatter, x[0], [0], 1.0, "sum")[1](cotangent)[0], cotangent
    )


@pytest.mark.cpu
def test_the_backward_pass_is_repeatable():
    rng = np.random.default_rng(0)
    x, w, g = (rng.normal(size=shape).astype("f4") for shape in [(900, 16), (50_000, 1), (900, 16)])
    source, target = rng.integers(0, 900, (2, 50_000))
    _, pullback = fx.vjp(fx.scatter, x, target, fx.view(x, source), "sum", weights=w)
    d_w = repeatable(lambda: np.concatenate([d.ravel() for d in pullback(g) if d is not None]))
    assert_allclose(d_w[-50_000:], np.vecdot(x[source], g[target]), atol=1e-5)


@pytest.mark.cpu
def test_bad_uses_are_named():
    x = np.ones(3)
    for error, message, call in [
        (TypeError, "not a function of fastidx", lambda: fx.vjp(np.sum, x)),
        (TypeError, "not a function of fastidx", lambda: fx.vjp(fx.plan, [0], 1)),
        (TypeError, "takes no out", lambda: fx.vjp(fx.sum, x, out=np.zeros(()))),
        (ValueError, r"cotangent has shape \(3,\)", lambda: fx.vjp(fx.sum, x)[1](x)),
        (TypeError, "not complex", lambda: fx.vjp(fx.sum, x * 1j)[1](1)),
        (IndexError, r"index\[0\] is 3", lambda: fx.vjp(fx.scatter, x, [3], 1.0)),
    ]:
        with pytest.raises(error, match=message):
            call()
