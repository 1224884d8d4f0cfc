# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""The CPU backend: describes arrays to the C++ kernels and calls them without the GIL.

_core/backend.py describes the functions that every backend has. The `quick_` functions take a
plain, valid call straight from the user, and decline anything else.
"""

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.ref cimport Py_INCREF, PyObject
from libc.string cimport memcpy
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
    kernel, domain, via, to.how.root, to.how.ddof, initial, fill = <tuple>reduction
    to.op = op_codes[kernel]
    to.domain = kind_of(domain)
    to.via = Kind.raw if via is None else kind_of(via)
    describe(to.initial, initial)
    return describe(to.fill, fill)


cdef inline i64* integers(cnp.ndarray a) noexcept:
    return <i64*>cnp.PyArray_DATA(a)


cdef class Indexed:
    """Owns the descriptions of an Indexing's arrays."""
    cdef k.Indexing it
    cdef vector[k.Array] index

    def __cinit__(self, indexing):
        describe_shape(&self.it.shape, indexing.shape)
        self.it.axis, self.it.axes, self.it.entry_dims = indexing.axis, indexing.axes, indexing.entry_dims
        self.it.along, self.it.bounds = indexing.along, <k.Bounds><int>BOUNDS[indexing.bounds]
        if indexing.groups is not None:
            unique, offsets, order = indexing.groups
            self.it.plan.count, self.it.plan.unique = len(unique), integers(unique)
            self.it.plan.offsets, self.it.plan.order = integers(offsets), integers(order)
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


cdef cnp.ndarray copy_integers(const i64* data, cnp.npy_intp n):
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT64, 0)
    if data:
        memcpy(integers(result), data, n * sizeof(i64))
    else:
        for i in range(n):
            integers(result)[i] = i
    return result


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


def softmax(out, values, scales, indexing):
    cdef k.Array to, table
    cdef k.Data data
    cdef Indexed index = Indexed(indexing)
    describe(to, out)
    describe(table, scales)
    describe_data(&data, values)
    with nogil:
        k.softmax(to, data, table, index.it)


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
    cdef k.Groups* g = &found.groups
    return (
        copy_integers(g.unique, g.count),
        copy_integers(g.offsets, g.count + 1),
        copy_integers(g.order, g.offsets[g.count]),
    )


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


# Plain calls, without the cost of the front end

cdef inline bint is_plain(a) noexcept:
    return cnp.PyArray_CheckExact(a) and cnp.PyArray_ISNUMBER(a) and cnp.PyArray_NDIM(a) > 0


cdef inline bint is_index(a) noexcept:
    return cnp.PyArray_CheckExact(a) and cnp.PyArray_ISINTEGER(a) and cnp.PyArray_NDIM(a) > 0


cdef (size_t, size_t) span(cnp.ndarray a) noexcept:
    cdef size_t low = <size_t>cnp.PyArray_DATA(a), high = low + cnp.PyArray_ITEMSIZE(a)
    for d in range(a.ndim):
        if a.strides[d] < 0:
            low += (a.shape[d] - 1) * a.strides[d]
        else:
            high += (a.shape[d] - 1) * a.strides[d]
    return low, high


cdef inline bint may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    x, y = span(a), span(b)
    return x[0] < y[1] and y[0] < x[1]


cdef inline bint is_target(a) noexcept:
    return is_plain(a) and cnp.PyArray_IS_C_CONTIGUOUS(a) and cnp.PyArray_ISWRITEABLE(a)


cdef cnp.ndarray describe_plain(k.Data* to, data, bint raw=False):
    """Describe an array of numbers, or a view that has `_quick`; return the array, or else None."""
    cdef int d
    if is_plain(data):
        describe(to.array, data, raw)
        return data
    quick = None if cnp.PyArray_Check(data) or not isinstance(data, view_type) else data._quick
    if quick is None:
        return None
    cdef cnp.ndarray a = (<tuple>quick)[0], rows = (<tuple>quick)[1]
    describe(to.array, a, raw)
    describe(to.rows, rows)
    to.row_stride, to.array.ndim, to.rows.ndim = a.strides[0], rows.ndim + a.ndim - 1, rows.ndim + a.ndim - 1
    for d in range(rows.ndim):
        to.array.shape[d], to.array.strides[d] = rows.shape[d], 0
    for d in range(rows.ndim, to.array.ndim):
        to.array.shape[d], to.array.strides[d] = a.shape[d - rows.ndim + 1], a.strides[d - rows.ndim + 1]
        to.rows.shape[d], to.rows.strides[d] = 1, 0
    return a


cdef bint index_axis(k.Indexing* to, k.Array* labels, k.Shape* a, index, int axis) except -1:
    """Describe an index that replaces one axis of an array of this shape."""
    cdef int d
    if not is_index(index) or cnp.PyArray_NDIM(index) + a.ndim > 64:
        return False
    describe(labels[0], index)
    to.index, to.terms, to.axis, to.axes, to.entry_dims = labels, 1, axis, 1, labels.ndim
    to.shape.ndim = a.ndim + labels.ndim - 1
    for d in range(to.shape.ndim):
        to.shape.shape[d] = (a.shape[d] if d < axis else labels.shape[d - axis] if d < axis + labels.ndim
                             else a.shape[d - labels.ndim + 1])
    return True


cdef inline int plain_axis(axis, int ndim) except -2:
    """The axis, or -1."""
    cdef int overflow = 1
    cdef long d = PyLong_AsLongAndOverflow(axis, &overflow) if type(axis) is int else 0
    if overflow or d < -ndim or d >= ndim:
        return -1
    return d + ndim if d < 0 else d


cdef inline bint same_shape(k.Shape* a, k.Shape* b, int skipped=-1) noexcept:
    for d in range(a.ndim):
        if a.ndim != b.ndim or (d != skipped and a.shape[d] != b.shape[d]):
            return False
    return a.ndim == b.ndim


cdef class Recipes:
    """Remembers what `make(op, dtype)` gives: a Reduction and the result's type, or None to decline."""
    cdef object make
    cdef dict known

    def __cinit__(self, make):
        self.make, self.known = make, {}

    cdef Recipe find(self, op, cnp.dtype dtype):
        if type(op) is not str or not cnp.PyArray_ISNBO(dtype.byteorder) or dtype.type_num > NPY_HALF:
            return None
        cdef list row = self.known.get(op)
        if row is not None and row[dtype.type_num] is not None:
            return row[dtype.type_num]
        made = self.make(op, dtype)
        if made is None:
            return None
        recipe = self.known.setdefault(op, [None] * (NPY_HALF + 1))[dtype.type_num] = Recipe(*made)
        return recipe


cdef class Recipe:
    cdef k.Reduction what
    cdef object reduction  # which owns the fill
    cdef cnp.dtype dtype

    def __cinit__(self, reduction, dtype):
        self.reduction, self.dtype = reduction, dtype
        if reduction is not None:
            describe_reduction(&self.what, reduction)


cdef object view_type = ()


def set_view_type(kind):
    global view_type
    view_type = kind


def quick_gather(a, index, axis, bint along):
    cdef k.Array to, source, labels, no_fill
    cdef k.Indexing indexing
    if not is_plain(a):
        return None
    describe(source, a, True)
    cdef int d = plain_axis(axis, source.ndim)
    if d < 0 or not index_axis(&indexing, &labels, &source, index, d):
        return None
    if along:
        if not same_shape(&source, &labels, d):
            return None
        indexing.along, indexing.entry_dims, indexing.shape = True, 1, <k.Shape>labels
    try:
        out = allocate(&indexing.shape, (<cnp.ndarray>a).descr)
        describe(to, out, True)
        with nogil:
            k.gather(to, source, indexing, no_fill, True)
    except (BadIndex, ValueError):
        return None
    return out


def quick_rows(a, index):
    """The checked row numbers of a[index]."""
    cdef k.Array table, labels
    cdef k.Indexing indexing
    if not (is_plain(a) and cnp.PyArray_SIZE(a) and is_index(index) and cnp.PyArray_IS_C_CONTIGUOUS(index)):
        return None
    describe(table, a, True)
    if not index_axis(&indexing, &labels, &table, index, 0):
        return None
    table.ndim, indexing.shape.ndim = 1, labels.ndim
    rows = allocate(&indexing.shape, INT64)
    cdef i64* to = integers(rows)
    try:
        with nogil:
            k.resolve_index(to, table, indexing)
    except BadIndex:
        return None
    return rows


def quick_scatter(out, index, values, op, Recipes recipes):
    """A recipe without a Reduction stands for "set"."""
    cdef k.Array to, labels
    cdef k.Indexing indexing
    cdef k.Input data
    if not is_target(out):
        return False
    cdef cnp.ndarray target = out
    cdef Recipe recipe = recipes.find(op, target.descr)
    if recipe is None:
        return False
    cdef bint sets = recipe.reduction is None
    describe(to, target, sets)
    cdef cnp.ndarray source = describe_plain(&data.values, values, sets)
    if source is None or target.descr is not source.descr or not index_axis(&indexing, &labels, &to, index, 0):
        return False
    if not same_shape(&indexing.shape, &data.values.array) or may_overlap(target, source) or may_overlap(target, index):
        return False
    try:
        with nogil:
            if sets:
                k.assign(to, indexing, data.values)
            else:
                k.scatter(to, indexing, data, recipe.what, <k.Old>1)
    except BadIndex:
        return False
    return True


def quick_reduce(a, axis, op, Recipes recipes):
    cdef k.Array to
    cdef k.Shape kept
    cdef k.Input data
    cdef k.Array* whole = &data.values.array
    cdef cnp.ndarray source = describe_plain(&data.values, a)
    if source is None or whole.size() == 0:
        return None
    cdef int chosen = 0 if axis is None else plain_axis(axis, whole.ndim)
    cdef Recipe recipe = recipes.find(op, source.descr)
    if recipe is None or chosen < 0:
        return None
    cdef u64 reduced = ~<u64>0 if axis is None else <u64>1 << chosen
    cdef int d
    for d in range(whole.ndim):
        if not reduced >> d & 1:
            kept.shape[kept.ndim] = whole.shape[d]
            kept.ndim += 1
    out = allocate(&kept, recipe.dtype)
    describe(to, out)
    if <u64>whole.size() < 2048:  # too little to be worth letting other threads in
        k.reduce(to, whole[0], reduced, data, recipe.what)
    else:
        with nogil:
            k.reduce(to, whole[0], reduced, data, recipe.what)
    return out if kept.ndim else out[()]


def quick_groups(values, index, op, size, Recipes recipes):
    """By labels along the first axis; or by offsets, if `size` is None."""
    cdef k.Array to, labels
    cdef k.Shape kept
    cdef k.Indexing indexing
    cdef k.Input data
    cdef k.Array* whole = &data.values.array
    cdef cnp.ndarray source = describe_plain(&data.values, values)
    if source is None or not is_index(index) or cnp.PyArray_NDIM(index) != 1:
        return None
    cdef Recipe recipe = recipes.find(op, source.descr)
    cdef i64 count = cnp.PyArray_SIZE(index), falls = 0, i
    if recipe is None or count == 0:
        return None
    cdef i64* ends = NULL
    if size is None:
        offsets = np.array(index, INT64)
        ends = integers(offsets)
        for i in range(1, count):
            falls |= (ends[i] - ends[i - 1]) | ends[i]
        if falls < 0 or ends[0] < 0 or ends[count - 1] > whole.shape[0]:
            return None
    elif type(size) is not int or not 0 <= size < 1 << 31 or count != whole.shape[0]:
        return None
    kept = <k.Shape>whole[0]
    kept.shape[0] = count - 1 if size is None else size
    try:
        out = allocate(&kept, recipe.dtype)
        describe(to, out)
        if ends:
            with nogil:
                k.reduce_segments(to, whole[0], 0, ends, data, recipe.what)
        elif index_axis(&indexing, &labels, &to, index, 0):
            indexing.bounds = <k.Bounds>4
            with nogil:
                k.scatter(to, indexing, data, recipe.what, <k.Old>0)
        else:
            return None
    except (BadIndex, ValueError):
        return None
    return out


def quick_matmul(a, b, out, bint add, i64 most_inner, i64 most_bytes):
    """Into the rows of a view whose index rises, for a `b` within these limits."""
    cdef k.Data to, left
    cdef k.Array right
    cdef cnp.ndarray target = describe_plain(&to, out), source = describe_plain(&left, a)
    if target is None or source is None or not (is_target(target) and is_plain(b) and to.rows.given):
        return False
    cdef cnp.ndarray second = b
    describe(right, second)
    if not (
        target.descr is source.descr and target.descr is second.descr and not right.type.swapped
        and (right.type.kind == Kind.float32 or right.type.kind == Kind.float64)
        and target.ndim == source.ndim == second.ndim == to.array.ndim == left.array.ndim == 2
        and left.array.shape[0] == to.array.shape[0] and right.shape[1] == to.array.shape[1]
        and 0 < left.array.shape[1] == right.shape[0] <= most_inner
        and cnp.PyArray_IS_C_CONTIGUOUS(second) and cnp.PyArray_NBYTES(second) <= most_bytes
    ) or may_overlap(target, source) or may_overlap(target, second):
        return False
    cdef const i64* rows = <const i64*>to.rows.data
    cdef i64 i
    for i in range(1, to.array.shape[0]):
        if rows[i] <= rows[i - 1]:
            return False
    with nogil:
        k.thin_matmul(to, left, right, add)
    return True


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
