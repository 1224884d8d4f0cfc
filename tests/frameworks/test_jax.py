import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, LABELS, function, inputs
from machine import needs, run_python
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

jax = needs("jax")
jnp, check_grads = needs("jax.numpy"), needs("jax.test_util").check_grads


@pytest.fixture
def _x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("name", [*CASES, *EXPRESSIONS])
def test_eager_jit_vmap_and_two_derivatives(name):
    call, arrays = function(name), list(map(jnp.asarray, inputs(name)))
    expected = call(*inputs(name))
    assert isinstance(call(*arrays), jax.Array)
    assert_array_equal(call(*arrays), expected, strict=True)
    batched = jax.jit(jax.vmap(call))(*(jnp.stack([x, x]) for x in arrays))
    assert_allclose(batched, np.stack([expected] * 2), rtol=1e-14, strict=True)
    jitted = jax.jit(call)
    check_grads(lambda *xs: jitted(*map(jnp.asarray, xs)), arrays, order=2, modes=["rev"], eps=1e-6)


def test_gradients_without_jit_and_without_x64():
    values = jnp.array([3.0, 4.0])
    assert jax.grad(lambda v: fx.scatter(jnp.zeros(2), [1, 1], v).sum())(values).tolist() == [0, 1]
    assert jax.grad(lambda v: fx.scatter(jnp.zeros(2), [1, 1], v).sum())(3.0) == 1
    product = jax.grad(lambda x: fx.group_reduce(x, [0, 0, 0], "prod").sum())
    assert product(jnp.array([0.0, 3, 4])).tolist() == [12, 0, 0]
    peak = jax.vmap(jax.grad(lambda x: fx.rolling(x, 2, "max").sum()))
    assert peak(jnp.array([[1.0, 1, 2], [3, 2, 1]])).tolist() == [[0.5, 0.5, 1], [1, 1, 0]]


def test_a_result_is_narrowed_once():
    for call in (lambda f: f, jax.jit):
        total = call(fx.sum)(jnp.full(300, 255, jnp.uint8))
        assert (total, total.dtype) == (76500, jnp.uint32)
        assert call(fx.mean)(jnp.full(3, 2**31 - 1)) == np.float32(2**31)
        assert call(fx.argmax)(jnp.ones(3, jnp.bfloat16)).dtype == jnp.int32
        out = call(lambda x: fx.scatter(x, [0] * 4, 1, "sum"))(jnp.array([2.0**24]))
        assert out[0] == 2**24 + 4


WAYS = {
    "eager": lambda f: f,
    "jit": jax.jit,
    "vmap": lambda f: lambda x: jax.vmap(f)(x[None])[0],
}
BEYOND = np.array([2**40 + 7, 1])


def assert_overflows(call, x):
    errors = (OverflowError, jax.errors.JaxRuntimeError, ValueError)
    with pytest.raises(errors, match=r"holds .* beyond JAX's \w+32.*jax_enable_x64"):
        jax.block_until_ready(call(x))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "call",
    [
        lambda i: fx.sum(i + 2**30),
        lambda i: fx.sum(-i - 2**30),
        lambda i: fx.prod(i + 2**16),
        lambda i: fx.scan(i + 2**30),
        lambda i: fx.scan(jnp.tile(i + 2**15 - 2, 40_000).astype("int16")),
        lambda i: fx.rolling(i + 2**30, 2, "sum"),
        lambda i: fx.group_reduce(i, [0, 1], "count", size=3, fill=2**40),
        lambda i: fx.sum(i.astype("uint8"), initial=2**32),
        lambda i: fx.vecdot(i + 1, BEYOND),
        lambda i: fx.sum(i + 1, weights=np.array([1e300, 1])),
    ],
)
def test_a_result_beyond_32_bits_is_refused(call, way):
    assert_overflows(WAYS[way](call), jnp.arange(2))


def test_a_sum_of_many_bytes_is_refused_if_it_leaves_uint32():
    assert_overflows(fx.sum, jnp.full(17_000_000, 255, jnp.uint8))
    assert fx.sum(jnp.ones(17_000_000, jnp.uint8)) == 17_000_000


@pytest.mark.parametrize("way", ["jit", "vmap"])
def test_a_numpy_table_is_not_narrowed_for_a_traced_index(way):
    for table in (BEYOND, BEYOND.astype(np.uint64), np.array([1e300, 1])):
        gather = WAYS[way](lambda i, table=table: fx.gather(table, i))
        assert gather(jnp.array([1])).tolist() == [1]
        assert_overflows(gather, jnp.array([0]))
        assert_overflows(WAYS[way](lambda i, table=table: fx.view(table, i).copy()), jnp.array([0]))


def test_an_accumulated_total_beyond_32_bits_is_refused():
    total = fx.Accumulator("sum")
    total.update(jnp.full(2, 2**30))
    assert_overflows(fx.Accumulator.result, total)


def test_a_chosen_type_wraps_and_64_bits_hold_the_total():
    x = jnp.full(2, 2**30)
    assert fx.sum(x, dtype=jnp.int32) == jax.jit(lambda x: fx.sum(x, dtype=x.dtype))(x) == -(2**31)
    with jax.enable_x64(True):
        assert fx.sum(x) == 2**31


def test_a_large_result_that_cannot_overflow_is_not_searched(monkeypatch):
    fx.sum(x := jnp.ones((6, 5000), jnp.int16))
    monkeypatch.delattr("fastidx._frameworks.jax.precision.integer_beyond")
    fx.sum(x, 0), fx.scan(x), fx.argmax(x, 0), fx.view(x, np.tile(LABELS, 1000))
    fx.group_reduce(x, LABELS, ("sum", "count", "argmin"), fill=-1)


def test_an_update_makes_a_new_array():
    a = jnp.zeros(3)
    assert fx.scatter(a, [1], 5).tolist() == fx.at(a)[1].set(5).tolist() == [0, 5, 0]
    assert not a.any()


def test_traced_indices():
    def layer(x, source, target):
        return fx.group_reduce(fx.view(x, source), target, "mean", size=4, fill=0)

    x, source = jnp.arange(8.0).reshape(4, 2), jnp.array([0, 1, 2, 3, 3, 3])
    expected, pullback = fx.vjp(
        fx.group_reduce, fx.view(np.asarray(x), source), LABELS, "mean", fill=0
    )
    assert_array_equal(jax.jit(layer)(x, source, LABELS), expected)
    got = jax.jit(jax.grad(lambda *args: layer(*args).sum()))(x, source, LABELS)
    assert_allclose(got, pullback(np.ones((4, 2)))[0], rtol=1e-6)
    assert jax.jit(lambda i: fx.gather(np.arange(4.0), i))(source[:2]).tolist() == [0, 1]
    assert isinstance(fx.plan(source, 4).unique, jax.Array)
    with pytest.raises(Exception, match=r"index\[3\] is 3"):
        jax.jit(fx.gather)(x[:3], source).block_until_ready()


def test_what_jax_cannot_do_is_named():
    x, index = jnp.ones(3), jnp.arange(3)
    for message, call in [
        ("not linear", lambda: jax.linear_transpose(fx.max, x)(1.0)),
        ("not linear", lambda: jax.linear_transpose(fx.nansum, x)(1.0)),
        ("not linear", lambda: jax.linear_transpose(lambda x: fx.vecdot(x, x), x)(1.0)),
        ("not linear", lambda: jax.linear_transpose(lambda w: fx.mean(x, weights=w), x)(1.0)),
        ("not complex", lambda: jax.jvp(fx.sum, (x * 1j,), (x * 1j,))),
        ("size must be given", lambda: jax.jit(fx.group_reduce)(x, index)),
        ("size must be static", lambda: jax.jit(lambda n: fx.group_reduce(x, index, size=n))(3)),
        ("values of a mask", lambda: jax.jit(lambda x: fx.gather(x, x > 0))(x)),
        ("outside jit", lambda: jax.jit(lambda i: fx.plan(i, 3))(index)),
        ("cannot be written", lambda: fx.sum(x, out=jnp.zeros(()))),
        ("cannot be written", lambda: fx.view(x, index).__setitem__(0, 1)),
        ("no strides", lambda: fx.as_strided(x, (1,), (4,))),
        (
            "array to write must be one too",
            lambda: jax.jit(lambda x: fx.scatter(np.ones(3), index, x))(x),
        ),
        (
            "a is a JAX array, but b is a PyTorch array",
            lambda: fx.vecdot(x, needs("torch").ones(3)),
        ),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_grad_alone_has_the_values_at_hand():
    x, index = jnp.array([1.0, -2, 3]), jnp.array([0, 2, 2])
    for call, expected in [
        (lambda x: fx.gather(x, x > 0), [1, 0, 1]),
        (lambda x: fx.scatter(2 * x, x > 0, x[:2]), [1, 3, 0]),
        (lambda x: fx.group_reduce(x, index)[2], [0, 1, 1]),
        (lambda x: fx.group_reduce(x, index, size=index.max() + 1)[2], [0, 1, 1]),
    ]:
        assert jax.grad(lambda x, call=call: call(x).sum())(x).tolist() == expected
    with pytest.raises(IndexError, match=r"index\[1\] is 2"):
        jax.grad(lambda x: fx.gather(x[:2], index).sum())(x)


def test_masks_under_jit():
    x, mask = jnp.array([1.0, -2, 3]), jnp.array([True, False, True])
    for call, expected in [
        (lambda x: fx.scatter(x, x > 0, 0), [0, 1, 0]),
        (lambda x: fx.at(x)[x > 0].add(1), [1, 1, 1]),
        (lambda x: fx.gather(x, mask), [1, 0, 1]),
        (lambda x: fx.scatter(2 * x, mask, x[:2]), [1, 3, 0]),
        (lambda x: fx.sum(fx.view(x, [True, True, False])), [1, 1, 0]),
        (lambda x: fx.sum(x, where=np.asarray(mask)), [1, 0, 1]),
    ]:
        total = jax.jit(jax.value_and_grad(lambda x, call=call: call(x).sum()))(x)
        assert (total[0], total[1].tolist()) == (call(x).sum(), expected)


def test_numpy_arrays_are_constants_of_a_trace():
    index, offsets, weights = np.array([0, 1]), np.array([0, 1]), np.ones(2)
    table, x = np.ones((2, 1)), jnp.array([1.0, 10])
    calls = [
        jax.jit(call)
        for call in (
            lambda x: fx.gather(x, index),
            lambda x: fx.view(x, index).copy(),
            lambda x: fx.segment_reduce(x, offsets),
            lambda x: fx.sum(x, weights=weights),
            lambda x: fx.vecdot(x, fx.view(table, [0, 1])[:, 0]),
            jax.grad(lambda x: fx.sum(fx.gather(x, index), weights=weights)),
        )
    ]
    before = [call(x).tolist() for call in calls]
    index[:], offsets[1], weights[:], table[:] = 0, 2, 5, 7
    assert [call(x).tolist() for call in calls] == before


def test_numpy_arrays_keep_their_64_bits():
    x, far = jnp.arange(3.0), np.array([2**32 + 1])
    for way in (lambda f: f, jax.jit):
        assert way(lambda x: fx.gather(x, far, bounds="drop", fill=-1))(x).tolist() == [-1]
        assert way(lambda x: fx.sum(x * 0 + 1, weights=np.array([2.0**30, 1, -(2.0**30)])))(x) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda v, i: fx.group_reduce(v, i, size=2),
        lambda v, i: fx.group_reduce(v, i, "mean", size=2),
        lambda v, i: fx.group_reduce(v, i, size=2, weights=jnp.ones(2)),
        lambda v, i: fx.group_reduce(fx.view(v, [0, 1]), i, size=2),
        lambda v, i: fx.scatter(jnp.zeros(2), 2 * i - 1, v, "sum"),
        lambda v, i: fx.gather(v, 2 * i - 1),
        lambda v, i: fx.segment_reduce(v, jnp.append(i, 2)),
    ],
)
def test_a_bad_index_is_found_where_only_the_gradient_is_computed(call):
    gradient = jax.jit(jax.grad(lambda v, i: call(v, i) @ jnp.array([1.0, 10])))
    with pytest.raises(Exception, match=r"(index|offsets)\[1\] is -"):
        gradient(jnp.ones(2), jnp.array([0, -1])).block_until_ready()


def test_a_result_is_on_the_device_of_its_operands():
    second = jax.devices("cpu")[1]
    x, index = jax.device_put((jnp.ones(3), jnp.array([0, 2])), second)
    for result in (
        fx.gather(x, [0]),
        fx.gather(jnp.ones(3), index),
        fx.scatter(x, index, 1),
        fx.sum(fx.view(x, [0, 1])),
        fx.windows(x, 2),
        jax.jit(fx.sum)(x),
        jax.vmap(fx.sum)(x),
        jax.grad(fx.var)(x),
    ):
        assert result.devices() == {second}
    with jax.default_device(second):
        assert fx.sum(jnp.ones(3)).devices() == {second}
    assert (fx.sum(jnp.ones(3)) + x).devices() == {second}  # it was not tied to the first


@pytest.mark.parametrize("way", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_shard_map_sums_the_gradients_of_a_shared_array(way):
    mesh, spec = jax.sharding.Mesh(jax.devices("cpu")[:2], "a"), jax.sharding.PartitionSpec
    x, index = jnp.arange(1.0, 5), jnp.array([0, 1, 1, 2, 0, 3, 3, 3])
    for ours, theirs in [
        (fx.gather, lambda x, i: x[i]),
        (lambda x, i: fx.max(fx.view(x, i), keepdims=True), lambda x, i: x[i].max(keepdims=True)),
        (lambda x, i: fx.scatter(x, i, x * x, "sum"), lambda x, i: x.at[i].add(x * x)),
        (lambda x, i: fx.sum(x, keepdims=True) * i, lambda x, i: x.sum() * i),
    ]:
        found = []
        for call in (ours, theirs):
            mapped = jax.shard_map(
                call, mesh=mesh, in_specs=(spec(), spec("a")), out_specs=spec("a")
            )
            found.append(way(jax.value_and_grad(lambda x, f=mapped: f(x, index).sum()))(x))
        assert_allclose(*(np.append(*pair) for pair in found))


def test_eager_transforms_compile_once(caplog):
    x = jnp.ones((2, 6))
    calls = [
        jax.vmap(fx.max),
        jax.vmap(lambda x: fx.group_reduce(fx.view(x, LABELS), LABELS, "mean", fill=0.5)),
        jax.vmap(jax.grad(fx.var)),
        lambda x: jax.vmap(fx.gather)(x, jnp.zeros((2, 1), int)),
        jax.grad(lambda x: fx.gather(x, [1]).sum()),
    ]
    for call in calls:
        call(x)
    with jax.log_compiles():
        for call in calls:
            call(x)
        assert "Compiling" not in caplog.text
        jax.jit(fx.max)(jnp.asarray(np.ones((2, 17))))
        assert "Compiling" in caplog.text


def test_a_plan_goes_with_any_framework():
    plan = fx.plan(needs("torch").tensor([1, 1]), 2)
    assert jax.jit(lambda x: fx.group_reduce(x, plan))(jnp.ones(2)).tolist() == [0, 2]


def test_loops_and_checkpoints():
    def step(x, index):
        return fx.group_reduce(fx.view(x, index), LABELS[:4], "max", size=4, fill=0), None

    x, indices = jnp.arange(4.0), jnp.array([[0, 1, 2, 3], [3, 3, 0, 1]])
    expected = jax.grad(lambda x: step(step(x, indices[0])[0], indices[1])[0].sum())(x)
    looped = jax.grad(lambda x: jax.lax.scan(jax.checkpoint(step), x, indices)[0].sum())(x)
    assert_array_equal(looped, expected)


def test_operators_gather_a_view_first():
    def call(x):
        view = fx.view(x, [1, 1, 0])
        return x * view + (view - x) + jnp.asarray(view) + (x < view) + x @ view

    x = jnp.arange(3.0)
    assert call(x).tolist() == jax.jit(call)(x).tolist() == [4, 3, -1]


@pytest.mark.parametrize(
    "call",
    [jnp.sum, jnp.exp, jnp.sort, jax.nn.relu, jax.vmap(jnp.max), jax.jit(lambda x: fx.mean(x, 0))],
)
def test_jax_functions_gather_a_view_first(call):
    x, index = jnp.arange(6.0).reshape(3, 2), jnp.array([2, 2, 0])
    assert_array_equal(call(fx.view(x, index)), call(x[index]))
    assert_allclose(
        jax.jit(jax.grad(lambda x, i: call(fx.view(x, i)).sum()))(x, index),
        jax.grad(lambda x: call(x[index]).sum())(x),
        rtol=1e-6,
    )
    with pytest.raises(TypeError, match="dropped entries"):
        call(fx.view(x, index - 1, bounds="drop"))


def calls_in(function, *arguments):
    text = jax.jit(function).lower(*arguments).as_text()
    return text.count("@fastidx_run"), "callback" in text, "while" in text


def test_vmap_is_one_call_where_the_batch_is_only_another_axis():
    x = jnp.arange(144.0).reshape(3, 4, 6, 2)
    for call in (
        fx.var,
        lambda x: fx.quantile(x, [0.1, 0.5], 0),
        lambda x: fx.gather(x, LABELS),
        lambda x: fx.scatter(jnp.ones((4, 2)), LABELS, x, "max"),
        lambda x: fx.group_reduce(
            fx.view(x, LABELS), LABELS, "mean", weights=np.arange(6.0)[:, None], fill=0
        ),
        lambda x: fx.scan(x, by=LABELS),
    ):
        batched = jax.vmap(jax.vmap(call))
        assert calls_in(batched, x) == (1, False, False)
        assert_allclose(batched(x), [[call(y) for y in ys] for ys in x], rtol=1e-6)
    assert calls_in(jax.vmap(fx.gather), x, jnp.zeros((3, 1), int)) == (1, False, True)


def test_an_error_in_a_compiled_call_is_raised_and_leaves_jax_usable():
    call, x = jax.jit(lambda x, i: fx.scatter(x, i, 1.0, "sum")), jnp.zeros(3)
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"INVALID_ARGUMENT: IndexError: scatter: index\[1\] is 3"
    ):
        call(x, jnp.array([0, 3])).block_until_ready()
    assert (call(x, jnp.array([0, 2])).tolist(), x.tolist()) == ([1, 0, 1], [0, 0, 0])


def test_a_runtime_that_refuses_the_interface_is_an_error():
    code = """import jax
def refuse(*args, **keywords):
    raise jax.errors.JaxRuntimeError("this version is too old")
jax.ffi.register_ffi_target = refuse
try:
    jax.jit(fx.sum)(np.ones(2))
except RuntimeError as error:
    print(error)"""
    assert "refuses fastidx's version" in run_python(code)


def test_a_compiled_call_refuses_a_packed_type():
    with pytest.raises(TypeError, match="cannot take the type int4"):
        jax.jit(fx.gather)(jnp.zeros(3, jnp.int4), jnp.array([1]))


def test_a_plan_is_a_pytree_whose_leaves_are_checked():
    @jax.jit
    def step(x, source, target):
        return jax.grad(lambda x: fx.group_reduce(fx.view(x, source), target, "max", fill=0).sum())(
            x
        )

    x, plans = (
        jnp.arange(8.0).reshape(4, 2),
        [fx.plan(labels, 4) for labels in (LABELS, LABELS[::-1])],
    )
    expected = jax.grad(
        lambda x: fx.group_reduce(x[LABELS], LABELS[::-1], "max", size=4, fill=0).sum()
    )(x)
    for own in (plans, jax.device_put(plans)):
        assert_array_equal(step(x, *own), expected)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="plan is damaged"):
        step(x, plans[0], jax.tree.map(lambda leaf: leaf * 9, plans[1])).block_until_ready()


def test_python_may_exit_while_compiled_calls_run():
    code = """import jax
step = jax.jit(lambda x: jax.lax.fori_loop(0, 10**4, lambda _, y: fx.scan(y, "max"), x))
result = step(jax.numpy.ones(10**6))
print("exits")"""
    assert run_python(code).strip() == "exits"
