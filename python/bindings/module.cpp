// The module's entry point, and the translation of errors.

#include <vector>

#include "binding.h"
#include "voxnear/error.h"

namespace voxnear::python {
namespace {

std::vector<void (*)(nb::module_&)>& sections() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

// Messages quote paths and names, which need not be UTF-8.
nb::object message_of(const Error& error) {
  return nb::steal(PyUnicode_DecodeFSDefault(error.what()));
}

struct OwnErrors {
  nb::handle device;
  nb::handle format;
};

void translate(const std::exception_ptr& pending, void* payload) {
  const auto& own = *static_cast<const OwnErrors*>(payload);
  const auto raise = [](nb::handle type, const Error& error) {
    PyErr_SetObject(type.ptr(), message_of(error).ptr());
  };
  try {
    std::rethrow_exception(pending);
  } catch (const FormatError& error) {
    raise(own.format, error);
  } catch (const ValueError& error) {
    raise(PyExc_ValueError, error);
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error);
  } catch (const MemoryError& error) {
    raise(PyExc_MemoryError, error);
  } catch (const DeviceError& error) {
    raise(own.device, error);
  } catch (const FileError& error) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code(), message_of(error)).ptr());
  }
}

nb::handle add_error(nb::module_& module, const char* name, const char* doc, nb::handle base) {
  const auto full_name = nb::str("{}.{}").format(module.attr("__name__"), name);
  const nb::handle type = PyErr_NewExceptionWithDoc(full_name.c_str(), doc, base.ptr(), nullptr);
  module.attr(name) = type;
  return type;
}

}  // namespace

Section::Section(void (*bind)(nb::module_&)) noexcept { sections().push_back(bind); }

}  // namespace voxnear::python

NB_MODULE(_core, module) {
  using namespace voxnear::python;
  nb::set_leak_warnings(false);  // arrays held by other libraries may outlive the interpreter
  static OwnErrors own;
  own.device =
      add_error(module, "DeviceError", "A device is absent, lacks a feature, or reported a fault.",
                PyExc_RuntimeError);
  own.format = add_error(module, "FormatError", "A file or buffer is cut, corrupt or unsupported.",
                         PyExc_ValueError);
  nb::register_exception_translator(translate, &own);
  module.attr("version") = VOXNEAR_VERSION;
  for (const auto bind : sections()) bind(module);
}
