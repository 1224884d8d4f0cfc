# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""The CPU backend: describes arrays to the C++ kernels and calls them without the GIL.

_engine/backends.py describes the functions that every backend has.
"""

import mmap

import numpy as np

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastidx cimport _kernels as k
from fastidx._kernels cimport Kind, i64, u64
from fastidx._numpy cimport NPY_USERDEF, new_array

from fastidx._model.layout import row_numbers
from fastidx._model.operands import Binned as _Binned, SortedLabels as _SortedLabels
from fastidx._model.calls import Gather, Reduce, Rolling, Scatter
from fastidx._model.indexing import Indexing
from fastidx._model.specs import Scalar
from fastidx._model.windows import WindowSpec

include "_fields.pxi"

cnp.import_array()


class BadIndex(IndexError):
    """Some index is out of range; `find_bad_index` tells which."""


class NeedsSlowPass(ArithmeticError):
    """A fast pass cannot vouch for a result: that of an exact sum, or of a sum of small integers."""


k.bad_index_error, k.slow_pass_error = <void*>BadIndex, <void*>NeedsSlowPass
MAX_THREADS = k.kMaxThreads
UNLIMITED = k.kUnlimited
cdef object Binned = _Binned, SortedLabels = _SortedLabels
cdef cnp.dtype INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)
cdef char TRUE = 1

cdef Py_ssize_t GATHER_INDEXING, GATHER_FILL, GATHER_FRESH
GATHER_INDEXING, GATHER_FILL, GATHER_FRESH = places(Gather, "indexing fill fresh")
cdef Py_ssize_t SCATTER_INDEXING, SCATTER_REDUCTION, SCATTER_MODE
SCATTER_INDEXING, SCATTER_REDUCTION, SCATTER_MODE = places(Scatter, "indexing reduction mode")
cdef Py_ssize_t REDUCE_SHAPE, REDUCE_AXES, REDUCE_REDUCTION
REDUCE_SHAPE, REDUCE_AXES, REDUCE_REDUCTION = places(Reduce, "shape axes reduction")
cdef Py_ssize_t ROLLING_WINDOWS, ROLLING_REDUCTION, ROLLING_MIN_COUNT, ROLLING_FROM_STATES, ROLLING_TO_STATES, ROLLING_UNIT
ROLLING_WINDOWS, ROLLING_REDUCTION, ROLLING_MIN_COUNT, ROLLING_FROM_STATES, ROLLING_TO_STATES, ROLLING_UNIT = places(
    Rolling, "windows reduction min_count from_states to_states unit")

include "_cpu_descriptions.pxi"


# Arrays

include "_cpu_memory.pxi"

xp = np


cdef bint threads_can_copy(cnp.ndarray out, cnp.ndarray a) except -1:
    """Whether these are large, dense arrays of like numbers, which lie apart."""
    return (cnp.PyArray_NBYTES(out) + cnp.PyArray_NBYTES(a) >= 2 * k.tuning.bytes_per_thread
            and cnp.PyArray_SAMESHAPE(out, a) and cnp.PyArray_ISCARRAY(out) and cnp.PyArray_ISCARRAY_RO(a)
            and (cnp.PyArray_ISINTEGER(out) and cnp.PyArray_ISINTEGER(a)
                 or same_type(out, a) and kind_of(a.descr) != Kind.raw)
            and not np.may_share_memory(out, a))


def copy(out, source, where=True):
    cdef k.Array to, given
    if where is True and cnp.PyArray_CheckExact(out) and cnp.PyArray_CheckExact(source):
        if threads_can_copy(out, source):
            describe(to, out)
            describe(given, source)
            with nogil:
                k.copy_array(to, given)
            return
        if same_type(out, source):
            cnp.PyArray_CopyInto(out, source)  # no cast can warn, and silencing one takes a microsecond
            return
    with np.errstate(all="ignore"):
        np.copyto(out, source, casting="unsafe", where=where)


def reserve(size):
    """Map `size` bytes. The pages are never touched, so they take address space but no memory."""
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError("fastidx could not allocate scratch memory. Nothing was written.") from None


def restride(cnp.ndarray a, tuple shape, tuple strides, cnp.npy_intp offset, bint writeable):
    cdef k.Shape checked
    cdef cnp.npy_intp lengths[64]
    cdef cnp.npy_intp steps[64]
    describe_shape(&checked, shape)
    for d in range(checked.ndim):
        lengths[d], steps[d] = shape[d], strides[d]
    view = new_array(a.descr, checked.ndim, lengths, steps, <char*>cnp.PyArray_DATA(a) + offset,
                     cnp.NPY_ARRAY_WRITEABLE if writeable else 0)
    cnp.set_array_base(view, a)
    return view


# Kernels, each with the work of a Call and its five operands

def gather(work, out, a, weights, index, where, /):
    cdef k.Array to, source, fill
    cdef k.Indexing indexing
    cdef k.IndexTerms terms
    cdef bint raw = same_type(out, a), fresh = field(work, GATHER_FRESH)
    describe_index(&indexing, &terms, field(work, GATHER_INDEXING), index)
    describe(to, out, raw)
    describe(source, a, raw)
    if k.gather_small(to, source, indexing):
        return
    describe_scalar(&fill, field(work, GATHER_FILL), raw)
    with nogil:
        k.gather(to, source, indexing, fill, fresh)


def gather_masked(out, a, mask, /):
    """Gather by a mask over the first axes, without first listing where it is true."""
    cdef k.Array to, source, flags
    cdef bint raw = same_type(out, a)
    describe(to, out, raw)
    describe(source, a, raw)
    describe(flags, mask)
    with nogil:
        k.gather_masked(to, source, flags)


def assign(work, out, values, weights, index, where, /):
    cdef k.Array to
    cdef k.Data data
    cdef k.Indexing indexing
    cdef k.IndexTerms terms
    cdef bint is_view = not cnp.PyArray_Check(values)
    cdef bint raw = same_type(out, values.array if is_view else values)
    if type(index) is SortedLabels and is_view:  # which may have dropped a slot's last entry
        index = index.labels
    elif type(index) is SortedLabels:
        describe_groups(&indexing.plan, index.unique, index.offsets, index.order)
        index = None
    describe_index(&indexing, &terms, field(work, SCATTER_INDEXING), index)
    describe(to, out, raw)
    held = describe_data(&data, values, raw)
    with nogil:
        k.assign(to, indexing, data)


cdef bint suits_a_table(plan, indexing) except -1:
    """Narrow rows are faster to read in order, into a small table of states, than by the plan."""
    cdef double slots = 1, row = 1
    for length in plan.sizes:
        slots *= length
    for length in indexing.table[indexing.axis + indexing.axes :]:
        row *= length
    return (plan.labels is not None and not plan.in_order and row <= k.kTableRow
            and slots * row <= k.tuning.plan_states and slots <= k.tuning.sparse_ratio * len(plan.order))


def scatter(work, out, values, weights, index, where, /, start=None, i64 first_position=0, JointPass joint=None):
    cdef k.Array to
    cdef k.Input data
    cdef k.Indexing indexing
    cdef k.IndexTerms terms
    cdef Described what = starting_from(field(work, SCATTER_REDUCTION), start, first_position, joint)
    cdef k.OutMode mode = <k.OutMode><int>field(work, SCATTER_MODE)
    labels = index
    if type(index) is SortedLabels:
        describe_groups(&indexing.plan, index.unique, index.offsets, index.order)
        labels = index.labels if suits_a_table(index, field(work, SCATTER_INDEXING)) else None
    describe_index(&indexing, &terms, field(work, SCATTER_INDEXING), labels)
    describe(to, out)
    held = describe_input(&data, what, values, weights, where)
    if joint is not None:
        joint.held.append((what, held, out, values, weights, index, where, start))
    if k.scatter_small(to, indexing, data, what.it, mode):
        return
    with nogil:
        k.scatter(to, indexing, data, what.it, mode)


def scatter_atomic(work, out, values, weights, index, where, /):
    cdef k.Array to
    cdef k.Input data
    cdef k.Indexing indexing
    cdef k.IndexTerms terms
    cdef Described what = described(work.reduction)
    cdef bytes name = work.reduction.kernel_name.encode()
    cdef const char* op = name
    describe_index(&indexing, &terms, work.indexing, index.labels if type(index) is SortedLabels else index)
    describe(to, out)
    held = describe_input(&data, what, values, weights, None)
    with nogil:
        k.scatter_atomic(to, indexing, data, op, what.it.domain)


def reduce(work, out, a, weights, index, where, /, start=None, i64 first_position=0, JointPass joint=None):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef Described what = starting_from(field(work, REDUCE_REDUCTION), start, first_position, joint)
    cdef u64 reduced = 0
    describe_shape(&whole, field(work, REDUCE_SHAPE))
    set_axis_bits(&reduced, <tuple>field(work, REDUCE_AXES))
    describe(to, out)
    held = describe_input(&data, what, a, weights, where)
    if joint is not None:
        joint.held.append((what, held, out, a, weights, where, start))
    if weights is not None:
        data.conjugate = work.conjugate
        if work.moved_axis is not None:
            move_data_last(&data.values, work.moved_axis)
            move_data_last(&data.weights, work.moved_axis)
    if k.reduce_small(to, whole, reduced, data, what.it):
        return
    if <u64>whole.size() < k.kKeepsGil and <u64>to.size() < k.kKeepsGil:
        k.reduce(to, whole, reduced, data, what.it)
        return
    with nogil:
        k.reduce(to, whole, reduced, data, what.it)


def reduce_segments(work, out, values, weights, offsets, where, /, start=None, i64 first_position=0, JointPass joint=None):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef Described what = starting_from(work.reduction, start, first_position, joint)
    cdef int axis = work.axis
    describe_shape(&whole, work.shape)
    ends = checked_offsets(offsets, whole.shape[axis])
    cdef const i64* bounds = integers(ends)
    describe(to, out)
    held = describe_input(&data, what, values, weights, where)
    if joint is not None:
        joint.held.append((what, held, out, values, weights, ends, where, start))
    with nogil:
        k.reduce_segments(to, whole, axis, bounds, data, what.it)


def roll(work, out, a, other, index, where, /):
    cdef k.Array to
    cdef k.Input data
    cdef k.WindowSpec along
    cdef k.RollingPass how
    cdef Described what = described(field(work, ROLLING_REDUCTION))
    describe(to, out)
    describe(data.values.array, a)
    describe(data.weights.array, other)
    describe(data.mask, where)
    describe_windows(&along, (<tuple>field(work, ROLLING_WINDOWS))[0])
    how.of_states, how.to_states = field(work, ROLLING_FROM_STATES), field(work, ROLLING_TO_STATES)
    how.unit, how.min_count = field(work, ROLLING_UNIT), field(work, ROLLING_MIN_COUNT)
    if what.ones and not how.of_states:
        make_ones(&data.values)
    if <u64>data.values.array.size() < k.kKeepsGil and <u64>(to.size() + along.size) < k.kKeepsGil:
        k.roll(to, data, along, how, what.it)
        return
    with nogil:
        k.roll(to, data, along, how, what.it)


def roll_footprint(work, out, a, other, index, where, /):
    cdef k.Array to
    cdef k.Input data
    cdef k.WindowSpec along[64]
    cdef k.Windows windows
    cdef Described what = described(work.reduction)
    describe(to, out)
    describe_input(&data, what, a, other, where)
    describe_all_windows(&windows, along, work)
    windows.min_count = work.min_count
    with nogil:
        k.roll_footprint(to, data, windows, what.it)


def roll_at_once(work, out, a, /):
    """Do any Rolling in one kernel, or write nothing and return False."""
    cdef k.Array to
    cdef k.Data source
    cdef k.WindowSpec along[64]
    cdef k.Windows windows
    cdef Described what = described(field(work, ROLLING_REDUCTION))
    cdef bint done
    describe(to, out)
    describe(source.array, a)
    describe_all_windows(&windows, along, work)
    windows.min_count = field(work, ROLLING_MIN_COUNT)
    if what.ones:
        make_ones(&source)
    with nogil:
        done = k.roll_at_once(to, source.array, windows, what.it)
    return done


def shift(work, out, a, labels, i64 groups, /):
    """`labels` is None, or as for `scan`."""
    cdef k.Array to, source, by, fill
    cdef int axis = work.axis
    cdef i64 n = work.n
    describe(to, out, True)
    describe(source, a, True)
    describe(by, labels)
    describe_scalar(&fill, work.fill, True)
    with nogil:
        k.shift(to, source, axis, n, by, groups, fill)


def fold(work, out, windows, weights, index, where, /):
    cdef k.Array to, source, factors, blank
    cdef k.WindowSpec along[64]
    cdef int count = len(work.windows)
    cdef Described what = None if work.reduction is None else described(work.reduction)
    cdef k.Reduction* chosen = <k.Reduction*>NULL if what is None else &what.it
    cdef bint raw = what is None and same_type(out, windows)
    describe(to, out, raw)
    describe(source, windows, raw)
    describe(factors, weights)
    describe_scalar(&blank, work.fill, raw)
    describe_each_window(along, work.windows)
    with nogil:
        k.fold(to, source, factors, along, count, chosen, blank)


# The other kernels

def softmax(out, values, scales, labelling, labels):
    cdef k.Array to, table
    cdef k.Data data
    cdef k.Indexing indexing
    cdef k.IndexTerms terms
    describe_index(&indexing, &terms, labelling, labels)
    describe(to, out)
    describe(table, scales)
    held = describe_data(&data, values)
    with nogil:
        k.softmax(to, data, table, indexing)


def softmax_groups(out, values, scales, int axis, int entry_dims, offsets, order):
    cdef k.Array to, table
    cdef k.Data data
    cdef k.Groups groups
    describe(to, out)
    describe(table, scales)
    held = describe_data(&data, values)
    describe_groups(&groups, None, offsets, order)
    with nogil:
        k.softmax_groups(to, data, table, axis, entry_dims, groups)


cdef bint has_whole_rows(matrix) except -1:
    if type(matrix) is not View:
        return True
    cdef cnp.ndarray places = field(matrix, VIEW_PLACES)
    return field(matrix, VIEW_AXIS) == 0 and places.ndim == 1 and not field(matrix, VIEW_DROPS)


def suits_thin(a, b, out, cnp.dtype dtype):
    """Whether `thin_matmul` is the faster way to this product, and can do it if no row of out recurs."""
    cdef bint plain_out = type(out) is not View, plain_b = type(b) is not View
    under = out if plain_out else field(out, VIEW_ARRAY)
    if not cnp.PyArray_Check(under) or dtype.type_num not in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64):
        return False
    cdef cnp.ndarray target = under
    cdef i64 inner, columns, item = cnp.PyArray_ITEMSIZE(target)
    inner, columns = b.shape
    cdef bint viewed = not plain_out or type(a) is View
    cdef bint is_thin = viewed and <double>inner * columns * item <= k.tuning.thin_bytes
    return (0 < inner <= (k.tuning.thin_inner if is_thin else k.tuning.tiny_inner)
            and cnp.PyArray_SIZE(target if plain_out else field(out, VIEW_PLACES)) > 0 and columns > 0
            and (target.descr is dtype or target.descr == dtype)
            and has_whole_rows(a) and has_whole_rows(out) and target.strides[target.ndim - 1] == item
            and (plain_b or not b.drops or b.places.ndim != 1))


def thin_matmul(out, a, b, bint adds):
    cdef k.Data to, left
    cdef k.Array right
    held = describe_data(&to, out), describe_data(&left, a)
    describe(right, b)
    with nogil:
        k.thin_matmul(to, left, right, adds)


def state_size(reduction):
    return k.state_size(described(reduction).it)


def stored_state_size(reduction):
    return k.stored_state_size(described(reduction).it)


def merge_states(states, later, reduction):
    cdef k.Array to, source
    cdef Described what = described(reduction)
    describe(to, states)
    describe(source, later)
    with nogil:
        k.merge_states(to, source, what.it)


def finish_states(out, states, reduction, int mode):
    cdef k.Array to, source
    cdef Described what = described(reduction)
    describe(to, out)
    describe(source, states)
    with nogil:
        k.finish_states(to, source, what.it, <k.OutMode>mode)


def sort_labels(indexing, index, values=None):
    """With `values`, one for each entry, the third result holds those in place of their numbers; or
    is None if they are in order already."""
    cdef k.Array sizes, listed
    cdef k.Indexing own
    cdef k.IndexTerms terms
    cdef k.SortedLabels found
    describe_own_index(&own, &terms, &sizes, indexing, index)
    describe(listed, values)
    cdef cnp.ndarray order = empty(indexing.entries, INT64)
    with nogil:
        found = k.sort_labels(<i64*>order.data, sizes, own, listed)
    cdef i64 count = found.groups.count
    cdef bint is_listed = found.groups.order != NULL
    order.resize(found.groups.offsets[count] if is_listed else 0, refcheck=False)
    cdef cnp.ndarray unique = empty((count,), INT64), offsets = empty((count + 1,), INT64)
    with nogil:
        found.move_to(<i64*>unique.data, <i64*>offsets.data)
    if values is None:
        return unique, offsets, order
    return unique, offsets, order.view(values.dtype)[:: 8 // values.itemsize] if is_listed else None


def ascending_offsets(labels, i64 extent):
    """Where each group of a long line of labels starts, if all are in range and they ascend; or None."""
    cdef k.Array own
    cdef k.SortedLabels found
    describe(own, labels)
    with nogil:
        found = k.ascending_groups(own, extent)
    return copy_of(found.groups.offsets, found.groups.count + 1, INT64) if found.groups.count else None


def sum_links(work, cnp.ndarray out, cnp.ndarray own, cnp.ndarray others, cnp.ndarray terms, index, cnp.ndarray partners):
    """All the arrays but the index are dense. The tables have two axes; `terms` may have none."""
    cdef k.Array sizes
    cdef k.Indexing indexing
    cdef k.IndexTerms parts
    cdef k.LinkTables tables
    cdef i64 rows = others.shape[0]
    if type(index) is SortedLabels:
        describe_groups(&indexing.plan, index.unique, index.offsets, index.order)
        index = None
    describe_own_index(&indexing, &parts, &sizes, work.indexing, index)
    tables.what, tables.kind, tables.nan_as = <k.Link><int>work.what, kind_of(out.descr), work.nan_as
    tables.out, tables.own, tables.others, tables.terms = out.data, own.data, others.data, terms.data
    tables.width, tables.one_term = own.shape[1], terms.ndim == 0
    with nogil:
        k.sum_links(tables, sizes, indexing, <i64*>partners.data, rows)


def extremes_of(cnp.ndarray places):
    """The least and the greatest of 0 and some dense int64."""
    cdef const i64* at = integers(places)
    cdef i64 i, low = 0, high = 0, n = cnp.PyArray_SIZE(places)
    with nogil:
        for i in range(n):
            low, high = min(low, at[i]), max(high, at[i])
    return low, high


ctypedef fused word:
    cnp.uint8_t
    cnp.uint16_t
    cnp.uint32_t
    cnp.uint64_t


cdef bint holds_word(const word* words, i64 n, const char* item) noexcept nogil:
    cdef word wanted, found = 0
    memcpy(&wanted, item, sizeof(word))
    for i in range(n):
        found |= words[i] == wanted
    return found != 0


def holds(cnp.ndarray a, bytes item):
    """Whether a dense, aligned array of integers or booleans has an element with these bytes."""
    cdef i64 n = cnp.PyArray_SIZE(a), size = len(item)
    if size == 8:
        return holds_word(<cnp.uint64_t*>a.data, n, item)
    if size == 4:
        return holds_word(<cnp.uint32_t*>a.data, n, item)
    return holds_word(<cnp.uint16_t*>a.data, n, item) if size == 2 else holds_word(<cnp.uint8_t*>a.data, n, item)


def resolve_index(out, indexing, index):
    cdef k.Array sizes, places
    cdef k.Indexing own
    cdef k.IndexTerms terms
    describe_own_index(&own, &terms, &sizes, indexing, index)
    describe(places, out)
    own.shape = <k.Shape>places
    if k.resolve_small(<i64*>places.data, sizes, own):
        return
    with nogil:
        k.resolve_index(<i64*>places.data, sizes, own)


def find_bad_index(index, i64 extent, int bounds):
    cdef k.Array labels
    cdef i64 position
    describe(labels, index)
    with nogil:
        position = k.find_bad_index(labels, extent, <k.Bounds>bounds)
    return position


def list_nonzero(out, mask):
    cdef k.Array flags
    cdef i64* to = integers(out)
    cdef i64 count = len(out)
    describe(flags, mask)
    with nogil:
        k.list_nonzero(to, count, flags)


cpdef checked_offsets(offsets, i64 length):
    cdef k.Array given
    describe(given, offsets)
    cdef cnp.npy_intp count = given.size()
    cdef cnp.ndarray ends = new_array(INT64, 1, &count, NULL, NULL, 0)
    with nogil:
        k.copy_offsets(<i64*>ends.data, given, length)
    return ends


def segment_labels(offsets, length):
    numbers = np.arange(-1, len(offsets), dtype=np.min_scalar_type(-len(offsets)))
    numbers[len(offsets)] = -1
    return np.repeat(numbers, np.diff(offsets, prepend=0, append=length))


def rises(cnp.ndarray places):
    """Whether each of a line of int64 is greater than the one before."""
    cdef char* at = <char*>cnp.PyArray_DATA(places)
    cdef i64 i, step = places.strides[0]
    for i in range(1, places.shape[0]):
        if (<i64*>(at + i * step))[0] <= (<i64*>(at + (i - 1) * step))[0]:
            return False
    return True


include "_cpu_keys.pxi"
include "_cpu_order.pxi"
include "_cpu_scans.pxi"


# Runtime

def start(int quota, bint forked):
    k.start_threads(quota, forked, k.interrupted)


# For the module that borrows tensors, which calls it without going through Python.
NOTE_TENSOR = PyCapsule_New(<void*>k.note_tensor, NULL, NULL)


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
    return k.trace_threads(on)


def instruction_sets():
    return [k.isa_name(level).decode() for level in range(k.isa_count())]


def get_isa():
    return k.isa_name(k.current_isa()).decode()


def set_isa(name):
    """Not safe while another thread is in a kernel."""
    k.select_isa(instruction_sets().index(name))


cdef i64* find_threshold(str name) except NULL:
    cdef i64* found = k.find_threshold(name.encode())
    if not found:
        raise KeyError(name)
    return found


def threshold(str name):
    return find_threshold(name)[0]


def joint_values():
    """That threshold, without the search by name, which a small call would notice."""
    return k.tuning.joint_values


def swap_threshold(str name, i64 value):
    """Set a threshold of _kernels/core/tuning.h, for tests, and return the old value."""
    cdef i64* found = find_threshold(name)
    value, found[0] = found[0], value
    return value
