# Reading a NamedTuple's field by its place, which a small call cannot afford to look up by name.

from fastidx._arrays.operands import View as _View


cdef list places(kind, str names):
    return [kind._fields.index(name) for name in names.split()]


cdef inline object field(record, Py_ssize_t place):
    return (<tuple>record)[place]


cdef object View = _View
cdef Py_ssize_t VIEW_ARRAY, VIEW_PLACES, VIEW_AXIS, VIEW_AXES, VIEW_DROPS
VIEW_ARRAY, VIEW_PLACES, VIEW_AXIS, VIEW_AXES, VIEW_DROPS = places(View, "array places axis axes drops")
