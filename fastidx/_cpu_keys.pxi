# The part of the CPU backend that makes labels: bins, and the codes of keys.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH
from libc.string cimport memcpy

cdef extern from "numpy/arrayobject.h":
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct npy_static_string:
        size_t size
        const char* buf
    ctypedef struct PyArray_StringDTypeObject:
        PyObject* na_object
        char has_string_na
        npy_static_string default_string
    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject*)
    void NpyString_release_allocator(npy_string_allocator*)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)


cdef class Bins:
    """The bins between a line of float64, int64 or uint64, as core/bins.h describes them."""
    cdef k.Bins* it

    def __cinit__(self, edges):
        cdef cnp.ndarray line = np.ascontiguousarray(edges)
        assert line.ndim == 1 and len(line) > 1 and line.dtype in (np.float64, np.int64, np.uint64)
        self.it = new k.Bins(line.data, len(line) - 1, kind_of(line.descr))

    def __dealloc__(self):
        del self.it


cdef object copy_of(const void* data, i64 count, dtype):
    cdef cnp.ndarray line = np.empty(count, dtype)
    if line.nbytes:
        memcpy(line.data, data, line.nbytes)
    return line


cdef class Factorizer:
    """ResultKind keys their codes, a chunk at a time; keys/factorize.h describes it."""
    cdef k.Factorizer* it

    def __cinit__(self, u64 seed, i64 most):
        self.it = new k.Factorizer(seed, most)

    def __dealloc__(self):
        del self.it

    def add(self, cnp.ndarray codes, chunk):
        cdef k.KeyChunk keys
        cdef cnp.ndarray buffer
        cdef bint done
        keys.layout = <k.KeyLayout><int>chunk.layout
        describe(keys.items, chunk.items)
        if chunk.valid is not None:
            keys.valid, keys.first_bit = <const unsigned char*>cnp.PyArray_DATA(chunk.valid), chunk.first_bit
        for buffer in chunk.buffers:
            keys.buffers.push_back(k.String(buffer.data, buffer.nbytes))
        cdef i64* to = integers(codes)
        with nogil:
            done = self.it.add(to, keys)
        return done

    @property
    def size(self):
        return self.it.size()

    def words(self):
        return copy_of(self.it.words(), self.it.size(), np.int64)

    def padded_strings(self, dtype):
        return copy_of(self.it.strings().bytes(), self.it.size(), dtype)

    def strings(self, bint text):
        """As Python's objects: `str` for text in UTF-8, or else `bytes`."""
        cdef const char* data = self.it.strings().bytes()
        cdef const i64* starts = self.it.strings().starts()
        cdef i64 code, size
        found = np.empty(self.it.size(), object)
        for code in range(self.it.size()):
            size = starts[code + 1] - starts[code]
            found[code] = (PyUnicode_DecodeUTF8(data + starts[code], size, "surrogatepass") if text
                           else PyBytes_FromStringAndSize(data + starts[code], size))
        return found

    def string_order(self, int character):
        order = np.empty(self.it.size(), INT64)
        cdef i64* to = integers(order)
        with nogil:
            self.it.strings().sort(to, character)
        return order


def renumber(codes, numbers):
    """Replace each code by its number, in place. Both are dense int64."""
    cdef i64* to = integers(codes)
    cdef const i64* table = integers(numbers)
    cdef i64 n = codes.size, count = numbers.size
    with nogil:
        k.renumber(to, n, table, count)


def packed_strings(cnp.ndarray line, bint text):
    """The offsets and the bytes of a line of strings, and whether each is one.

    Of objects, those count that are `str` if `text` is set, or else those that are `bytes`.
    """
    cdef k.StringList strings
    found = np.zeros(len(line), bool)
    if line.descr.kind == c'T':
        pack_string_dtype(&strings, line, <char*>cnp.PyArray_DATA(found))
    else:
        pack_objects(&strings, line, <char*>cnp.PyArray_DATA(found), text)
    return copy_of(strings.starts(), len(line) + 1, INT64), copy_of(strings.bytes(), strings.starts()[len(line)], np.uint8), found


cdef int pack_objects(k.StringList* to, cnp.ndarray line, char* found, bint text) except -1:
    cdef i64 i, n = line.shape[0], stride = line.strides[0]
    cdef PyObject* address
    for i in range(n):
        if i + k.kKeysAhead < n:
            memcpy(&address, line.data + (i + k.kKeysAhead) * stride, sizeof(address))
            k.prefetch_line(address)
        memcpy(&address, line.data + i * stride, sizeof(address))
        item = None if address == NULL else <object>address
        found[i] = isinstance(item, str) if text else isinstance(item, bytes)
        if not found[i]:
            to.push(k.String(NULL, 0))
        elif text and PyUnicode_IS_ASCII(item):
            to.push(k.String(<const char*>PyUnicode_DATA(item), PyUnicode_GET_LENGTH(item)))
        else:
            data = str.encode(item, "utf-8", "surrogatepass") if text else item
            to.push(k.String(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data)))
    return 0


cdef int pack_string_dtype(k.StringList* to, cnp.ndarray line, char* found) except -1:
    cdef PyArray_StringDTypeObject* dtype = <PyArray_StringDTypeObject*>cnp.PyArray_DESCR(line)
    cdef npy_string_allocator* allocator = NpyString_acquire_allocator(dtype)
    cdef npy_static_string string
    cdef i64 i
    cdef int is_null
    try:
        for i in range(line.shape[0]):
            is_null = NpyString_load(allocator, <npy_packed_static_string*>(line.data + i * line.strides[0]), &string)
            if is_null:
                string = dtype.default_string
            found[i] = not is_null or dtype.na_object == NULL or dtype.has_string_na
            to.push(k.String(string.buf, <i64>string.size))
    finally:
        NpyString_release_allocator(allocator)
    return 0
