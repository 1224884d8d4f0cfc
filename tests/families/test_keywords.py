"""No keyword is ignored, and weights that could be meant for other axes are refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import fastidx as fx

X = np.array([1.0, 2, 100, 104])
GROUPINGS = {
    "reduce": lambda op, **k: fx.reduce(X, op, **k),
    "group_reduce": lambda op, **k: fx.group_reduce(X, [0] * 4, op, **k),
    "segment_reduce": lambda op, **k: fx.segment_reduce(X, [0, 4], op, **k),
    "rolling": lambda op, **k: fx.rolling(X, 4, op, **k),
}


@pytest.mark.parametrize("who", list(GROUPINGS)[:3])
@pytest.mark.cpu
def test_weights_stand_only_beside_ops_that_they_could_not_change(who):
    call, weights = GROUPINGS[who], [1, 1, 98, 0]
    for op in ("skew", "mode", "prod", "logsumexp"):
        with pytest.raises(ValueError, match=f'{who}: weights go with .* not with "{op}"'):
            call(("mean", op), weights=weights)
    equal(np.ravel(call(("sum", "count", "max", "first"), weights=weights)), [9803, 4, 104, 1])


@pytest.mark.parametrize("who", GROUPINGS)
@pytest.mark.cpu
def test_a_keyword_needs_an_op_that_it_belongs_to(who):
    call = GROUPINGS[who]
    for ops in ("mean", ("sum", "max")):
        for keyword, value in {"ddof": 1, "q": 0.5, "interpolation": "lower"}.items():
            with pytest.raises(ValueError, match=f"{who}: {keyword} goes with"):
                call(ops, **{keyword: value})
    mean, var, low = call(("mean", "var", "quantile"), ddof=1, q=0.5, interpolation="lower")
    np.testing.assert_allclose(np.ravel([mean, var, low]), [X.mean(), X.var(ddof=1), 2])


@pytest.mark.parametrize("who", GROUPINGS)
def test_a_median_honours_interpolation(who):
    assert GROUPINGS[who]("median", interpolation="lower") == 2
    assert GROUPINGS[who]("nanmedian", interpolation="higher") == 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fx.rolling(X, 3, border="edge"), "border .* pass an align"),
        (lambda: fx.rolling(X, 3, "median", border="edge"), "border .* pass an align"),
        (lambda: fx.rolling(X, 3, "nancount", min_count=2), "takes no min_count"),
        (lambda: fx.rolling(X, 3, ("mean", "any"), min_count=2), '"any" .* no min_count'),
        (lambda: fx.scan(X, ddof=1), "scan: ddof goes with"),
        (lambda: fx.Accumulator("mean", ddof=1), "Accumulator: ddof goes with"),
        (lambda: fx.reduce(X, ("sum", "mean"), initial=1), '"mean" takes no initial'),
        (lambda: fx.reduce(X, "sum", initial=1, fill=0), "give no fill"),
    ],
)
def test_other_keywords_that_would_have_no_effect(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.cpu
def test_a_count_may_stand_beside_an_op_with_min_count():
    equal(fx.rolling(X, 2, ("count", "sum"), align="trailing", min_count=2)[0], [1, 2, 2, 2])


SQUARE = np.array([[1.0, 2], [30, 40]])
BY_ROWS = {
    "mean": lambda w: fx.mean(SQUARE, axis=0, weights=w),
    "sum": lambda w: fx.sum(SQUARE, axis=-2, weights=w) / 4,
    "reduce": lambda w: fx.reduce(SQUARE, "nanmean", 0, weights=w),
    "group_reduce": lambda w: fx.group_reduce(SQUARE, [0, 0], "mean", weights=w)[0],
    "segment_reduce": lambda w: fx.segment_reduce(SQUARE, [0, 2], "mean", weights=w)[0],
    "scatter": lambda w: fx.scatter(np.zeros((1, 2)), [0, 0], SQUARE, "sum", weights=w)[0] / 4,
}


@pytest.mark.parametrize("who", BY_ROWS)
def test_ambiguous_weights_are_refused_with_both_remedies(who):
    call, w = BY_ROWS[who], np.array([3, 1])
    with pytest.raises(ValueError, match=rf"{who}: .*ambiguous.*w\[:, None\].*w\[None, :\]"):
        call(w)
    equal(call(w[:, None]), [8.25, 11.5])
    assert call(w[None, :]).shape == (2,)


def test_weights_for_several_axes():
    cube = np.ones((2, 2, 2))
    with pytest.raises(ValueError, match=r"ambiguous.*w\[:, None, :\]"):
        fx.sum(cube, (2, 0), weights=np.ones((2, 2)))
    equal(fx.sum(cube, (1, 2), weights=np.ones((2, 2))), [4, 4])
    equal(fx.sum(np.ones((3, 2)), 0, weights=[1, 2]), [3, 6])  # which fit the columns alone


@pytest.mark.cpu
def test_an_accumulator_ignores_no_ddof():
    with pytest.raises(ValueError, match="ddof goes with"):
        fx.Accumulator("sum", ddof=1)
