// The two things that kernels need of Python: its signal handlers, and its exceptions.
#pragma once
#include <Python.h>

#include <new>
#include <stdexcept>

#include "types.h"

namespace fx {

inline unsigned long main_thread = 0;
inline void* bad_index_error = nullptr;

// Runs pending signal handlers, which only the main thread may do.
inline bool interrupted() noexcept {
  if (PyThread_get_thread_ident() != main_thread) return false;
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool raised = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

inline void raise_current() {
  try {
    throw;
  } catch (const Interrupted&) {
    // The handler's exception is already set.
  } catch (const BadIndex&) {
    PyErr_SetString(static_cast<PyObject*>(bad_index_error), "an index is out of range");
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError,
                    "fastidx could not allocate scratch memory. Nothing was written.");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace fx
