# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""The CPU backend: describes arrays to the C++ kernels and calls them without the GIL.

_core/backend.py describes the functions that every backend has.
"""

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.ref cimport Py_INCREF, PyObject
from libcpp.vector cimport vector

from fastidx cimport _kernels as k
from fastidx._kernels cimport Kind, i64, u64

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, PyObject*)
    PyObject PyArray_Type
    enum: NPY_HALF, NPY_USERDEF

cnp.import_array()


class BadIndex(IndexError):
    """Some index is out of range; `find_bad_index` tells which."""


k.bad_index_error = <void*>BadIndex
MAX_THREADS = k.kMaxThreads
UNLIMITED = k.kUnlimited
TABLE_ROW = k.kTableRow
cdef dict BOUNDS = {"raise": 0, "wrap": 1, "clip": 2, "drop": 3, "labels": 4}
cdef dict OLD = {"overwritten": 0, "included": 1, "excluded": 2}
cdef dict op_codes = {}
cdef cnp.dtype INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)


# Descriptions

cdef Kind kind_of(cnp.dtype dtype) except *:
    cdef cnp.npy_intp size = dtype.itemsize
    cdef int number = dtype.type_num
    if number == cnp.NPY_BOOL:
        return Kind.boolean
    if cnp.PyTypeNum_ISINTEGER(number):
        return <Kind>(<int>(Kind.int8 if dtype.kind == c'i' else Kind.uint8) + (size > 1) + (size > 2) + (size > 4))
    if dtype.kind == c'f' and number < NPY_USERDEF and size <= 8:
        return Kind.float64 if size == 8 else Kind.float32 if size == 4 else Kind.float16
    if dtype.kind == c'c' and number < NPY_USERDEF and size <= 16:
        return Kind.complex128 if size == 16 else Kind.complex64
    if number >= NPY_USERDEF and size == 2 and dtype.name == "bfloat16":
        return Kind.bfloat16
    return Kind.raw


cdef int describe(k.Array& to, cnp.ndarray a, bint raw=False) except -1:
    if a is None:
        return 0
    cdef cnp.dtype dtype = a.descr
    cdef k.Array* array = &to
    array.given, array.data, array.ndim = True, <char*>cnp.PyArray_DATA(a), a.ndim
    array.type.kind = Kind.raw if raw else kind_of(dtype)
    array.type.swapped = array.type.kind != Kind.raw and not cnp.PyArray_ISNOTSWAPPED(a)
    array.type.size = dtype.itemsize
    for d in range(a.ndim):
        array.shape[d], array.strides[d] = a.shape[d], a.strides[d]
    return 0


cdef int describe_shape(k.Shape* to, tuple shape) except -1:
    if len(shape) > 64:
        raise ValueError(f"an array can have at most 64 axes, but this call needs {len(shape)}")
    to.ndim = len(shape)
    for d in range(to.ndim):
        to.shape[d] = shape[d]
    return 0


cdef int describe_sizes(k.Array* to, tuple sizes) except -1:
    describe_shape(to, sizes)
    for d in range(to.ndim):
        to.strides[d] = 0
    return 0


cdef int describe_slide(k.Slide* to, slide) except -1:
    to.axis, to.size, to.step, to.dilation, to.before, _ = slide
    return 0


cdef int describe_data(k.Data* to, data, bint raw=False) except -1:
    if data is None or cnp.PyArray_Check(data):
        return describe(to.array, data, raw)
    array, rows, to.row_stride, to.drops = data
    describe(to.array, array, raw)
    return describe(to.rows, rows)


cdef int describe_input(k.Input* to, values) except -1:
    data, weights, mask, to.conjugate = values
    describe_data(&to.values, data)
    describe_data(&to.weights, weights)
    return describe(to.mask, mask)


cdef int describe_reduction(k.Reduction* to, reduction) except -1:
    kernel, domain, via, to.how.root, to.how.ddof, initial, fill, to.to_states, start, to.first_position = <tuple>reduction
    to.op = op_codes[kernel]
    to.domain = kind_of(domain)
    to.via = Kind.raw if via is None else kind_of(via)
    describe(to.initial, initial)
    describe(to.start, start)
    return describe(to.fill, fill)


cdef inline i64* integers(cnp.ndarray a) noexcept:
    return <i64*>cnp.PyArray_DATA(a)


cdef int describe_groups(k.Groups* to, groups) except -1:
    unique, offsets, order = groups
    to.count, to.offsets = len(offsets) - 1, integers(offsets)
    to.unique = <i64*>NULL if unique is None else integers(unique)
    to.order = <i64*>NULL if order is None else integers(order)
    return 0


cdef class Indexed:
    """Owns the descriptions of an Indexing's arrays."""
    cdef k.Indexing it
    cdef vector[k.Array] index

    def __cinit__(self, indexing):
        describe_shape(&self.it.shape, indexing.shape)
        self.it.axis, self.it.axes, self.it.entry_dims = indexing.axis, indexing.axes, indexing.entry_dims
        self.it.along, self.it.bounds = indexing.along, <k.Bounds><int>BOUNDS[indexing.bounds]
        if indexing.groups is not None:
            describe_groups(&self.it.plan, indexing.groups)
        self.it.terms = len(indexing.terms)
        self.index.resize(self.it.terms)
        for term in range(self.it.terms):
            describe(self.index[term], indexing.terms[term])
        self.it.index = self.index.data() if self.it.terms else <k.Array*>NULL


cdef cnp.ndarray allocate(k.Shape* shape, cnp.dtype dtype):
    cdef cnp.npy_intp lengths[64]
    for d in range(shape.ndim):
        lengths[d] = shape.shape[d]
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(&PyArray_Type, dtype, shape.ndim, lengths, NULL, NULL, 0, NULL)


# Arrays

xp = np
empty = np.empty
tile_scale = 1


def copy(out, source, where=True):
    with np.errstate(all="ignore"):
        np.copyto(out, source, casting="unsafe", where=where)


def segment_labels(offsets, length):
    numbers = np.arange(-1, len(offsets), dtype=np.min_scalar_type(-len(offsets)))
    numbers[len(offsets)] = -1
    return np.repeat(numbers, np.diff(offsets, prepend=0, append=length))


# Kernels

def gather(out, a, indexing, fill, bint fresh):
    cdef k.Array to, source, filler
    cdef Indexed index = Indexed(indexing)
    cdef bint raw = out.dtype == a.dtype
    describe(to, out, raw)
    describe(source, a, raw)
    describe(filler, fill, raw)
    with nogil:
        k.gather(to, source, index.it, filler, fresh)


def assign(out, indexing, values):
    cdef k.Array to
    cdef k.Data data
    cdef Indexed index = Indexed(indexing)
    cdef bint raw = out.dtype == values.dtype
    describe(to, out, raw)
    describe_data(&data, values, raw)
    with nogil:
        k.assign(to, index.it, data)


def scatter(out, indexing, values, reduction, str old):
    cdef k.Array to
    cdef k.Input data
    cdef k.Reduction what
    cdef Indexed index = Indexed(indexing)
    cdef k.Old mode = <k.Old><int>OLD[old]
    describe(to, out)
    describe_input(&data, values)
    describe_reduction(&what, reduction)
    with nogil:
        k.scatter(to, index.it, data, what, mode)


def scatter_atomic(out, indexing, values, reduction):
    cdef k.Array to
    cdef k.Input data
    cdef Indexed index = Indexed(indexing)
    cdef bytes name = reduction.kernel.encode()
    cdef const char* op = name
    cdef Kind domain = kind_of(reduction.domain)
    describe(to, out)
    describe_input(&data, values)
    with nogil:
        k.scatter_atomic(to, index.it, data, op, domain)


def reduce(out, tuple shape, tuple axes, values, reduction):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef k.Reduction what
    cdef u64 reduced = 0
    for axis in axes:
        reduced |= <u64>1 << <int>axis
    describe(to, out)
    describe_shape(&whole, shape)
    describe_input(&data, values)
    describe_reduction(&what, reduction)
    with nogil:
        k.reduce(to, whole, reduced, data, what)


def reduce_segments(out, tuple shape, int axis, offsets, values, reduction):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef k.Reduction what
    cdef const i64* bounds = integers(offsets)
    describe(to, out)
    describe_shape(&whole, shape)
    describe_input(&data, values)
    describe_reduction(&what, reduction)
    with nogil:
        k.reduce_segments(to, whole, axis, bounds, data, what)


def stored_state_size(reduction):
    cdef k.Reduction what
    describe_reduction(&what, reduction)
    return k.stored_state_size(what)


def merge_states(states, later, reduction):
    cdef k.Array to, source
    cdef k.Reduction what
    describe(to, states)
    describe(source, later)
    describe_reduction(&what, reduction)
    with nogil:
        k.merge_states(to, source, what)


def finish_states(out, states, reduction, str old):
    cdef k.Array to, source
    cdef k.Reduction what
    cdef k.Old mode = <k.Old><int>OLD[old]
    describe(to, out)
    describe(source, states)
    describe_reduction(&what, reduction)
    with nogil:
        k.finish_states(to, source, what, mode)


def softmax(out, values, scales, indexing):
    cdef k.Array to, table
    cdef k.Data data
    cdef Indexed index = Indexed(indexing)
    describe(to, out)
    describe(table, scales)
    describe_data(&data, values)
    with nogil:
        k.softmax(to, data, table, index.it)


def softmax_groups(out, values, scales, int axis, int entry_dims, offsets, order):
    cdef k.Array to, table
    cdef k.Data data
    cdef k.Groups groups
    describe(to, out)
    describe(table, scales)
    describe_data(&data, values)
    describe_groups(&groups, (None, offsets, order))
    with nogil:
        k.softmax_groups(to, data, table, axis, entry_dims, groups)


def roll(out, a, slide, rolling_pass, reduction):
    cdef k.Array to, source
    cdef k.Slide along
    cdef k.RollingPass how
    cdef k.Reduction what
    describe(to, out)
    describe(source, a)
    describe_slide(&along, slide)
    how.of_states, how.to_states, how.unit, how.min_count = rolling_pass
    describe_reduction(&what, reduction)
    with nogil:
        k.roll(to, source, along, how, what)


def state_size(reduction):
    cdef k.Reduction what
    describe_reduction(&what, reduction)
    return k.state_size(what)


def fold(out, windows, slides, reduction, zero):
    cdef k.Array to, source, blank
    cdef k.Slide along[64]
    cdef k.Reduction what
    cdef int count = len(slides)
    cdef k.Reduction* chosen = NULL
    cdef bint sets = reduction is None, raw = sets and out.dtype == windows.dtype
    describe(to, out, raw)
    describe(source, windows, raw)
    describe(blank, zero, raw)
    for d in range(count):
        describe_slide(&along[d], slides[d])
    if not sets:
        chosen = &what
        describe_reduction(chosen, reduction)
    with nogil:
        k.fold(to, source, along, count, chosen, blank)


def thin_matmul(out, a, b, bint add):
    cdef k.Data to, left
    cdef k.Array right
    describe_data(&to, out)
    describe_data(&left, a)
    describe(right, b)
    with nogil:
        k.thin_matmul(to, left, right, add)


def sort_labels(tuple sizes, indexing):
    cdef k.Array table
    cdef k.SortedLabels found
    cdef Indexed index = Indexed(indexing)
    describe_sizes(&table, sizes)
    allocate(&index.it.shape, INT64)  # to fail now, and not after the work, if `order` cannot fit
    with nogil:
        found = k.sort_labels(table, index.it)
    cdef i64 count = found.groups.count
    cdef cnp.ndarray unique = np.empty(count, INT64), offsets = np.empty(count + 1, INT64)
    cdef cnp.ndarray order = np.empty(found.groups.offsets[count], INT64)
    with nogil:
        found.move_to(<i64*>unique.data, <i64*>offsets.data, <i64*>order.data)
    return unique, offsets, order


def resolve_index(out, tuple sizes, indexing):
    cdef k.Array table
    cdef Indexed index = Indexed(indexing)
    cdef i64* to = integers(out)
    cdef bint drops
    describe_sizes(&table, sizes)
    with nogil:
        drops = k.resolve_index(to, table, index.it)
    return drops


def find_bad_index(index, i64 extent, str bounds):
    cdef k.Array labels
    cdef k.Bounds mode = <k.Bounds><int>BOUNDS[bounds]
    cdef i64 position
    describe(labels, index)
    with nogil:
        position = k.find_bad_index(labels, extent, mode)
    return position


def list_nonzero(out, mask):
    cdef k.Array flags
    cdef i64* to = integers(out)
    cdef i64 count = len(out)
    describe(flags, mask)
    with nogil:
        k.list_nonzero(to, count, flags)


def restride(cnp.ndarray a, tuple shape, tuple strides, cnp.npy_intp offset, bint writeable):
    cdef k.Shape checked
    cdef cnp.npy_intp lengths[64]
    cdef cnp.npy_intp steps[64]
    describe_shape(&checked, shape)
    for d in range(checked.ndim):
        lengths[d], steps[d] = shape[d], strides[d]
    Py_INCREF(a.descr)
    view = PyArray_NewFromDescr(&PyArray_Type, a.descr, checked.ndim, lengths, steps,
                                <char*>cnp.PyArray_DATA(a) + offset, cnp.NPY_ARRAY_WRITEABLE if writeable else 0, NULL)
    cnp.set_array_base(view, a)
    return view


include "_quick.pxi"


# Runtime

def start(int quota, bint forked, kernels):
    k.start_threads(quota, forked, k.interrupted)
    k.select_isa(0)
    for name in kernels:
        op_codes[name] = k.find_op(name.encode())


def set_main_thread(unsigned long ident):
    k.main_thread = ident


def has_openmp():
    return k.has_openmp()


def get_threads():
    return k.get_threads()


def set_threads(int threads):
    k.set_threads(threads)


def swap_local_threads(int threads):
    return k.swap_local_threads(threads)


def trace_threads(bint on):
    cdef k.ThreadTrace found = k.trace_threads(on)
    return found.elapsed, found.shortest


def instruction_sets():
    return [k.isa_name(level).decode() for level in range(k.isa_count())]


def get_isa():
    return k.isa_name(k.current_isa()).decode()


def set_isa(name):
    """Not safe while another thread is in a kernel."""
    k.select_isa(instruction_sets().index(name))


def swap_threshold(str name, i64 value):
    """Set a threshold of _kernels/core/tuning.h, for tests, and return the old value."""
    cdef i64* threshold = k.find_threshold(name.encode())
    if not threshold:
        raise KeyError(name)
    value, threshold[0] = threshold[0], value
    return value
