#include "bindings.h"

namespace millrace::python {
namespace {

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object kind =
        nb::module_::import_("millrace.errors").attr("_class_of")(static_cast<int>(error.code()));
    PyErr_SetObject(kind.ptr(), ToText(error.message()).ptr());
  }
}

}  // namespace

nb::str ToText(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string_view ViewOf(nb::handle text) {
  Py_ssize_t size = 0;
  const char* letters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (letters == nullptr) throw nb::python_error();
  return {letters, static_cast<size_t>(size)};
}

}  // namespace millrace::python

NB_MODULE(_native, module) {
  using namespace millrace::python;
  // A daemon thread, or a traceback, may hold a model until the very end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(Translate);
  ImportNumpy();
  module.attr("version") = MILLRACE_VERSION;
  BindModel(module);
  BindHlo(module);
}
