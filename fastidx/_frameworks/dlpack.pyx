# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""A tensor's pointer, shape and strides, in the header of a NumPy or CuPy array, for the length of one call.

`Tensor.numpy` and `cupy.from_dlpack` take five times as long or more, and the first forbids resizing the
tensor for good. These headers forbid nothing, so they must not outlive the call: a later `resize_` may free
their memory.

The structs mirror the binary layout of DLPack's C exchange interface, so that a build needs no PyTorch.
Older releases of PyTorch lack that interface, and their tensors are asked for each field.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastidx._numpy cimport new_array

import numpy as np

from fastidx._cpu import NOTE_TENSOR

cnp.import_array()

ctypedef void (*Note)() noexcept
cdef Note note_tensor = <Note>PyCapsule_GetPointer(NOTE_TENSOR, NULL)

cdef enum:
    MAJOR = 1  # the version of this layout
    CPU = 1
    CUDA = 2

cdef enum:  # the codes of types
    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2
    COMPLEX = 5
    BOOL = 6

cdef struct Tensor:
    char* data
    int32_t device, device_number, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in items
    uint64_t offset

cdef struct Exchange:
    uint32_t major, minor
    void* unused[4]
    int (*describe)(PyObject*, Tensor*) noexcept

# By code and bits.
cdef dict TYPES = {
    code << 8 | 8 * np.dtype(letter).itemsize: np.dtype(letter)
    for code, letters in ((SIGNED, "bhil"), (UNSIGNED, "BHIL"), (FLOAT, "efd"), (COMPLEX, "FD"), (BOOL, "?"))
    for letter in letters
}


@cython.final
cdef class Borrower:
    """Takes the plain tensors and the parameters of the module `torch`."""
    cdef const Exchange* exchange
    cdef object tensor_class, parameter_class, is_grad_enabled, strided
    cdef object unowned_memory, memory_pointer, cupy_array  # CuPy's classes, from the first CUDA tensor on
    cdef dict codes  # the keys of TYPES, by PyTorch's types

    def __cinit__(self, torch):
        capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        if capsule is not None:
            self.exchange = <const Exchange*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        self.tensor_class, self.parameter_class = torch.Tensor, torch.nn.Parameter
        self.is_grad_enabled, self.strided = torch.is_grad_enabled, torch.strided
        self.codes = {getattr(torch, dtype.name): key for key, dtype in TYPES.items()}

    cdef bint ask(self, tensor, Tensor* t) except -1:
        """Describe a dense tensor. `t` has room for its shape and its strides."""
        cdef int key = self.codes.get(tensor.dtype, -1)
        cdef int device = CPU if tensor.is_cpu else CUDA if tensor.is_cuda else 0
        if key < 0 or not device or tensor.layout is not self.strided or tensor.is_nested or tensor.ndim > 64:
            return False
        try:
            t.data = <char*><size_t>tensor.data_ptr()
        except RuntimeError:  # it has no memory of its own
            return False
        t.device, t.ndim, t.code, t.bits, t.lanes, t.offset = device, tensor.ndim, key >> 8, key & 255, 1, 0
        t.device_number = tensor.get_device()
        shape, strides = tensor.shape, tensor.stride()
        for d in range(t.ndim):
            t.shape[d], t.strides[d] = shape[d], strides[d]
        return True

    cdef object on_gpu(self, tensor, Tensor* t, dtype, cnp.npy_intp* strides, bint is_empty):
        cdef int64_t size = t.bits >> 3
        if self.cupy_array is None:
            import cupy

            self.unowned_memory, self.memory_pointer = cupy.cuda.UnownedMemory, cupy.cuda.MemoryPointer
            self.cupy_array = cupy.ndarray
        for d in range(t.ndim):  # no stride of a tensor is negative
            size += (t.shape[d] - 1) * strides[d]
        memory = self.unowned_memory(<size_t>t.data + t.offset, 0 if is_empty else size, tensor, t.device_number)
        shape = tuple([t.shape[d] for d in range(t.ndim)])
        steps = None if is_empty or tensor.is_contiguous() else tuple([strides[d] for d in range(t.ndim)])
        return self.cupy_array(shape, dtype, self.memory_pointer(memory, 0), steps)

    cpdef object array(self, tensor):
        """An array on a tensor's memory; None unless that is dense and of a type of NumPy's."""
        cdef Tensor t
        cdef cnp.npy_intp lengths[64]
        cdef cnp.npy_intp strides[64]
        cdef int64_t asked[128]
        cdef bint is_empty = False
        if self.exchange == NULL or self.exchange.major != MAJOR:
            t.shape, t.strides = asked, asked + 64
            if not self.ask(tensor, &t):
                return None
        elif self.exchange.describe(<PyObject*>tensor, &t):  # it is sparse, nested or quantized
            PyErr_Clear()
            return None
        dtype = TYPES.get(t.code << 8 | t.bits)
        if dtype is None or t.device not in (CPU, CUDA) or t.lanes != 1 or t.ndim > 64:
            return None
        for d in range(t.ndim):
            lengths[d], strides[d] = t.shape[d], t.strides[d] * (t.bits >> 3)
            is_empty |= lengths[d] == 0
        if not is_empty and (t.data == NULL or tensor.is_neg() or (t.code == COMPLEX and tensor.is_conj())):
            return None
        if t.device == CUDA:
            return self.on_gpu(tensor, &t, dtype, strides, is_empty)
        if is_empty:
            return new_array(dtype, t.ndim, lengths, NULL, NULL, 0)
        note_tensor()
        array = new_array(dtype, t.ndim, lengths, strides, t.data + t.offset, cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(array, tensor.untyped_storage())
        return array

    def arrays(self, tuple operands, /):
        """The operands, with an array for each tensor.

        It is None if a gradient is wanted, or if any operand is unusual: anything but None, a
        number, or a dense tensor of a common type.
        """
        cdef tuple arrays = PyTuple_New(len(operands))
        for role in range(len(operands)):
            x = operands[role]
            if type(x) is self.tensor_class or type(x) is self.parameter_class:
                x = None if x.requires_grad and self.is_grad_enabled() else self.array(x)
                if x is None:
                    return None
            elif not (x is None or x is True or type(x) is float or type(x) is int):
                return None
            Py_INCREF(x)
            PyTuple_SET_ITEM(arrays, role, x)
        return arrays
