# Reading a NamedTuple's field by its place, which a small call cannot afford to look up by name.

cdef list places(kind, str names):
    return [kind._fields.index(name) for name in names.split()]


cdef inline object field(record, Py_ssize_t place):
    return (<tuple>record)[place]
