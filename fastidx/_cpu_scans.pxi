# Scans, and reductions over ranges

def scan_state_size(reduction):
    return k.scan_state_size(reduction.kernel_name.encode(), described(reduction).it)


def scan(work, out, a, weights, labels, where, /, cnp.ndarray states=None, i64 position=0, length=None):
    """The last three are for a part of a longer axis, as in `Scan` of kernels.h; `out` may then be None."""
    cdef k.Array to
    cdef k.Input data
    cdef k.Scan how
    cdef Described what = described(work.reduction)
    cdef bytes name = what.name
    describe(to, out)
    describe_input(&data, what, a, weights, where)
    describe(how.labels, labels)
    how.axis, how.op, how.reverse, how.decay = work.axis, name, work.reverse, 1 - <double>work.alpha
    how.min_count, how.slots = work.min_count, 1 if labels is None else work.groups
    how.position, how.length = position, data.values.array.shape[how.axis] if length is None else length
    how.states = <char*>NULL if states is None else <char*>cnp.PyArray_DATA(states)
    with nogil:
        k.scan(to, data, how, what.it)


def reduce_ranges(work, out, values, weights, ranges, where, /):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef k.Ranges own
    cdef Described what = described(work.how)
    cdef bytes name = what.name
    cdef const char* op = name
    cdef int axis = work.axis
    cdef i64 min_count = work.min_count
    describe_shape(&whole, work.shape)
    describe(to, out)
    describe_ranges(&own, ranges)
    own.origin, own.before = <k.Origin><int>work.range_spec.origin, work.range_spec.before
    held = describe_input(&data, what, values, weights, where)
    with nogil:
        k.reduce_ranges(to, whole, axis, own, data, op, what.it, min_count)


def count_windows(offsets, i64 size, i64 before):
    cdef k.Groups groups
    describe_groups(&groups, None, offsets, None)
    starts = empty((groups.offsets[groups.count],), INT64)
    stops = None if before == size - 1 else np.empty_like(starts)
    cdef i64* first = integers(starts)
    cdef i64* second = <i64*>optional_integers(stops)
    with nogil:
        k.count_windows(first, second, groups, size, before)
    return starts, stops


def measure_windows(offsets, order, on, range_spec):
    cdef k.Groups groups
    cdef k.Array times, length
    cdef bint has_nat = range_spec.has_nat
    describe_groups(&groups, None, offsets, order)
    describe(times, on)
    size = range_spec.length
    describe_scalar(&length, size)
    starts = empty((groups.offsets[groups.count],), INT64)
    cdef i64* to = integers(starts)
    with nogil:
        k.measure_windows(to, groups, times, length, has_nat)
    return starts
