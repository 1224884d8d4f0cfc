# Reading fields and cached entries by their places, since a small call cannot afford names or keys.

from cpython.sequence cimport PySequence_ITEM

from fastidx._model.operands import View as _View


cdef list places(kind, str names):
    return [kind._fields.index(name) for name in names.split()]


cdef inline object field(record, Py_ssize_t place):
    return (<tuple>record)[place]


cdef inline object cached(list table, Py_ssize_t place):
    """Cython's own `table[place]` borrows the entry, which without a GIL another thread could free."""
    return PySequence_ITEM(table, place)


cdef object View = _View
cdef Py_ssize_t VIEW_ARRAY, VIEW_PLACES, VIEW_AXIS, VIEW_AXES, VIEW_DROPS
VIEW_ARRAY, VIEW_PLACES, VIEW_AXIS, VIEW_AXES, VIEW_DROPS = places(View, "array places axis axes drops")
