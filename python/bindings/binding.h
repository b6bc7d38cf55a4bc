#pragma once

// What every file of bindings shares. The bindings are thin: the Python package puts arrays into
// the form that these casters take, and turns results back (see voxnear/_call.py).

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "voxnear/array.h"
#include "voxnear/stream.h"

namespace nb = nanobind;

namespace voxnear::python {

/// Releases the GIL for a scope.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  // Once the interpreter is exiting, Python before 3.14 ends a daemon thread here by unwinding it,
  // which in a destructor would abort the process. The thread sleeps until the exit instead.
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

/// Releases the GIL while the bound function runs. Arguments and results are converted with it
/// held.
using WithoutGil = nb::call_guard<ReleasedGil>;

/// At namespace scope, has `bind` run when the module is imported. Each file has one, for a whole
/// family of calls, because every file costs seconds of nanobind to compile.
struct Section {
  explicit Section(void (*bind)(nb::module_&)) noexcept;
};

/// Imports a buffer, a DLPack capsule or a DLPack producer, which `holder` then keeps alive.
/// Returns false unless it is contiguous, of a known type, and on a known kind of device.
bool import_array(nb::handle source, nb::ndarray<nb::ro>& holder, AnyView& view) noexcept;

}  // namespace voxnear::python

namespace nanobind::detail {

/// An array argument: a NumPy array or an `Array`.
template <>
struct type_caster<voxnear::AnyView> {
  NB_TYPE_CASTER(voxnear::AnyView, const_name("object"))

  // The argument itself keeps the memory alive, so the import can end here.
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    ndarray<ro> imported;
    return voxnear::python::import_array(source, imported, value);
  }
};

/// A typed result, which Python sees as an `Array`.
template <class T>
struct type_caster<voxnear::Array<T>> {
  NB_TYPE_CASTER(voxnear::Array<T>, make_caster<voxnear::AnyArray>::Name)

  static handle from_cpp(const voxnear::Array<T>& array, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    return make_caster<voxnear::AnyArray>::from_cpp(voxnear::AnyArray(array), rv_policy::move,
                                                    cleanup);
  }
};

}  // namespace nanobind::detail
