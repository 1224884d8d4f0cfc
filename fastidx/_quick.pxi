# Part of _cpu.pyx. These take a plain, valid call straight from the user, without the cost of the
# front end, and decline anything else: so every error is raised there.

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
