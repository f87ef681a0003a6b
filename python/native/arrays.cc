#include "bindings.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>

#include "cli/conversion.h"
#include "proto/tensor_proto.h"

namespace millrace::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

constexpr std::pair<DType, int> kNumpyTypes[] = {
    {DType::kF32, NPY_FLOAT32},   {DType::kI32, NPY_INT32},       {DType::kI64, NPY_INT64},
    {DType::kF64, NPY_FLOAT64},   {DType::kU8, NPY_UINT8},        {DType::kBool, NPY_BOOL},
    {DType::kI8, NPY_INT8},       {DType::kI16, NPY_INT16},       {DType::kU16, NPY_UINT16},
    {DType::kU32, NPY_UINT32},    {DType::kU64, NPY_UINT64},      {DType::kF16, NPY_FLOAT16},
    {DType::kC64, NPY_COMPLEX64}, {DType::kC128, NPY_COMPLEX128}, {DType::kI64, NPY_LONGLONG},
    {DType::kU64, NPY_ULONGLONG}, {DType::kString, NPY_OBJECT}};

// The module millrace._arrays.
nb::handle conversions;

nb::object Checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

PyArrayObject* Raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
Dims DimsOf(nb::handle array) {
  return std::span<const int64_t>(PyArray_DIMS(Raw(array)), PyArray_NDIM(Raw(array)));
}

// kInvalid unless it is a plain array of numbers.
DType NumberTypeOf(nb::handle value) {
  if (!PyArray_CheckExact(value.ptr())) return DType::kInvalid;
  for (const auto& [dtype, number] : kNumpyTypes) {
    if (number == PyArray_TYPE(Raw(value)) && dtype != DType::kString) return dtype;
  }
  return DType::kInvalid;
}

// The array itself if it is row-major, aligned and in the machine's byte order, and otherwise a copy.
nb::object Dense(nb::handle array) {
  if (PyArray_ISCARRAY_RO(Raw(array))) return nb::borrow(array);
  return Checked(PyArray_FROM_OTF(array.ptr(), PyArray_TYPE(Raw(array)), NPY_ARRAY_CARRAY_RO));
}

void DropArray(void* /*data*/, size_t /*bytes*/, void* array) {
  const nb::gil_scoped_acquire gil;
  Py_DECREF(static_cast<PyObject*>(array));
}

Tensor BorrowNumbers(nb::handle numbers) {
  const DType dtype = NumberTypeOf(numbers);
  Require(dtype != DType::kInvalid, "TensorFlow has no dtype like this array's; convert it with astype");
  nb::object array = Dense(numbers);
  Dims dims = DimsOf(array);
  const size_t bytes = ElementCount(dims) * ElementSize(dtype);
  Buffer buffer = Buffer::Adopt(PyArray_DATA(Raw(array)), bytes, DropArray, array.ptr());
  array.release();
  Tensor tensor(dtype, std::move(dims), std::move(buffer));
  // A view of bytes as bools may hold any number.
  if (dtype != DType::kBool) return tensor;
  const std::span<const std::byte> flags(tensor.bytes(), bytes);
  if (std::ranges::any_of(flags, [](std::byte flag) { return flag > std::byte{1}; })) {
    tensor = tensor.Clone();
    NormalizeBools(tensor);
  }
  return tensor;
}

Tensor CopyStrings(nb::handle objects) {
  const nb::object array = Dense(objects);
  const Tensor tensor(DType::kString, DimsOf(array));
  PyObject** next = static_cast<PyObject**>(PyArray_DATA(Raw(array)));
  for (TString& text : tensor.values<TString>()) {
    const nb::handle item = *next++;
    if (nb::isinstance<nb::bytes>(item)) {
      const auto bytes = nb::borrow<nb::bytes>(item);
      text = std::string_view(bytes.c_str(), bytes.size());
    } else if (nb::isinstance<nb::str>(item)) {
      text = ViewOf(item);
    } else {
      Fail(Code::kInvalidArgument, "it takes str or bytes, or even lists of them, but was given {}",
           ViewOf(nb::inst_name(item)));
    }
  }
  return tensor;
}

// Whatever is no array of numbers is rare or slow anyway, and so is left to Python.
nb::object Convert(const char* function, nb::handle value) { return conversions.attr(function)(value); }

}  // namespace

void ImportNumpy() {
  if (_import_array() < 0) throw nb::python_error();
  conversions = nb::module_::import_("millrace._arrays").release();
}

Tensor ToTensor(nb::handle value, DType dtype) {
  if (dtype == DType::kString) return CopyStrings(Convert("as_objects", value));
  if (NumberTypeOf(value) != DType::kInvalid) return cli::Converted(BorrowNumbers(value), dtype);
  const Tensor numbers = BorrowNumbers(Convert("as_numbers", value));
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value))
    cli::RequireExactLiterals(numbers, dtype);
  return cli::Converted(numbers, dtype);
}

nb::object ToArray(Tensor tensor) {
  // Up to here NumPy has blocks at hand, and a copy costs less than an owner for ours.
  constexpr size_t kMostCopiedBytes = 1024;
  tensor.MoveToHost();
  if (tensor.dtype() == DType::kBF16) tensor = tensor.ConvertedTo(DType::kF32);
  const auto* type =
      std::ranges::find(kNumpyTypes, StorageType(tensor.dtype()), [](const auto& t) { return t.first; });
  if (type == std::end(kNumpyTypes))
    Fail(Code::kUnimplemented, "NumPy cannot hold a {} tensor", tensor.dtype());

  if (tensor.dtype() != DType::kString && tensor.byte_size() > kMostCopiedBytes && tensor.is_unique()) {
    nb::object array =
        Checked(PyArray_SimpleNewFromData(tensor.rank(), tensor.dims().data(), type->second, tensor.bytes()));
    nb::capsule owner(new Buffer(tensor.buffer()),
                      [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
    if (PyArray_SetBaseObject(Raw(array), owner.release().ptr()) < 0) throw nb::python_error();
    return array;
  }
  nb::object array = Checked(PyArray_SimpleNew(tensor.rank(), tensor.dims().data(), type->second));
  if (tensor.dtype() == DType::kString) {
    PyObject** next = static_cast<PyObject**>(PyArray_DATA(Raw(array)));
    for (const TString& text : tensor.values<TString>())
      *next++ = nb::bytes(text.data(), text.size()).release().ptr();
  } else if (tensor.size() > 0) {
    std::memcpy(PyArray_DATA(Raw(array)), tensor.bytes(), tensor.byte_size());
  }
  return array;
}

nb::tuple Describe(DType dtype, const PartialShape& shape) {
  if (!shape) return nb::make_tuple(ToText(ToString(dtype)), nb::none());
  nb::list sizes;
  for (const int64_t size : *shape) size == kUnknownDim ? sizes.append(nb::none()) : sizes.append(size);
  return nb::make_tuple(ToText(ToString(dtype)), nb::tuple(sizes));
}

}  // namespace millrace::python
