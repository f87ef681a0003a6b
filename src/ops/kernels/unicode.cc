// Ops that take strings as Unicode. UTF-8 and ASCII are handled here; ICU is opened for the rest.

#include <unicode/ucasemap.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/uscript.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "base/utf8.h"
#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/lazy_library.h"
#include "ops/registry.h"

#define ICU(function) MILLRACE_LAZY("libicuuc.so." U_ICU_VERSION_SHORT, function)

namespace millrace::ops {
namespace {

constexpr UChar32 kMalformed = -1;

// What to do with a character that is not valid.
class ErrorPolicy {
 public:
  ErrorPolicy(const HostContext& op, bool strict_replaces_controls)
      : errors_(op.attr("errors").String()),
        strict_replaces_controls_(strict_replaces_controls),
        replacement_(op.attr("replacement_char").Int()),
        bans_controls_(op.attr_or("replace_control_characters", false).Bool()) {
    Require(replacement_ >= 0 && replacement_ <= UCHAR_MAX_VALUE, "replacement_char {} is not a code point",
            replacement_);
  }

  // Returns kMalformed for a character to leave out.
  UChar32 Apply(UChar32 character) const {
    if (character >= (bans_controls_ ? ' ' : 0)) return character;
    Require(errors_ != "strict" || (character >= 0 && strict_replaces_controls_),
            "the input holds a character that is not valid, and errors is 'strict'");
    return errors_ == "ignore" ? kMalformed : static_cast<UChar32>(replacement_);
  }

 private:
  std::string_view errors_;
  bool strict_replaces_controls_;
  int64_t replacement_;
  bool bans_controls_;
};

class Decoder {
 public:
  Decoder(const HostContext& op, bool strict_replaces_controls) : policy_(op, strict_replaces_controls) {
    const std::string& encoding = op.attr("input_encoding").String();
    if (encoding == "UTF-8" || encoding == "utf-8" || encoding == "UTF8" || encoding == "utf8") return;
    UErrorCode status = U_ZERO_ERROR;
    // ICU looks for a file of that name.
    if (encoding.find('/') == std::string::npos) converter_.reset(ICU(ucnv_open)(encoding.c_str(), &status));
    Require(converter_ != nullptr && !encoding.empty(), "input_encoding '{}' is unknown", encoding);
    ICU(ucnv_setToUCallBack)
    (converter_.get(), ICU(UCNV_TO_U_CALLBACK_STOP), nullptr, nullptr, nullptr, &status);
  }

  // Calls visit(character, its first byte).
  template <typename Visit>
  void ForEach(std::string_view text, const Visit& visit) const {
    if (converter_ != nullptr) ICU(ucnv_reset)(converter_.get());
    for (int64_t position = 0; position < std::ssize(text);) {
      const int64_t start = position;
      const UChar32 character = policy_.Apply(Next(text, position));
      if (character != kMalformed) visit(character, start);
    }
  }

 private:
  UChar32 Next(std::string_view text, int64_t& position) const {
    UChar32 character = kMalformed;
    if (converter_ == nullptr) {
      U8_NEXT(text.data(), position, std::ssize(text), character);
      return character;
    }
    UErrorCode status = U_ZERO_ERROR;
    const char* next = text.data() + position;
    character = ICU(ucnv_getNextUChar)(converter_.get(), &next, text.end(), &status);
    position = std::max(position + (U_FAILURE(status) ? 1 : 0), next - text.data());
    return U_FAILURE(status) ? kMalformed : character;
  }

  struct Close {
    void operator()(UConverter* converter) const { ICU(ucnv_close)(converter); }
  };

  ErrorPolicy policy_;
  std::unique_ptr<UConverter, Close> converter_;
};

void AppendBigEndian(std::string& text, uint32_t unit, int bytes) {
  while (bytes-- > 0) text += static_cast<char>(unit >> (8 * bytes));
}

void AppendCharacter(std::string& text, UChar32 character, std::string_view encoding) {
  if (encoding == "UTF-8") {
    AppendUtf8(text, character);
  } else if (encoding == "UTF-32-BE") {
    AppendBigEndian(text, character, 4);
  } else if (U_IS_BMP(character)) {
    AppendBigEndian(text, character, 2);
  } else {
    AppendBigEndian(text, static_cast<uint32_t>(U16_LEAD(character)) << 16 | U16_TRAIL(character), 4);
  }
}

std::vector<Tensor> UnicodeDecode(HostContext& op) {
  const Decoder decoder(op, /*strict_replaces_controls=*/true);
  Dims splits = {0};
  std::vector<int32_t> characters;
  Dims starts;
  for (const TString& text : op.Input("input").values<TString>()) {
    decoder.ForEach(text, [&](UChar32 character, int64_t start) {
      characters.push_back(character);
      if (op.num_outputs() > 2) starts.push_back(start);
    });
    splits.push_back(std::ssize(characters));
  }
  return {IntVector(splits, op.output_dtype(0)), Tensor::Vector(characters), IntVector(starts)};
}

Tensor UnicodeEncode(HostContext& op) {
  const Tensor& characters = op.Input("input_values", 1);
  const Dims splits = CheckedRowSplits(op.Input("input_splits"), characters.size()).ToInts();
  const ErrorPolicy policy(op, /*strict_replaces_controls=*/false);
  const std::string& encoding = op.attr("output_encoding").String();
  const Tensor output(DType::kString, {std::ssize(splits) - 1});
  std::string text;
  for (int64_t row = 0; row < output.size(); ++row) {
    text.clear();
    for (const UChar32 given :
         characters.values<int32_t>().subspan(splits[row], splits[row + 1] - splits[row])) {
      const UChar32 character = policy.Apply(U_IS_UNICODE_CHAR(given) ? given : kMalformed);
      if (character != kMalformed) AppendCharacter(text, character, encoding);
    }
    output.data<TString>()[row] = text;
  }
  return output;
}

Tensor UnicodeTranscode(HostContext& op) {
  const Decoder decoder(op, /*strict_replaces_controls=*/false);
  const std::string& encoding = op.attr("output_encoding").String();
  return MapStrings<TString>(op.Input("input"), [&](std::string_view text) {
    std::string encoded;
    decoder.ForEach(
        text, [&](UChar32 character, int64_t /*start*/) { AppendCharacter(encoded, character, encoding); });
    return encoded;
  });
}

Tensor UnicodeScript(HostContext& op) {
  const Tensor scripts = op.Input("input").Clone();
  for (int32_t& character : scripts.values<int32_t>()) {
    UErrorCode status = U_ZERO_ERROR;
    character = ICU(uscript_getScript)(character, &status);
  }
  return scripts;
}

// By Unicode's rules for no particular language.
std::string WithUnicodeCase(std::string_view text, bool upper) {
  UErrorCode status = U_ZERO_ERROR;
  static const UCaseMap* const rules = ICU(ucasemap_open)("", 0, &status);
  // No character's other case is more than three times as long.
  Require(text.size() <= INT32_MAX / 3, "a string of {} bytes is too long to change its case", text.size());
  std::string changed(3 * text.size(), '\0');
  const auto change = upper ? ICU(ucasemap_utf8ToUpper) : ICU(ucasemap_utf8ToLower);
  changed.resize(change(rules, changed.data(), static_cast<int32_t>(changed.size()), text.data(),
                        static_cast<int32_t>(text.size()), &status));
  Invariant(U_SUCCESS(status) != 0, "ICU changes the case of any text");
  return changed;
}

Tensor ChangeCase(HostContext& op) {
  const bool upper = op.op_name() == "StringUpper";
  const std::string& encoding = op.attr("encoding").String();
  Require(encoding.empty() || encoding == "utf-8", "encoding must be '' or 'utf-8', got '{}'", encoding);
  const char first = upper ? 'a' : 'A';
  std::string changed;
  return MapStrings<TString>(op.Input("input"), [&](std::string_view text) -> std::string_view {
    if (!encoding.empty() &&
        std::any_of(text.begin(), text.end(), [](char byte) { return (byte & 0x80) != 0; })) {
      return changed = WithUnicodeCase(text, upper);
    }
    changed = text;
    for (char& letter : changed) letter ^= letter >= first && letter < first + 26 ? 'a' ^ 'A' : 0;
    return changed;
  });
}

const Registration kOps([](Registry& r) {
  r.Host({"UnicodeDecode", "UnicodeDecodeWithOffsets"}, UnicodeDecode).Shape(VectorShape);
  r.Host("UnicodeEncode", UnicodeEncode).Shape(VectorShape);
  r.Host("UnicodeTranscode", UnicodeTranscode).Shape(ShapeOfFirstInput);
  r.Host("UnicodeScript", UnicodeScript).Shape(ShapeOfFirstInput);
  r.Host({"StringLower", "StringUpper"}, ChangeCase).Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops
