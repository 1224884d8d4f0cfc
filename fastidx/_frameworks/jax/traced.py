"""A call as a primitive of JAX's, with its rules for vmap, derivatives and transposition.

A second primitive is the call's tangent. Its transpose is the gradient rule itself, so reverse mode
costs nothing extra.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._families.gradients.forward import tangent_of
from ..._families.gradients.needs import is_constant, is_linear
from ..._model.dtypes import INTEGER, numeric_kind
from ..._model.lengths import require_known
from ..._model.specs import DATA, OUT, Array, ShapeDtype
from ..batching import as_one_call
from ..staging import Staged, decode
from ..tape import Tape
from .arrays import JaxNamespace, varying, varying_axes
from .kernels import compiled, eagerly
from .precision import canonical

# For each leaf, itself if it is a NumPy array, and else None. JAX would narrow those to 32 bits.
Constants: TypeAlias = tuple[Array | None, ...]
Dims: TypeAlias = Sequence[int | None]
_CALL, _TANGENT = Primitive("fastidx"), Primitive("fastidx_tangent")


def _merged(constants: Constants, arrays: Sequence[object]) -> list[Any]:
    stream = iter(arrays)
    return [next(stream) if own is None else own for own in constants]


def _without(constants: Constants, leaves: Sequence[object]) -> list[Any]:
    return [x for x, own in zip(leaves, constants, strict=True) if own is None]


@dataclass(frozen=True, eq=False, repr=False)
class _Site:
    """One call in a trace.

    It is callable, since JAX's caches keep no callable alive. So they do not keep its constants.
    """

    staged: Staged
    tape: Tape
    constants: Constants
    result: ShapeDtype
    axes: frozenset[Any]  # as `varying_axes` gives them

    def __call__(self, *arrays: object) -> Any:
        return compiled(self.staged, self.result, _merged(self.constants, arrays))

    def __repr__(self) -> str:
        return self.staged.primitive.who

    def gradients(
        self, xp: Any, kept: Sequence[object], result: object, g: Any, asked: Any
    ) -> list[Any]:
        """`kept` and the flags `asked` have an item for each JAX array."""
        flags = [x is True for x in _merged(self.constants, asked)]
        found = self.tape.gradients(xp, _merged(self.constants, kept), result, g, flags)
        return [d if d is None else varying(d, self.axes) for d in _without(self.constants, found)]


def traced(staged: Staged, leaves: Sequence[Any]) -> Any:
    """Add a call to JAX's trace. Nobody may change the NumPy arrays among the leaves any more."""
    call = staged.check(leaves, np.dtype)
    require_known(call.who, call.result.shape)
    dtype = call.result.dtype if staged.operands(leaves)[OUT] is None else leaves[0].dtype
    result = ShapeDtype(call.result.shape, canonical(dtype))
    constants = tuple(x if type(x) is np.ndarray else None for x in leaves)
    arrays = _without(constants, leaves)
    # An array that all devices share must get the sum of their gradients, which this arranges.
    axes = frozenset().union(*map(varying_axes, arrays))
    site = _Site(staged, staged.tape(call, leaves), constants, result, axes)
    return _CALL.bind(*(varying(x, axes) for x in arrays), site=site)


def _result_type(*types: Any, site: _Site, **_: object) -> Any:
    like, (shape, dtype) = types[0], site.result
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    return like.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole)


def _at_once(*arrays: object, site: _Site) -> Any:
    return eagerly(site.staged, _merged(site.constants, list(map(jnp.asarray, arrays))))


def _loop(spec: str, batched: tuple[bool, ...], leaves: Sequence[Any]) -> Any:
    def one(examples: Sequence[Any]) -> Any:
        pairs = zip(leaves, examples, strict=True)
        return traced(decode((), spec), [x if own is None else own for x, own in pairs])

    return jax.lax.map(one, [x if own else None for x, own in zip(leaves, batched, strict=True)])


_cached_loop = jax.jit(_loop, static_argnums=(0, 1))


def _batch(arrays: Sequence[Any], dims: Dims, *, site: _Site) -> tuple[object, int]:
    """One call on the whole batch where that is possible, and else a loop."""
    moved = [x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(arrays, dims, strict=True)]
    leaves, staged = _merged(site.constants, moved), site.staged
    batched = tuple(type(d) is int for d in _merged(site.constants, dims))
    pairs = zip(site.constants, site.tape.roles, strict=True)
    held = [role for own, role in pairs if own is not None]  # which JAX cannot broadcast
    if leaves[batched.index(True)].shape[0] and OUT not in held and DATA not in held:
        whole = as_one_call(staged, site.tape.call, leaves, batched, jnp.broadcast_to)
        if whole is not None:
            return traced(*whole[:2]), whole[2]
    return (_loop if held else _cached_loop)(staged.encode()[1], batched, leaves), 0


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, site: _Site) -> tuple[object, object]:
    result, tape = _CALL.bind(*arrays, site=site), site.tape
    given = [
        None if type(t) is ad.Zero or t.dtype == jax.dtypes.float0 else varying(t, site.axes)
        for t in tangents
    ]
    is_discrete = is_constant(tape.call.work) or numeric_kind(site.result.dtype) is INTEGER
    if is_discrete or all(t is None for t in given):
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    kept = _without(site.constants, tape.kept(_merged(site.constants, arrays)))
    flat, tree = jax.tree.flatten((given, kept, result if tape.needs_result else None))
    return result, _TANGENT.bind(*flat, site=site, tree=tree)


def _transpose(g: Any, *arrays: Any, site: _Site) -> list[Any]:
    asked = list(map(ad.is_undefined_primal, arrays))
    pairs = zip(_without(site.constants, site.tape.roles), asked, strict=True)
    if not is_linear(site.tape.call.work, {role for role, own in pairs if own}):
        raise TypeError(f"{site!r}: this call is not linear, so it cannot be transposed")
    if type(g) is ad.Zero:
        return [None] * len(arrays)
    known = [
        varying(jnp.zeros(x.aval.shape, x.aval.dtype), site.axes) if own else x
        for x, own in zip(arrays, asked, strict=True)
    ]
    return site.gradients(JaxNamespace(), known, None, jnp.asarray(g), asked)


def _tangent(*flat: Any, site: _Site, tree: Any) -> Any:
    tangents, kept, result = jax.tree.unflatten(tree, list(map(jnp.asarray, flat)))
    zeros = varying(jnp.zeros(*site.result), site.axes)
    return tangent_of(JaxNamespace(), jax.vjp, site.gradients, kept, result, zeros, tangents)


def _tangent_batch(flat: Sequence[Any], dims: Dims, **call: Any) -> tuple[object, int]:
    return jax.vmap(partial(_tangent, **call), tuple(dims))(*flat), 0


def _tangent_jvp(flat: Sequence[Any], tangents: Sequence[Any], **call: Any) -> Any:
    moving = [k for k, t in enumerate(tangents) if type(t) is not ad.Zero]

    def along(*own: object) -> Any:
        changed = dict(zip(moving, own, strict=True))
        return _tangent(*(changed.get(k, x) for k, x in enumerate(flat)), **call)

    return jax.jvp(along, [flat[k] for k in moving], [tangents[k] for k in moving])


def _tangent_transpose(g: Any, *flat: Any, site: _Site, tree: Any) -> list[Any]:
    if type(g) is ad.Zero:
        return [None] * len(flat)
    known = [x if ad.is_undefined_primal(x) else jnp.asarray(x) for x in flat]
    tangents, kept, result = jax.tree.unflatten(tree, known)
    asked = list(map(ad.is_undefined_primal, tangents))
    found = site.gradients(JaxNamespace(), kept, result, jnp.asarray(g), asked)
    own = [d for d, t in zip(found, tangents, strict=True) if t is not None]
    return own + [None] * (len(flat) - len(own))


def _define(primitive: Primitive, *rules: Callable[..., Any]) -> None:
    at_once, in_a_program, batch, jvp, transpose = rules
    primitive.def_impl(at_once)
    primitive.def_abstract_eval(_result_type)
    mlir.register_lowering(primitive, mlir.lower_fun(in_a_program, multiple_results=False))
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose


_define(_CALL, _at_once, lambda *arrays, site: site(*arrays), _batch, _jvp, _transpose)
_define(_TANGENT, _tangent, _tangent, _tangent_batch, _tangent_jvp, _tangent_transpose)
