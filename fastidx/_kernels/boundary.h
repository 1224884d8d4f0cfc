// What joins the kernels to Python: its signal handlers, its exceptions, and room for arguments.
#pragma once
#include <Python.h>

#include <new>
#include <stdexcept>
#include <vector>

#include "types.h"

namespace fx {

// Room to describe the arrays of an index. The usual few need no allocation.
class IndexTerms {
 public:
  Array* room_for(int count) {
    if (count <= kFew) return few_;
    many_.resize(count);
    return many_.data();
  }

 private:
  static constexpr int kFew = 2;
  Array few_[kFew];
  std::vector<Array> many_;
};

inline unsigned long main_thread = 0;
inline void *bad_index_error = nullptr, *slow_pass_error = nullptr;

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
  } catch (const NeedsSlowPass&) {
    PyErr_SetNone(static_cast<PyObject*>(slow_pass_error));
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError,
                    "fastidx could not allocate scratch memory. Nothing was written.");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace fx
