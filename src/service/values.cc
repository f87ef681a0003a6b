#include <cstring>

#include "hlo/import.h"
#include "service/internals.h"

// Shapes, literals and computations.

namespace millrace::service {

void RethrowAsStatus() {
  try {
    throw;
  } catch (const StatusError&) {
    throw;
  } catch (...) {
    const Error error = CurrentError();
    throw StatusError(static_cast<StatusCode>(error.code()), error.message());
  }
}

DType ToDType(ElementType type) {
  Require(kPlain.Has(static_cast<DType>(type)), "{} is not the element type of an array",
          static_cast<int>(type));
  return static_cast<DType>(type);
}

Dims ToSizes(const Ints& sizes) {
  ElementCount(sizes);
  return ToDims(sizes);
}

hlo::Shape FromPublic(const Shape& shape) {
  if (!shape.is_tuple()) return ir::Type{ToDType(shape.type), ToSizes(shape.dims)};
  std::vector<hlo::Shape> elements;
  for (const Shape& element : shape.elements) elements.push_back(FromPublic(element));
  return hlo::Shape::Tuple(std::move(elements));
}

Shape ToPublic(const hlo::Shape& shape) {
  if (!shape.is_tuple()) {
    const ir::Type& type = shape.leaf();
    return {static_cast<ElementType>(type.dtype), Ints(type.dims.begin(), type.dims.end())};
  }
  Shape tuple;
  for (const hlo::Shape& element : shape.elements()) tuple.elements.push_back(ToPublic(element));
  return tuple;
}

hlo::Shape ShapeOf(const Buffers& buffers) { return buffers.Map<ir::Type>(ir::TypeOf); }

Shape Shape::Tuple(std::vector<Shape> elements) {
  Shape tuple;
  tuple.elements = std::move(elements);
  return tuple;
}

std::string Shape::ToString() const {
  return Guarded([&] { return hlo::ToString(FromPublic(*this)); });
}

bool operator==(const Shape& a, const Shape& b) {
  return a.type == b.type && a.dims == b.dims && a.elements == b.elements;
}

Literal::Literal() : Literal(Tuple({})) {}

Literal::Literal(const Shape& array, const void* bytes, size_t byte_count)
    : Literal(Guarded([&] {
        const ir::Type type = FromPublic(array).leaf();
        const size_t needed = CheckedProduct(type.size(), ElementSize(type.dtype));
        Require(byte_count == needed, "{} takes {} bytes, got {}", type, needed, byte_count);
        Require(bytes != nullptr || needed == 0, "the bytes of a literal are null");
        const bool is_bool = type.dtype == DType::kBool;
        const Tensor tensor(is_bool ? DType::kU8 : type.dtype, type.dims);
        if (needed > 0) std::memcpy(tensor.bytes(), bytes, needed);
        // Kernels rely on a bool being 0 or 1.
        return ToLiteral(is_bool ? tensor.ConvertedTo(type.dtype) : tensor);
      })) {}

Literal Literal::Tuple(const std::vector<Literal>& elements) {
  return Guarded([&] {
    std::vector<Buffers> buffers;
    for (const Literal& element : elements) buffers.push_back(BuffersOf(element));
    return ToLiteral(Buffers::Tuple(std::move(buffers)));
  });
}

Shape Literal::shape() const {
  return Guarded([&] { return ToPublic(ShapeOf(BuffersOf(*this))); });
}

Literal Literal::element(int64_t index) const {
  return Guarded([&] { return ToLiteral(BuffersOf(*this).element(index)); });
}

int64_t Literal::size() const {
  return Guarded([&] { return BuffersOf(*this).leaf().size(); });
}

const void* Literal::bytes() const {
  return Guarded([&] { return BuffersOf(*this).leaf().bytes(); });
}

const void* Literal::BytesOfType(ElementType type) const {
  return Guarded([&] {
    const Tensor& tensor = BuffersOf(*this).leaf();
    Require(tensor.dtype() == ToDType(type), "the literal holds {}, not {}", tensor.dtype(), ToDType(type));
    return tensor.bytes();
  });
}

Computation Computation::FromHlo(std::string_view text, int replicas) {
  return Guarded([&] { return Internals::Make<Computation>(hlo::Import(text, replicas)); });
}

std::vector<Shape> Computation::parameter_shapes() const {
  std::vector<Shape> shapes;
  for (const hlo::Shape& parameter : FunctionOf(*this)->parameters) shapes.push_back(ToPublic(parameter));
  return shapes;
}

Shape Computation::result_shape() const { return ToPublic(FunctionOf(*this)->result); }

}  // namespace millrace::service
