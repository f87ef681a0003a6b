// Ops that show tensors to people. A model that holds one has asked for its output.

#include <charconv>
#include <chrono>
#include <cstdio>

#include "base/files.h"
#include "ops/file_access.h"
#include "ops/host_context.h"
#include "ops/pacer.h"
#include "ops/print_listeners.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/text/scanning.h"

namespace millrace::ops {
namespace {

// With the digits that are always right, or else with as many as can matter.
template <typename T>
std::string FloatToText(T value) {
  const std::string brief = fmt::format("{:.{}g}", value, std::numeric_limits<T>::digits10);
  T read = 0;
  std::from_chars(brief.data(), brief.data() + brief.size(), read);
  return read == value ? brief : fmt::format("{:.{}g}", value, std::numeric_limits<T>::max_digits10);
}

// As in C source, though bytes past ASCII stay as they are.
std::string Escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\n\r\t\"'\\";
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<uint8_t>(letter);
    if (const size_t which = kSpecial.find(letter); which != std::string_view::npos) {
      escaped += {'\\', "nrt\"'\\"[which]};
    } else if (byte < ' ' || byte == 0x7f) {
      escaped += fmt::format("\\{:03o}", byte);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return Escaped(tensor.data<TString>()[index]);
  if (dtype == DType::kBool) return std::to_string(tensor.IntAt(index));
  if (dtype == DType::kF64) return FloatToText(tensor.DoubleAt(index));
  return IsFloat(dtype) ? FloatToText(static_cast<float>(tensor.DoubleAt(index)))
                        : ElementToString(tensor, index);
}

// In NumPy's layout, with `edge` items at each end of each axis. It recurses once for each axis.
void AppendNested(std::string& text, const Tensor& tensor, int64_t edge, int depth, Pacer& pacer) {
  pacer.Spend(tensor.rank() + 1);
  if (tensor.rank() == 0) {
    const std::string_view quote = tensor.dtype() == DType::kString ? "\"" : "";
    text.append(quote).append(ElementText(tensor, 0)).append(quote);
    return;
  }
  const std::string gap =
      tensor.rank() == 1 ? " " : std::string(tensor.rank() - 1, '\n') + std::string(depth + 1, ' ');
  const int64_t count = tensor.dim(0);
  text += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) text += gap;
    if (i == edge && count - edge > edge) {
      text += "...";
      i = count - edge - 1;
    } else {
      AppendNested(text, tensor.Row(i), edge, depth + 1, pacer);
    }
  }
  text += ']';
}

Tensor StringFormat(HostContext& op) {
  std::string_view rest = op.attr("template").String();
  const std::string& placeholder = op.attr("placeholder").String();
  std::string text;
  Pacer pacer(op);
  for (int i = 0; i <= op.num_inputs(); ++i) {
    const size_t end = FindText(rest, placeholder);
    Require((end == std::string_view::npos) == (i == op.num_inputs()),
            "the template must have one '{}' for each of the {} inputs", placeholder, op.num_inputs());
    text += rest.substr(0, end);
    if (i == op.num_inputs()) break;
    rest.remove_prefix(end + placeholder.size());
    AppendNested(text, op.Input(i), op.attr("summarize").Int(), 0, pacer);
  }
  return Tensor::String(text);
}

void WriteTo(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

Tensor Print(HostContext& op) {
  const int64_t most_times = op.attr("first_n").Int();
  if (most_times >= 0 && op.Cached<std::atomic<int64_t>>(0)++ >= most_times) return op.Input("input");
  const int64_t most = op.attr("summarize").Int();
  std::string line = op.attr("message").String();
  for (const Tensor& data : op.InputList("data")) {
    const int64_t shown = most < 0 ? data.size() : std::min(most, data.size());
    line += '[';
    for (int64_t i = 0; i < shown; ++i) line += (i > 0 ? " " : "") + ElementText(data, i);
    line += shown < data.size() ? "...]" : "]";
  }
  WriteTo(stderr, line + "\n");
  return op.Input("input");
}

void AppendToFile(const std::string& path, const std::string& text) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "ae"));
  if (file != nullptr) WriteTo(file.get(), text);
  if (file == nullptr || std::ferror(file.get()) != 0) FailOnFile("append to", path);
}

void PrintV2(HostContext& op) {
  const std::string& stream = op.attr("output_stream").String();
  const std::string text = std::string(op.Input("input", 0).item<TString>().view()) + op.attr("end").String();
  if (stream.starts_with(kFileScheme)) {
    return AppendToFile(AllowedPath(op, stream.substr(kFileScheme.size()), Access::kWrite), text);
  }
  const bool is_log = stream == "log(info)" || stream == "log(warning)" || stream == "log(error)";
  Require(
      is_log || stream == "stdout" || stream == "stderr",
      "output_stream must be stdout, stderr, log(info), log(warning), log(error) or file://PATH, got '{}'",
      stream);
  if (!TellPrintListeners(text)) WriteTo(stream == "stdout" ? stdout : stderr, text);
}

Tensor Timestamp(HostContext& /*op*/) {
  return Tensor::Scalar(
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
}

const Registration kOps([](Registry& r) {
  r.Host("StringFormat", StringFormat).Shape(ScalarShape);
  r.Host("Print", Print).Shape(ShapeOfFirstInput);
  r.Host("PrintV2", PrintV2);
  r.Host("Timestamp", Timestamp).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops
