# Order statistics. `out` has a first axis with a place for each quantile.

cdef class DescribedOrder:
    """The C++ form of an OrderSpec. It points into the Python one's scalars, and so keeps that alive."""
    cdef k.OrderSpec it
    cdef vector[double] q
    cdef object order_spec

    def __cinit__(self, order_spec):
        self.order_spec, self.q = order_spec, order_spec.q
        self.it.statistic, self.it.method = <k.Statistic><int>order_spec.statistic, <k.Interpolation><int>order_spec.method
        self.it.q, self.it.quantiles, self.it.min_count = self.q.data(), self.q.size(), order_spec.min_count
        self.it.skips_nan, self.it.has_nat = order_spec.skips_nan, order_spec.has_nat
        describe_scalar(&self.it.fill, order_spec.fill)
        describe_scalar(&self.it.nan, order_spec.nan)


cdef inline u64 axes_from(int first, int count) noexcept:
    return (~<u64>0 >> (64 - count) if count else 0) << first


cdef inline const i64* optional_integers(a) noexcept:
    return <i64*>NULL if a is None else integers(a)


cdef int describe_ranges(k.Ranges* to, ranges) except -1:
    to.count, to.starts, to.stops = len(ranges.starts), integers(ranges.starts), optional_integers(ranges.stops)
    to.order, to.targets = optional_integers(ranges.order), optional_integers(ranges.targets)
    return 0


cdef object describe_ordered(k.Input* to, values, weights, where):
    describe(to.mask, where)
    return describe_data(&to.values, values), describe_data(&to.weights, weights)


def rank_of(i64 count, double q, int method):
    """A quantile of `count` values is a share of the way from the sorted value of some number to the next."""
    cdef k.Rank rank = k.rank_of(count, q, <k.Interpolation>method)
    return rank.low, rank.share


def order_axes(work, out, a, weights, index, where, /):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef DescribedOrder how = DescribedOrder(work.order_spec)
    cdef u64 reduced = 0
    describe_shape(&whole, work.shape)
    set_axis_bits(&reduced, <tuple>work.axes)
    describe(to, out)
    held = describe_ordered(&data, a, weights, where)
    with nogil:
        k.order_slices(to, reduced if to.ndim > whole.ndim else 0, whole, reduced, NULL, data, how.it)


def order_groups(work, out, values, weights, ranges, where, /):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef k.Ranges groups
    cdef DescribedOrder how = DescribedOrder(work.order_spec)
    indexing = work.indexing
    cdef u64 slots = axes_from(indexing.axis, indexing.axes), entries = axes_from(indexing.axis, indexing.entry_dims)
    describe_shape(&whole, indexing.shape)
    describe(to, out)
    describe_ranges(&groups, ranges)
    held = describe_ordered(&data, values, weights, where)
    with nogil:
        k.order_slices(to, slots, whole, entries, &groups, data, how.it)


def order_ranges(work, out, values, weights, ranges, where, /):
    cdef k.Array to
    cdef k.Shape whole
    cdef k.Input data
    cdef k.Ranges own
    cdef DescribedOrder how = DescribedOrder(work.how)
    cdef int axis = work.axis
    describe_shape(&whole, work.shape)
    describe(to, out)
    describe_ranges(&own, ranges)
    own.origin, own.before = <k.Origin><int>work.range_spec.origin, work.range_spec.before
    held = describe_ordered(&data, values, weights, where)
    with nogil:
        k.order_ranges(to, whole, axis, own, data, how.it)


def order_windows(work, out, a, weights, index, where, /):
    cdef k.Array to
    cdef k.Input data
    cdef k.WindowSpec along[64]
    cdef k.Windows windows
    cdef DescribedOrder how = DescribedOrder(work.order_spec)
    describe(to, out)
    describe_ordered(&data, a, None, where)
    describe_all_windows(&windows, along, work)
    for d, own in enumerate(work.own):
        along[d].own = own
    with nogil:
        k.order_windows(to, data, windows, how.it)


cdef k.Groups* optional_groups(k.Groups* room, groups) except? NULL:
    if groups is None:
        return NULL
    describe_groups(room, groups[0], groups[1], groups[2])
    return room


def rank(work, out, a, groups, /):
    cdef k.Array to, source
    cdef k.Groups room
    cdef k.Groups* own = optional_groups(&room, groups)
    cdef k.Ranking how
    cdef int axis = work.axis
    describe(to, out)
    describe(source, a)
    how.ties, how.descending, how.has_nat = <k.Ties><int>work.ties, work.descending, a.dtype.kind in "mM"
    with nogil:
        k.rank(to, source, axis, own, how)


cdef int describe_top(k.Top* to, work, a) except -1:
    to.k, to.largest, to.has_nat = work.k, work.largest, a.dtype.kind in "mM"
    return 0


def top_places(work, out, a, groups, /):
    cdef k.Array to, source
    cdef k.Groups room
    cdef k.Groups* own = optional_groups(&room, groups)
    cdef k.Top how
    cdef int axis = work.axis
    describe(to, out)
    describe(source, a)
    describe_top(&how, work, a)
    with nogil:
        k.top_places(to, source, axis, own, how)


def top_places_by_table(work, out, a, labels, /):
    """Takes a single line by its labels, and returns True, if that is quicker than sorting those."""
    cdef k.Array to, source, by
    cdef k.Top how
    cdef int axis = work.axis
    cdef i64 groups = work.size
    if a.size != a.shape[axis] or not k.suits_top_table(a.size, groups, work.k):
        return False
    describe(to, out)
    describe(source, a)
    describe(by, labels)
    describe_top(&how, work, a)
    with nogil:
        k.top_places_by_table(to, source, axis, by, groups, how)
    return True
