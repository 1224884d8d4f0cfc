# The part of NumPy's C interface that its own declarations for Cython leave out.

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, PyObject*)
    PyObject PyArray_Type
    enum: NPY_HALF
    enum: NPY_USERDEF


cdef inline object new_array(cnp.dtype dtype, int ndim, cnp.npy_intp* lengths, cnp.npy_intp* strides, void* data, int flags):
    """An array on `data`, or on new memory if that is null. Null `strides` mean C order."""
    Py_INCREF(dtype)  # which NumPy takes over
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, lengths, strides, data, flags, NULL)
