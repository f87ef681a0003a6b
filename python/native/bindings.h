#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "base/function_ref.h"
#include "base/tensor.h"
#include "proto/config_proto.h"

// millrace._native, which holds the path of a call. The classes that users see are in Python, around these.

namespace millrace::python {

namespace nb = nanobind;

void BindModel(nb::module_& module);
void BindHlo(nb::module_& module);

// Names and messages come from models, and may be any bytes.
nb::str ToText(std::string_view text);
// It lasts as long as the str does.
std::string_view ViewOf(nb::handle text);

void ImportNumpy();
// Shares the memory of an array that has the dtype and the layout already. Throws INVALID_ARGUMENT where a
// conversion would do more than round a float.
Tensor ToTensor(nb::handle value, DType dtype);
// The array never shares its memory with a tensor that someone else still holds.
nb::object ToArray(Tensor tensor);
// (dtype's name, shape), with None for what is unknown.
nb::tuple Describe(DType dtype, const PartialShape& shape);

// Calls `run` without the GIL. On the main thread, Ctrl-C cancels the runs that take these options.
void RunInterruptibly(FunctionRef<void(const RunOptions& options)> run);

}  // namespace millrace::python
