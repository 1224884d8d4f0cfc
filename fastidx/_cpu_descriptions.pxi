# The part of the CPU backend that turns arrays, indices and reductions into the structs of kernels.h.

cdef Py_ssize_t INDEXING_SHAPE, INDEXING_AXIS, INDEXING_AXES, INDEXING_ENTRY_DIMS, INDEXING_ALONG, INDEXING_BOUNDS
INDEXING_SHAPE, INDEXING_AXIS, INDEXING_AXES, INDEXING_ENTRY_DIMS, INDEXING_ALONG, INDEXING_BOUNDS = places(
    Indexing, "shape axis axes entry_dims along bounds")
cdef Py_ssize_t WINDOW_AXIS, WINDOW_SIZE, WINDOW_STEP, WINDOW_DILATION, WINDOW_BEFORE
WINDOW_AXIS, WINDOW_SIZE, WINDOW_STEP, WINDOW_DILATION, WINDOW_BEFORE = places(
    WindowSpec, "axis size step dilation before")
cdef Py_ssize_t SCALAR_DATA, SCALAR_DTYPE
SCALAR_DATA, SCALAR_DTYPE = places(Scalar, "data dtype")


cdef Kind kind_of(cnp.dtype dtype) except *:
    cdef cnp.npy_intp size = dtype.itemsize
    cdef int number = dtype.type_num
    if number == cnp.NPY_BOOL:
        return Kind.boolean
    if number == cnp.NPY_FLOAT64 or number == cnp.NPY_FLOAT32:
        return Kind.float64 if size == 8 else Kind.float32
    if cnp.PyTypeNum_ISINTEGER(number):
        return <Kind>(<int>(Kind.int8 if dtype.kind == c'i' else Kind.uint8) + (size > 1) + (size > 2) + (size > 4))
    if dtype.kind == c'f' and number < NPY_USERDEF and size <= 8:
        return Kind.float64 if size == 8 else Kind.float32 if size == 4 else Kind.float16
    if dtype.kind == c'c' and number < NPY_USERDEF and size <= 16:
        return Kind.complex128 if size == 16 else Kind.complex64
    if number == cnp.NPY_DATETIME or number == cnp.NPY_TIMEDELTA:
        return Kind.int64
    if number >= NPY_USERDEF and size == 2 and dtype.name == "bfloat16":
        return Kind.bfloat16
    return Kind.raw


cdef inline bint same_type(cnp.ndarray a, cnp.ndarray b) except -1:
    return a.descr is b.descr or a.descr == b.descr


cdef inline int describe_items(k.Array* to, const char* data, cnp.dtype dtype, bint raw) except -1:
    """With `raw`, the kernel only copies the items, so it is told their size and not their type."""
    to.given, to.data, to.type.size = True, <char*>data, dtype.itemsize
    to.type.kind = Kind.raw if raw else kind_of(dtype)
    to.type.swapped = to.type.kind != Kind.raw and not cnp.PyArray_ISNBO(dtype.byteorder)
    return 0


cdef int describe_scalar(k.Array* to, scalar, bint raw=False) except -1:
    if scalar is None:
        return 0
    return describe_items(to, <bytes>field(scalar, SCALAR_DATA), field(scalar, SCALAR_DTYPE), raw)


cdef int describe(k.Array& to, cnp.ndarray a, bint raw=False) except -1:
    if a is None:
        return 0
    cdef k.Array* array = &to
    describe_items(array, <char*>cnp.PyArray_DATA(a), a.descr, raw)
    array.ndim = a.ndim
    for d in range(a.ndim):
        array.shape[d], array.strides[d] = a.shape[d], a.strides[d]
    return 0


cdef inline int require_axes(Py_ssize_t ndim) except -1:
    if ndim > 64:
        raise ValueError(f"an array can have at most 64 axes, but this call needs {ndim}")
    return 0


cdef int describe_shape(k.Shape* to, tuple shape) except -1:
    require_axes(len(shape))
    to.ndim = len(shape)
    for d in range(to.ndim):
        to.shape[d] = shape[d]
    return 0


cdef int describe_sizes(k.Array* to, tuple sizes) except -1:
    describe_shape(to, sizes)
    for d in range(to.ndim):
        to.strides[d] = 0
    return 0


cdef int describe_windows(k.WindowSpec* to, spec) except -1:
    to.axis, to.size, to.step = field(spec, WINDOW_AXIS), field(spec, WINDOW_SIZE), field(spec, WINDOW_STEP)
    to.dilation, to.before = field(spec, WINDOW_DILATION), field(spec, WINDOW_BEFORE)
    return 0


cdef object describe_data(k.Data* to, data, bint raw=False):
    """An array or a View. Returns what must stay alive while the description is used."""
    if type(data) is not View:
        describe(to.array, data, raw)
        return None
    cdef cnp.ndarray a = field(data, VIEW_ARRAY), places = field(data, VIEW_PLACES), rows = places
    cdef int axis = field(data, VIEW_AXIS), axes = field(data, VIEW_AXES), d, own
    cdef i64 start = 0
    cdef bint empty = cnp.PyArray_SIZE(a) == 0
    if axes == 1:
        to.row_stride = a.strides[axis]
    else:
        rows, to.row_stride, start = row_numbers(data)
    # The kernels may read row 0 for a dropped entry, so there has to be one.
    cdef cnp.ndarray items = np.zeros((), a.descr) if empty else a
    describe_items(&to.array, <char*>cnp.PyArray_DATA(items) + (0 if empty else start), a.descr, raw)
    describe_items(&to.rows, <char*>cnp.PyArray_DATA(rows), INT64, False)
    require_axes(a.ndim - axes + rows.ndim)
    to.array.ndim = to.rows.ndim = a.ndim - axes + rows.ndim
    for d in range(to.array.ndim):
        if axis <= d < axis + rows.ndim:
            to.array.shape[d], to.array.strides[d] = places.shape[d - axis], 0
            to.rows.shape[d], to.rows.strides[d] = rows.shape[d - axis], rows.strides[d - axis]
        else:
            own = d if d < axis else d - rows.ndim + axes
            to.array.shape[d], to.array.strides[d] = a.shape[own], 0 if empty else a.strides[own]
            to.rows.shape[d], to.rows.strides[d] = 1, 0
    to.drops = field(data, VIEW_DROPS)
    return items, rows


cdef void move_last(k.Array* a, int axis) noexcept:
    for d in range(axis, a.ndim - 1):
        a.shape[d], a.shape[d + 1] = a.shape[d + 1], a.shape[d]
        a.strides[d], a.strides[d + 1] = a.strides[d + 1], a.strides[d]


cdef void move_data_last(k.Data* data, int axis) noexcept:
    move_last(&data.array, axis)
    if data.rows.given:
        move_last(&data.rows, axis)


cdef void make_ones(k.Data* data) noexcept:
    """Let every value read as True. Only a view that drops entries still needs its rows."""
    data.array.data, data.row_stride, data.rows.given = &TRUE, 0, data.drops
    data.array.type.kind, data.array.type.size, data.array.type.swapped = Kind.boolean, 1, False
    for d in range(data.array.ndim):
        data.array.strides[d] = 0


cdef class Described:
    """The C++ form of a Reduction. It points into the Python one's scalars, and so keeps that alive."""
    cdef k.Reduction it
    cdef object reduction
    cdef bytes name
    cdef bint ones

    def __cinit__(self, reduction):
        self.reduction, self.ones = reduction, reduction.ones
        watched = reduction.overflow is not None and reduction.overflow.watched
        self.name = reduction.kernel_name.encode()
        cdef bytes name = b"smallsum" if watched else self.name
        self.it.op = k.find_op(name)
        self.it.domain = kind_of(reduction.domain)
        self.it.cast_to = Kind.raw if reduction.cast_to is None else kind_of(reduction.cast_to)
        self.it.how.take_sqrt, self.it.how.ddof = reduction.take_sqrt, reduction.ddof
        self.it.how.moment, self.it.whole = reduction.moment, reduction.whole
        self.it.to_states = reduction.to_states
        if reduction.exact is not None:
            self.it.how.narrow, self.it.dry_run = reduction.exact.narrow, reduction.exact.dry_run
        describe_scalar(&self.it.initial, reduction.initial)
        describe_scalar(&self.it.fill, reduction.fill)


# A hash table by address, since a cached call keeps one Reduction object whatever its lengths are.
cdef enum: KNOWN_REDUCTIONS = 1021
cdef list known_reductions = [None] * KNOWN_REDUCTIONS


cdef inline Described described(reduction):
    cdef Py_ssize_t place = <size_t><void*>reduction % <size_t>KNOWN_REDUCTIONS
    cdef Described found = <Described>cached(known_reductions, place)
    if found is None or found.reduction is not reduction:
        found = known_reductions[place] = Described(reduction)
    return found


cdef class JointPass:
    """Given to several reductions, it lets them share one pass. Their results stand after `run`."""
    cdef k.JointPass it
    cdef list held  # all that the kernels point into

    def __cinit__(self):
        self.held = []

    def run(self):
        with nogil:
            self.it.run()


cdef Described starting_from(reduction, start, i64 first_position, JointPass joint):
    if start is None and first_position == 0 and joint is None:
        return described(reduction)
    cdef Described own = Described(reduction)
    if joint is not None:
        own.it.joint = &joint.it
    describe(own.it.start, start)
    own.it.first_position = first_position
    return own


cdef object describe_input(k.Input* to, Described what, data, weights, where):
    held = describe_data(&to.values, data)
    if what.ones:
        make_ones(&to.values)
    describe(to.mask, where)
    return held if weights is None else (held, describe_data(&to.weights, weights))


cdef inline i64* integers(cnp.ndarray a) noexcept:
    return <i64*>cnp.PyArray_DATA(a)


cdef void describe_groups(k.Groups* to, unique, offsets, order) noexcept:
    to.count, to.offsets = cnp.PyArray_SIZE(offsets) - 1, integers(offsets)
    to.unique = <i64*>NULL if unique is None else integers(unique)
    to.order = <i64*>NULL if order is None else integers(order)


cdef int describe_index(k.Indexing* to, k.IndexTerms* terms, indexing, index) except -1:
    """`index` is an array, a tuple of them, or None beside a plan. `terms` holds their descriptions."""
    cdef int term
    describe_shape(&to.shape, field(indexing, INDEXING_SHAPE))
    to.axis, to.axes = field(indexing, INDEXING_AXIS), field(indexing, INDEXING_AXES)
    to.entry_dims, to.along = field(indexing, INDEXING_ENTRY_DIMS), field(indexing, INDEXING_ALONG)
    to.bounds = <k.Bounds><int>field(indexing, INDEXING_BOUNDS)
    if index is None:
        return 0
    to.terms = len(<tuple>index) if type(index) is tuple else 1
    cdef k.Array* arrays = terms.room_for(to.terms)
    for term in range(to.terms):
        part = (<tuple>index)[term] if type(index) is tuple else index
        if type(part) is Binned:
            arrays[term].bins, part = (<Bins?>part.search).it, part.values
        describe(arrays[term], part)
    to.index = arrays
    return 0


cdef int describe_own_index(k.Indexing* to, k.IndexTerms* terms, k.Array* sizes, indexing, index) except -1:
    """As `describe_index`, but without the axes that are not indexed. `sizes` gets the lengths of the rest."""
    cdef int axis = indexing.axis, d
    describe_index(to, terms, indexing, index)
    describe_sizes(sizes, (<tuple>indexing.table)[axis : axis + to.axes])
    to.axis, to.shape.ndim = 0, to.entry_dims
    for d in range(to.entry_dims):
        to.shape.shape[d] = to.shape.shape[axis + d]
    return 0


cdef int describe_each_window(k.WindowSpec* to, specs) except -1:
    for d in range(len(specs)):
        describe_windows(&to[d], specs[d])
    return 0


cdef int describe_all_windows(k.Windows* to, k.WindowSpec* along, work) except -1:
    """Of a Rolling or an OrderWindows, without its min_count. `along` has room for its axes."""
    describe_each_window(along, work.windows)
    to.specs, to.axes, to.border = along, len(work.windows), <k.Border><int>work.border
    if work.footprint:
        to.footprint = <bytes>work.footprint
    return 0


cdef inline int set_axis_bits(u64* bits, tuple axes) except -1:
    for axis in axes:
        bits[0] |= <u64>1 << <int>axis
    return 0
