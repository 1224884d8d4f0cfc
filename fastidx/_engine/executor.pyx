# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""Finds the checked form of a call in a cache, and runs it on a backend.

A call's signature is all that its check reads, except for lengths. Each signature has a few
templates: that of the first call, and those that _engine/tracing.py makes once the lengths change.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.string cimport memcmp, memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from fastidx._numpy cimport NPY_HALF, new_array

from fastidx._model.operands import Binned as _Binned, HoldsArrays as _HoldsArrays, SortedLabels as _SortedLabels
from fastidx._engine import backends, joint, memory, narrowing
from fastidx._cpu import REUSED_BYTES as _REUSED_BYTES, BadIndex, joint_values
from fastidx._model.calls import Call, SeveralOps as _SeveralOps
from fastidx._model.indexing import Bounds, IndexKind
from fastidx._model.specs import ShapeDtype

include "../_fields.pxi"

cdef extern from *:
    """
    #define fx_new_tuple(type, n) ((PyTypeObject*)(type))->tp_alloc((PyTypeObject*)(type), n)
    """
    object fx_new_tuple(object, Py_ssize_t)
    bint PyUnicode_IS_ASCII(object)
    bint __builtin_add_overflow(long long, long long, long long*)
    bint __builtin_sub_overflow(long long, long long, long long*)
    bint __builtin_mul_overflow(long long, long long, long long*)

cnp.import_array()

ctypedef long long i64

cdef enum:
    OUT, DATA, WEIGHTS, INDEX, WHERE  # as in _model/specs.py

cdef enum:  # as Opcode in _engine/tracing.py
    CONSTANT, ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, GUARD_EQUAL, GUARD_UNEQUAL, GUARD_LESS, GUARD_AT_MOST

cdef enum:
    SIGNATURE_BYTES = 256  # a call that needs more, or more registers, is checked every time
    REGISTERS = 256
    BUCKET_BITS = 8
    RECENT = 4  # Calls that a template keeps, for lengths that recur
    TEMPLATES = 12  # that one bucket of signatures keeps

cdef object Binned = _Binned, HoldsArrays = _HoldsArrays, SortedLabels = _SortedLabels, CPU = backends.CPU
cdef i64 REUSED_BYTES = _REUSED_BYTES
cdef object SeveralOps = _SeveralOps, IndexKindType = IndexKind

cdef Py_ssize_t CALL_RESULT, CALL_WORK, CALL_IN_PLACE, CALL_NARROWS, RESULT_SHAPE, RESULT_DTYPE
CALL_RESULT, CALL_WORK, CALL_IN_PLACE, CALL_NARROWS = places(Call, "result work in_place narrows")
RESULT_SHAPE, RESULT_DTYPE = places(ShapeDtype, "shape dtype")


# Signatures

cdef struct Signature:
    int size, count
    bint complete  # everything fitted, and could be told apart from everything else
    char text[SIGNATURE_BYTES + 8]  # with room to pad the last word
    i64 registers[REGISTERS]  # the first `count` are the call's lengths


cdef inline void put(Signature* s, const void* data, Py_ssize_t size) noexcept:
    if s.size + size > SIGNATURE_BYTES:
        s.complete = False
    else:
        memcpy(s.text + s.size, data, size)
        s.size += size


cdef inline void put_byte(Signature* s, char byte) noexcept:
    put(s, &byte, 1)


cdef inline void put_length(Signature* s, i64 length) noexcept:
    if s.count == REGISTERS:
        s.complete = False
    else:
        s.registers[s.count] = length
        s.count += 1


cdef inline void put_text(Signature* s, str text) noexcept:
    if PyUnicode_IS_ASCII(text):
        put_byte(s, <char>PyUnicode_GET_LENGTH(text))
        put(s, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
    else:
        s.complete = False


cdef tuple PLAIN_TYPES = tuple(cnp.PyArray_DescrFromType(number) for number in range(cnp.NPY_CLONGDOUBLE + 1))


cdef inline bint has_metadata(cnp.dtype dtype) noexcept:
    """NumPy 2.0's `dtype.metadata` raises for a date's type that a later NumPy has pickled."""
    cdef PyObject* metadata = cnp.PyDataType_METADATA(dtype)
    return metadata != NULL and metadata != <PyObject*>None


cdef inline int put_dtype(Signature* s, cnp.dtype dtype) except -1:
    if 0 <= dtype.type_num <= cnp.NPY_CLONGDOUBLE or dtype.type_num == NPY_HALF:
        put_byte(s, <char>dtype.type_num)
        put_byte(s, dtype.byteorder)
        if dtype.type_num != NPY_HALF and dtype is PLAIN_TYPES[dtype.type_num]:
            return 0
    else:  # the number tells bfloat16 from bytes, and the text has the length or the unit
        put_byte(s, -1)
        put_text(s, f"{dtype.type_num}{dtype.str}")
    if has_metadata(dtype) or (<object>dtype).names is not None or dtype.subarray or dtype.kind == c'T':
        s.complete = False
    return 0


cdef inline int put_shape(Signature* s, tuple shape) except -1:
    put_byte(s, <char>len(shape))
    for length in shape:
        put_length(s, length)
    return 0


cdef int put_array(Signature* s, a, bint may_select) except -1:
    cdef cnp.dtype dtype
    put_byte(s, c'a')
    if cnp.PyArray_CheckExact(a):
        dtype = (<cnp.ndarray>a).descr
        put_byte(s, <char>cnp.PyArray_NDIM(a))
        for d in range(cnp.PyArray_NDIM(a)):
            put_length(s, cnp.PyArray_DIM(a, d))
    else:
        dtype = a.dtype
        put_shape(s, a.shape)
    if may_select and dtype.type_num == cnp.NPY_BOOL:
        put_length(s, memory.count_selected(a))
    return put_dtype(s, dtype)


cdef int put_view(Signature* s, view) except -1:
    cdef int d, axis, axes
    cdef cnp.ndarray a, places
    put_byte(s, c'V' if field(view, VIEW_DROPS) else c'v')
    if not cnp.PyArray_CheckExact(field(view, VIEW_ARRAY)):
        put_shape(s, view.shape)
        return put_dtype(s, view.dtype)
    a, places = field(view, VIEW_ARRAY), field(view, VIEW_PLACES)
    axis, axes = field(view, VIEW_AXIS), field(view, VIEW_AXES)
    put_byte(s, <char>(a.ndim - axes + places.ndim))
    for d in range(axis):
        put_length(s, a.shape[d])
    for d in range(places.ndim):
        put_length(s, places.shape[d])
    for d in range(axis + axes, a.ndim):
        put_length(s, a.shape[d])
    return put_dtype(s, a.descr)


cdef inline int put_operand(Signature* s, operand, bint may_select) except -1:
    """The lengths come in the order in which `specs_of` meets them."""
    if operand is None or operand is True:
        put_byte(s, c'-')
    elif type(operand) is View:
        put_view(s, operand)
    elif type(operand) is SortedLabels:
        put_byte(s, c'p')
        put_shape(s, operand.labels.shape)
        put_shape(s, operand.sizes)
        put_text(s, operand.bounds)
    elif type(operand) is tuple:
        put_byte(s, c'(')
        for part in <tuple>operand:
            put_array(s, part, may_select)
        put_byte(s, c')')
    else:
        put_array(s, operand, may_select)
    return 0


cdef int put_integer(Signature* s, number, bint is_length) except -1:
    cdef int overflow
    cdef i64 value = PyLong_AsLongLongAndOverflow(number, &overflow)
    put_byte(s, c'n' if is_length else c'i')
    if overflow:
        s.complete = False
    elif is_length:
        put_length(s, value)
    else:
        put(s, &value, sizeof(value))
    return 0


cdef int put_option(Signature* s, option, bint has_lengths) except -1:
    """Options that compare equal may still differ: 1 and True, or 0.0 and -0.0."""
    cdef double number
    cdef void* address
    if option is None or option is True or option is False:
        put_byte(s, c'-' if option is None else c'T' if option is True else c'F')
    elif type(option) is int:
        put_integer(s, option, has_lengths)
    elif type(option) is str:
        put_byte(s, c's')
        put_text(s, option)
    elif type(option) is IndexKindType:
        put_byte(s, c'o')
        put_byte(s, <char><int>option)
    elif type(option) is float:
        number = option
        put_byte(s, c'f')
        put(s, &number, sizeof(number))
    elif type(option) is tuple or type(option) is list:
        put_byte(s, c'(' if type(option) is tuple else c'[')
        for item in option:
            if s.complete:  # or a list that holds itself would never end
                put_option(s, item, has_lengths)
        put_byte(s, c')')
    elif has_lengths and isinstance(option, np.integer) and option.dtype.kind != "m":
        put_integer(s, int(option), True)
    elif isinstance(option, cnp.generic):
        put_byte(s, c'g')
        put_dtype(s, option.dtype)
        data = option.tobytes()
        put(s, <const char*><bytes>data, len(data))
    elif isinstance(option, cnp.dtype):
        put_byte(s, c'd')
        put_dtype(s, option)
    elif option in BUILTIN_TYPES if type(option) is type else type(option) is Bounds:
        # These are never freed, so their addresses tell them apart.
        address = <void*>option
        put_byte(s, c't')
        put(s, &address, sizeof(address))
    else:
        s.complete = False
    return 0


cdef inline unsigned long long hash_step(unsigned long long mixed, unsigned long long word) noexcept:
    """The top bits of the result are the best mixed."""
    return (mixed ^ mixed >> 32 ^ word) * 0x9E3779B97F4A7C15ULL


cdef int bucket_of(Signature* s) noexcept:
    cdef unsigned long long word = 0, mixed = 0
    cdef int at
    memcpy(s.text + s.size, &word, sizeof(word))
    for at in range(0, s.size, 8):
        memcpy(&word, s.text + at, sizeof(word))
        mixed = hash_step(mixed, word)
    return mixed >> (64 - BUCKET_BITS)


cdef frozenset BUILTIN_TYPES = frozenset({bool, int, float, complex, *np.sctypeDict.values()})


# Templates

cdef object rebuild(blueprint, const i64* registers):
    if type(blueprint) is int:
        return registers[<int>blueprint]
    cdef tuple pattern = <tuple>(<tuple>blueprint)[0], holes = <tuple>(<tuple>blueprint)[1]
    cdef Py_ssize_t place, filled = 0
    result = fx_new_tuple(type(pattern), len(pattern))
    for place in range(len(pattern)):
        if filled < len(holes) and <int>(<tuple>holes[filled])[0] == place:
            item = rebuild((<tuple>holes[filled])[1], registers)
            filled += 1
        else:
            item = pattern[place]
        Py_INCREF(item)
        PyTuple_SET_ITEM(result, place, item)
    return result


@cython.final
cdef class Template:
    """A Call for these `lengths` alone; or a `program` and a `blueprint` for any that pass it."""
    cdef object call, blueprint, cpu_kernel  # the last is a tuple of them for SeveralOps
    cdef bint traced
    cdef string signature
    cdef vector[i64] words  # the lengths, or the program
    # Two hash tables by lengths: the last hash at each place, and a Template for one that recurred.
    cdef unsigned long long seen[RECENT]
    cdef list recent

    def __cinit__(self, call, lengths, program=(), blueprint=None):
        self.call, self.blueprint, self.traced = call, blueprint, lengths is None
        self.words = [word for step in program for word in step] if self.traced else lengths
        self.recent = None if blueprint is None else [None] * RECENT

    cdef inline bint has_lengths(self, Signature* s) noexcept:
        return s.count == 0 or memcmp(s.registers, self.words.data(), s.count * sizeof(i64)) == 0

    cdef bint fits(self, Signature* s) noexcept:
        """Whether it holds for this signature's lengths. Running the program also fills the registers after them."""
        cdef i64* r = s.registers
        cdef i64 opcode, a, b
        cdef int n = s.count
        cdef size_t at
        if <size_t>s.size != self.signature.size() or memcmp(s.text, self.signature.data(), s.size):
            return False
        if not self.traced:
            return self.has_lengths(s)
        for at in range(0, self.words.size(), 3):
            opcode, a, b = self.words[at], self.words[at + 1], self.words[at + 2]
            if opcode != CONSTANT:
                a, b = r[a], r[b]
            if opcode >= GUARD_EQUAL:
                if not (a == b if opcode == GUARD_EQUAL else a != b if opcode == GUARD_UNEQUAL
                        else a < b if opcode == GUARD_LESS else a <= b):
                    return False
                continue
            if n == REGISTERS:
                return False
            if opcode == CONSTANT:
                r[n] = a
            elif opcode == FLOOR_DIVIDE:
                if b == 0 or (b == -1 and __builtin_sub_overflow(0, a, r + n)):
                    return False
                r[n] = a // b
            elif (__builtin_add_overflow(a, b, r + n) if opcode == ADD
                  else __builtin_sub_overflow(a, b, r + n) if opcode == SUBTRACT
                  else __builtin_mul_overflow(a, b, r + n)):
                return False
            n += 1
        return True

    cdef inline object call_for(self, Signature* s):
        return self.call if self.blueprint is None else self.rebuilt_call(s)

    cdef object rebuilt_call(self, Signature* s):
        """Building a Call takes as long as a small call's kernel, so one whose lengths recur is kept."""
        cdef unsigned long long mixed = 0
        cdef int k
        for k in range(s.count):
            mixed = hash_step(mixed, s.registers[k])
        cdef size_t place = (mixed >> 56) % RECENT
        cdef Template kept = <Template>cached(self.recent, place)
        if kept is not None and kept.has_lengths(s):
            return kept.call
        call = rebuild(self.blueprint, s.registers)
        if self.seen[place] == mixed:
            self.recent[place] = Template(call, [s.registers[k] for k in range(s.count)])
        self.seen[place] = mixed
        return call


# Arrays

cdef struct Span:
    size_t low, high


cdef Span span(cnp.ndarray a) noexcept:
    cdef size_t low = <size_t>cnp.PyArray_DATA(a), high = low + cnp.PyArray_ITEMSIZE(a)
    for d in range(a.ndim):
        if a.strides[d] < 0:
            low += (a.shape[d] - 1) * a.strides[d]
        else:
            high += (a.shape[d] - 1) * a.strides[d]
    return Span(low, high)


cdef bint may_overlap(Span written, operand) except -1:
    if cnp.PyArray_CheckExact(operand):
        read = span(operand)
        return written.low < read.high and read.low < written.high
    if type(operand) is tuple:
        for part in <tuple>operand:
            if may_overlap(written, part):
                return True
    if type(operand) is Binned:
        return may_overlap(written, operand.values)
    return type(operand) is View and may_overlap(written, field(operand, VIEW_ARRAY))


cdef bint plainly_writable(tuple operands) except -1:
    """Whether `out` is a dense NumPy array that lies apart from every input."""
    out = field(operands[OUT], VIEW_ARRAY) if type(operands[OUT]) is View else operands[OUT]
    if not (cnp.PyArray_CheckExact(out) and cnp.PyArray_ISWRITEABLE(out) and cnp.PyArray_ISONESEGMENT(out)):
        return False
    written = span(out)
    for role in range(1, len(operands)):
        if may_overlap(written, operands[role]):
            return False
    return True


cdef object allocate(call, backend):
    cdef cnp.npy_intp lengths[64]
    cdef int overflow
    cdef tuple shape = field(field(call, CALL_RESULT), RESULT_SHAPE)
    cdef cnp.dtype dtype = <cnp.dtype>field(field(call, CALL_RESULT), RESULT_DTYPE)
    cdef i64 size = max(dtype.itemsize, 1)
    if backend is not CPU or len(shape) > 64:
        return memory.allocate(call.who, shape, dtype, backend)
    for d in range(len(shape)):
        lengths[d] = PyLong_AsLongLongAndOverflow(shape[d], &overflow)
        if overflow or __builtin_mul_overflow(size, max(lengths[d], 1), &size) or size >= REUSED_BYTES:
            return memory.allocate(call.who, shape, dtype, backend)
    return new_array(dtype, len(shape), lengths, NULL, NULL, 0)


cdef inline object as_scalar(a):
    return cnp.PyArray_ToScalar(cnp.PyArray_DATA(a), a)


cdef object float_array(double value):
    array = cnp.PyArray_EMPTY(0, NULL, cnp.NPY_FLOAT64, 0)
    (<double*>cnp.PyArray_DATA(array))[0] = value
    return array


cdef object integer_array(value):
    cdef int overflow
    array = cnp.PyArray_EMPTY(0, NULL, cnp.NPY_INT64, 0)
    (<i64*>cnp.PyArray_DATA(array))[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return NotImplemented if overflow else array


cdef object scalar_array(value, out):
    """A Python float or int, as `from_python` converts it if `out` is an array of numbers."""
    if out is not None and not (cnp.PyArray_CheckExact(out) and cnp.PyArray_ISNUMBER(out)):
        return NotImplemented
    if type(value) is float:
        return float_array(value)
    if out is None or not cnp.PyArray_ISINTEGER(out):
        return integer_array(value)
    try:
        return np.asarray(value, (<cnp.ndarray>out).descr)
    except OverflowError:
        return NotImplemented


cdef inline bint is_binned_array(value) except -1:
    return type(value) is Binned and cnp.PyArray_CheckExact(value.values)


cdef tuple replaced(tuple items, Py_ssize_t place, value):
    cdef tuple result = PyTuple_New(len(items))
    for k in range(len(items)):
        item = value if k == place else items[k]
        Py_INCREF(item)
        PyTuple_SET_ITEM(result, k, item)
    return result


cdef inline tuple as_tuple(options):
    """Cython would refuse a NamedTuple."""
    return <tuple>options if type(options) is tuple else tuple(options)


cdef tuple without_true(tuple operands):
    """A `where` of True, which is every function's default, is no operand."""
    return replaced(operands, WHERE, None) if operands[WHERE] is True else operands


@cython.final
cdef class Executor:
    """The cache of one Primitive, and the steps that surround every kernel."""
    cdef object primitive
    cdef list buckets  # a tuple of templates for each hash of a signature
    cdef unsigned lengths, views, required  # a bit for each option, or each operand
    cdef bint tuples, masks, plans, allocates, updates

    def __cinit__(self, primitive):
        self.primitive, self.buckets = primitive, [()] * (1 << BUCKET_BITS)
        self.lengths = sum(varies << k for k, varies in enumerate(primitive.lengths))
        self.views = sum(1 << role for role in primitive.views)
        self.required = sum(1 << role for role in primitive.required)
        self.tuples, self.masks, self.plans = primitive.tuples, primitive.masks, primitive.plans
        self.allocates, self.updates = primitive.allocates, primitive.updates

    cdef object plain_operand(self, int role, value, out):
        """What the kernels take for a user's argument, or NotImplemented if that takes more work."""
        if role == DATA and (type(value) is float or type(value) is int):
            return scalar_array(value, out if self.updates else None)
        if role == WEIGHTS and type(value) is float:
            return scalar_array(value, out if self.updates else None)
        if role == INDEX and type(value) is int:
            return integer_array(value)
        if role == INDEX and is_binned_array(value):
            return value
        if role == INDEX and type(value) is tuple and self.tuples:
            parts = []
            for part in <tuple>value:
                part = integer_array(part) if type(part) is int else part
                if not (cnp.PyArray_CheckExact(part) or is_binned_array(part)):
                    return NotImplemented
                parts.append(part)
            return tuple(parts)
        if isinstance(value, HoldsArrays):
            value = value._operand
        if type(value) is View and self.views >> role & 1 and cnp.PyArray_CheckExact(field(value, VIEW_ARRAY)):
            return value
        if type(value) is SortedLabels and role == INDEX and self.plans:
            return value if cnp.PyArray_CheckExact(value.order) and value.checked else NotImplemented
        return NotImplemented

    cdef tuple plain_operands(self, tuple given):
        cdef tuple operands = given
        cdef int role
        for role in range(len(given)):
            value = given[role]
            if cnp.PyArray_CheckExact(value) or (value is None and not self.required >> role & 1):
                continue
            if value is True and role == WHERE:  # replacing it with None would cost a new tuple
                continue
            value = self.plain_operand(role, value, given[OUT])
            if value is NotImplemented:
                return None
            if value is not given[role]:
                operands = replaced(operands, role, value)
        return operands

    cdef int sign(self, Signature* s, tuple operands, tuple options) except -1:
        cdef int k
        s.size, s.count, s.complete = 0, 0, True
        for k in range(len(operands)):
            put_operand(s, operands[k], k == INDEX and self.masks)
        for k in range(len(options)):
            option = options[k]
            if option is None or option is False:  # the commonest options skip the call below
                put_byte(s, c'-' if option is None else c'F')
            else:
                put_option(s, option, self.lengths >> k & 1)
        return 0

    cdef Template find(self, Signature* s, tuple operands, tuple options):
        """The template that fits this call, which `s` then describes."""
        cdef Template template
        self.sign(s, operands, options)
        if not s.complete:
            options = self.primitive.plain_options(options)
            self.sign(s, operands, options)
        if not s.complete:
            return self.uncached(operands, options)
        cdef int bucket = bucket_of(s)
        cdef tuple known = <tuple>cached(self.buckets, bucket)
        for template in known:
            if template.fits(s):
                return template
        lengths = [s.registers[k] for k in range(s.count)]
        template = self.primitive.template(without_true(operands), options, lengths, len(known) > 0)
        if template is not None:
            template.signature.assign(s.text, <size_t>s.size)
        if template is None or not template.fits(s):  # a length on the way was too large for a register
            return self.uncached(operands, options)
        template.cpu_kernel = self.select(template.call_for(s).work, CPU)
        self.buckets[bucket] = (*known[:1], template, *known[1 : TEMPLATES - 1])
        return template

    cdef Template uncached(self, tuple operands, tuple options):
        cdef Template template = Template(self.primitive.check_arrays(without_true(operands), options), ())
        template.cpu_kernel = self.select(template.call.work, CPU)
        return template

    cdef object select(self, work, backend):
        if type(work) is SeveralOps:
            return tuple([self.primitive.select(call.work, backend) for call in work.calls])
        return self.primitive.select(work, backend)

    cdef tuple run_several(self, tuple work, tuple kernels, tuple operands, backend, bint from_user):
        cdef tuple calls = <tuple>work[0], weighted = <tuple>work[1]
        cdef list results = [allocate(call, backend) for call in calls]
        cdef Py_ssize_t k
        data, weights, index = operands[DATA], operands[WEIGHTS], operands[INDEX]
        where = None if operands[WHERE] is True else operands[WHERE]
        if backend is CPU and not (cnp.PyArray_CheckExact(data) and cnp.PyArray_SIZE(data) < joint_values()):
            inputs = [(data, weights if takes else None, index, where) for takes in weighted]
            joint.in_one_pass(self.primitive.explain, calls, kernels, results, inputs)
        else:
            for k in range(len(calls)):
                own = field(calls[k], CALL_WORK)
                try:
                    kernels[k](own, results[k], data, weights if weighted[k] else None, index, where)
                except BadIndex:
                    self.primitive.explain(calls[k].who, own, index)
        for k in range(len(results) if from_user else 0):
            if cnp.PyArray_NDIM(results[k]) == 0:
                results[k] = as_scalar(results[k])
        return tuple(results)

    def check(self, tuple operands, options):
        """The Call, for operands that are NumPy or CuPy arrays already."""
        cdef Signature s
        return self.find(&s, operands, as_tuple(options)).call_for(&s)

    def execute(self, tuple given, options, backend=None, into=None, /):
        """Check a call and run it.

        With a backend, the operands are its arrays, and so is the result. Without one they are the
        user's own, and the result is what the user gets: or NotImplemented, unless all are plain.
        A new result is made in `into`, if that has its shape and type. Several ops give a tuple.
        """
        cdef bint from_user = backend is None
        cdef tuple operands = self.plain_operands(given) if from_user else given
        if operands is None:
            return NotImplemented
        backend = CPU if from_user else backend
        cdef Signature s
        cdef Template template = self.find(&s, operands, as_tuple(options))
        call = template.call_for(&s)
        work, out = field(call, CALL_WORK), operands[OUT]
        kernel = template.cpu_kernel if backend is CPU else self.select(work, backend)
        if type(work) is SeveralOps:
            return self.run_several(<tuple>work, kernel, operands, backend, from_user)
        if out is not None and not plainly_writable(operands):
            operands = memory.copy_overlapping(call.who, self.primitive.names[OUT], without_true(operands), self.primitive.replaces)
        if out is not None and field(call, CALL_IN_PLACE):
            result = out
        elif into is not None and (into.shape, into.dtype) == field(call, CALL_RESULT):
            result = into
        else:
            result = allocate(call, backend) if self.allocates else None
        where = None if operands[WHERE] is True else operands[WHERE]
        try:
            made = kernel(work, result, operands[DATA], operands[WEIGHTS], operands[INDEX], where)
        except BadIndex:
            self.primitive.explain(call.who, work, operands[INDEX])
        if not self.allocates:
            return made
        if out is None:
            return as_scalar(result) if from_user and cnp.PyArray_NDIM(result) == 0 else result
        if result is not out:
            if field(call, CALL_NARROWS):
                narrowing.require_held(call.who, out.dtype, result)
            backend.copy(out, result)
        return given[OUT]
