# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, binding=False
# cython: freethreading_compatible=True
"""A handler for XLA's foreign function interface, which hands its buffers to Python as arrays.

The structs mirror the binary layout of version 0.3 of that interface, so that a build needs no JAX.
"""

import atexit

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t

from fastidx._numpy cimport new_array

cdef extern from *:
    """
    #include <atomic>
    #include <thread>
    #include <unistd.h>

    // Python ends any other thread that asks for the GIL while it exits, which would abort XLA.
    static std::atomic<int> fx_running{0};
    static std::atomic<bool> fx_exiting{false};
    static const pid_t fx_process = getpid();  // a forked child has none of the threads
    static bool fx_enter() { return ++fx_running, !fx_exiting; }
    static void fx_leave() { --fx_running; }
    static void fx_drain() {
      for (fx_exiting = true; fx_running && getpid() == fx_process;) std::this_thread::yield();
    }

    // Python would otherwise make and free a state for XLA's thread at every call.
    static void fx_keep_thread_state() {
      static thread_local bool kept = false;
      if (!kept) kept = true, PyGILState_Ensure();
    }
    """
    bint enter "fx_enter"() noexcept nogil
    void leave "fx_leave"() noexcept nogil
    void drain "fx_drain"() noexcept nogil
    void keep_thread_state "fx_keep_thread_state"() noexcept

cnp.import_array()

cdef enum:
    MAJOR = 0
    MINOR = 3
    ASKS_FOR_METADATA = 1  # a kind of extension
    CANCELLED = 1  # these three are codes of errors
    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8

cdef struct Extension

cdef struct Head:  # of most structs
    size_t size
    Extension* extension

cdef struct Version:
    Head head
    int major, minor

cdef struct Metadata:
    size_t size
    Version version
    unsigned traits

cdef struct Extension:
    size_t size
    int kind
    Extension* next
    Metadata* metadata

cdef struct Failure:
    Head head
    const char* message
    int code

cdef struct Runtime:
    Head head
    Version version
    void* internal
    void* (*make_error)(Failure*) noexcept nogil

cdef struct Buffer:
    Head head
    int dtype
    void* data
    int64_t ndim
    cnp.npy_intp* shape

cdef struct Buffers:
    Head head
    int64_t count
    int* kinds
    Buffer** at

cdef struct Text:
    const char* data
    size_t size

cdef struct Attributes:
    Head head
    int64_t count
    int* kinds
    Text** names
    Text** at  # ours is a single string

cdef struct Frame:
    Head head
    Runtime* runtime
    void* context
    int stage
    Buffers arguments, results
    Attributes attributes

cdef object find_runner = None


cdef object as_array(Buffer* buffer, cnp.dtype dtype, int flags):
    return new_array(dtype, buffer.ndim, buffer.shape, NULL, buffer.data, flags)


cdef void* fail(Frame* frame, const char* message, int code) noexcept nogil:
    cdef Failure failure = Failure(Head(sizeof(Failure), NULL), message, code)
    return frame.runtime.make_error(&failure)


cdef void* run(Frame* frame) noexcept with gil:
    cdef Text* text = frame.attributes.at[0]
    cdef tuple types
    keep_thread_state()
    try:
        runner, result_type, types = find_runner(text.data[: text.size])
        arrays = [as_array(frame.arguments.at[k], types[k], 0) for k in range(frame.arguments.count)]
        runner(as_array(frame.results.at[0], result_type, cnp.NPY_ARRAY_WRITEABLE), arrays)
        return NULL
    except BaseException as error:
        message = f"{type(error).__name__}: {error}".encode()
        return fail(frame, message, RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else INVALID_ARGUMENT)


cdef void* handle(Frame* frame) noexcept nogil:
    cdef Extension* extension = frame.head.extension
    if extension == NULL or extension.kind != ASKS_FOR_METADATA:
        error = run(frame) if enter() else fail(frame, "Python is exiting", CANCELLED)
        leave()
        return error
    extension.metadata.version = Version(Head(sizeof(Version), NULL), MAJOR, MINOR)
    extension.metadata.traits = 0
    return NULL


@atexit.register
def finish():
    with nogil:
        drain()


def handler(find):
    """The capsule to register. `find(text)` gives a function `runner(result, arguments)`, the type of
    the result and those of the arguments, for the one attribute of a call."""
    global find_runner
    find_runner = find
    return PyCapsule_New(<void*>handle, NULL, NULL)
