# The part of the CPU backend that makes new arrays.

from cpython.pycapsule cimport PyCapsule_New

cdef extern from "numpy/arrayobject.h":
    object PyDataMem_SetHandler(object)
    object PyDataMem_GetHandler()
    PyObject* PyDataMem_DefaultHandler

cdef extern from "result_memory.h" namespace "fx":
    ctypedef struct Handler "PyDataMem_Handler":
        pass
    Handler result_handler
    const i64 kReusedResult
    bint is_worth_reusing(double)

REUSED_BYTES = kReusedResult
cdef object HANDLER = PyCapsule_New(&result_handler, "mem_handler", NULL)


def empty(tuple shape, dtype, /):
    """As `np.empty`. A large array reuses memory, unless the user has given NumPy an allocator."""
    cdef double size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    if not is_worth_reusing(size) or PyDataMem_GetHandler() is not <object>PyDataMem_DefaultHandler:
        return np.empty(shape, dtype)
    usual = PyDataMem_SetHandler(HANDLER)
    try:
        return np.empty(shape, dtype)
    finally:
        PyDataMem_SetHandler(usual)
