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
    cdef cnp.ndarray line = empty((count,), dtype)
    if line.nbytes:
        memcpy(line.data, data, line.nbytes)
    return line


cdef class CodeMemory:
    """Owns the memory of an array of codes."""
    cdef k.Codes* it

    def __dealloc__(self):
        del self.it


cdef class Strings:
    """Distinct strings, by their codes."""
    cdef k.StringList* it

    def __dealloc__(self):
        del self.it

    def padded(self, dtype):
        return copy_of(self.it.bytes(), self.it.size(), dtype)

    def objects(self, bint text):
        """`str` for text in UTF-8, or else `bytes`."""
        cdef const char* data = self.it.bytes()
        cdef const i64* starts = self.it.starts()
        cdef i64 code, size
        found = np.empty(self.it.size(), object)
        for code in range(self.it.size()):
            size = starts[code + 1] - starts[code]
            found[code] = (PyUnicode_DecodeUTF8(data + starts[code], size, "surrogatepass") if text
                           else PyBytes_FromStringAndSize(data + starts[code], size))
        return found

    def sort(self, int character):
        """The codes in the order of their strings, and the rank of each code."""
        order, ranks = empty((self.it.size(),), INT64), empty((self.it.size(),), INT64)
        cdef i64* to_order = integers(order)
        cdef i64* to_ranks = integers(ranks)
        with nogil:
            self.it.sort(to_order, to_ranks, character)
        return order, ranks


cdef class Factorizer:
    """Gives keys their codes, a chunk at a time; keys/factorize.h describes it."""
    cdef k.Factorizer* it
    cdef i64 count

    def __cinit__(self, u64 seed, i64 count, cnp.dtype sorted_as):
        """`sorted_as` is None, or the type of 64 bits in whose order numbers are to be coded."""
        self.it = new k.Factorizer(seed, count, Kind.raw if sorted_as is None else kind_of(sorted_as))
        self.count = count

    def __dealloc__(self):
        del self.it

    def add(self, chunk):
        cdef k.KeyChunk keys
        cdef cnp.ndarray buffer
        cdef bint done
        keys.layout, keys.character = <k.KeyLayout><int>chunk.layout, 4 if chunk.items.dtype.kind == "U" else 1
        describe(keys.items, chunk.items)
        if chunk.valid is not None:
            keys.valid, keys.first_bit = <const unsigned char*>cnp.PyArray_DATA(chunk.valid), chunk.first_bit
        for buffer in chunk.buffers:
            keys.buffers.push_back(k.String(buffer.data, buffer.nbytes))
        keys.digits.resize(len(chunk.digits))
        for place, (values, low, base) in enumerate(chunk.digits):
            describe(keys.digits[place].values, values)
            keys.digits[place].low, keys.digits[place].count = low, base
        with nogil:
            done = self.it.add(keys)
        return done

    def finish(self):
        cdef bint again
        with nogil:
            again = self.it.finish()
        return again

    @property
    def size(self):
        return self.it.size()

    def numbers(self, cnp.dtype dtype):
        """`dtype` is int64, uint64 or float64."""
        found = empty((self.it.size(),), dtype)
        cdef u64* to = <u64*>integers(found)
        with nogil:
            self.it.write_numbers(to)
        return found

    def take_strings(self):
        cdef Strings found = Strings()
        found.it = self.it.take_strings()
        return found

    def take_codes(self):
        """A line of signed integers."""
        cdef CodeMemory owner = CodeMemory()
        cdef cnp.npy_intp count = self.count
        owner.it = self.it.take_codes()
        codes = new_array(np.dtype(f"i{owner.it.item()}"), 1, &count, NULL, owner.it.data(), cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(codes, owner)
        return codes


def packed_strings(cnp.ndarray line, bint text, i64 most):
    """The offsets and the bytes of the first strings of a line, and whether each is one.

    It stops once it has `most` bytes. Of objects, those count that are `str` if `text` is set, or else those that are `bytes`.
    """
    cdef k.StringList strings
    found = np.zeros(len(line), bool)
    if line.descr.kind == c'T':
        pack_string_dtype(&strings, line, <char*>cnp.PyArray_DATA(found), most)
    else:
        pack_objects(&strings, line, <char*>cnp.PyArray_DATA(found), text, most)
    cdef i64 n = strings.size()
    return copy_of(strings.starts(), n + 1, INT64), copy_of(strings.bytes(), strings.starts()[n], np.uint8), found[:n]


cdef int pack_objects(k.StringList* to, cnp.ndarray line, char* found, bint text, i64 most) except -1:
    cdef i64 i, n = line.shape[0], stride = line.strides[0]
    cdef PyObject* address
    for i in range(n):
        if to.starts()[i] >= most:
            break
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


cdef int pack_string_dtype(k.StringList* to, cnp.ndarray line, char* found, i64 most) except -1:
    cdef PyArray_StringDTypeObject* dtype = <PyArray_StringDTypeObject*>cnp.PyArray_DESCR(line)
    cdef npy_string_allocator* allocator = NpyString_acquire_allocator(dtype)
    cdef npy_static_string string
    cdef i64 i
    cdef int is_null
    try:
        for i in range(line.shape[0]):
            if to.starts()[i] >= most:
                break
            is_null = NpyString_load(allocator, <npy_packed_static_string*>(line.data + i * line.strides[0]), &string)
            if is_null:
                string = dtype.default_string
            found[i] = not is_null or dtype.na_object == NULL or dtype.has_string_na
            to.push(k.String(string.buf, <i64>string.size))
    finally:
        NpyString_release_allocator(allocator)
    return 0
