// Ops with which a graph adapts to the device and the layout that it runs in.

#include <algorithm>

#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Keras picks a recurrent layer's implementation with this. One past the end is the default.
Value DeviceIndex(OpContext& op) {
  const std::vector<std::string>& names = op.attr("device_names").Strings();
  return op.builder().Full(DType::kI32, {},
                           std::find(names.begin(), names.end(), kCpuDevice) - names.begin());
}

// Where each letter of `wanted` stands in `format`.
Value Positions(const OpContext& op, const std::string& wanted, const std::string& format) {
  Dims positions;
  for (const char letter : wanted) positions.push_back(static_cast<int64_t>(format.find(letter)));
  Require(wanted.size() == format.size() && OtherAxes(positions, std::ssize(format)).empty(),
          "the formats {} and {} must be permutations of each other", wanted, format);
  return op.builder().Ints(op.output_dtype(), positions);
}

Value DataFormatDimMap(OpContext& op) {
  const Value table = Positions(op, op.attr("src_format").String(), op.attr("dst_format").String());
  Require(table.size() == 4 || table.size() == 5, "a format has 4 or 5 letters, not {}", table.size());
  return Gather(table, (op.Input("x") % table.size() + table.size()) % table.size());
}

Value DataFormatVecPermute(OpContext& op) {
  const Value x = op.Input("x");
  std::string source = op.attr("src_format").String();
  std::string destination = op.attr("dst_format").String();
  Require(x.rank() == 1 || (x.rank() == 2 && x.dim(1) == 2),
          "x must be a vector or have 2 columns, got shape {}", x.partial_dims());
  if (x.dim(0) + 2 == std::ssize(source)) {
    for (std::string* format : {&source, &destination}) {
      std::erase_if(*format, [](char letter) { return letter == 'N' || letter == 'C'; });
    }
  }
  Require(x.dim(0) == std::ssize(source), "x has {} rows, which does not fit the format {}", x.dim(0),
          source);
  return Gather(x, Positions(op, destination, source));
}

const Registration kOps([](Registry& r) {
  r.Lower("DeviceIndex", DeviceIndex);
  r.Lower("DataFormatDimMap", DataFormatDimMap);
  r.Lower("DataFormatVecPermute", DataFormatVecPermute);
});

}  // namespace
}  // namespace millrace::ops
