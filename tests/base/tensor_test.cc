#include "base/tensor.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <set>

#include "support/errors.h"

namespace millrace {
namespace {

using namespace millrace::testing;

const std::string kLongText(100, 'x');

TEST(Tensor, ViewsShareAndClonesDoNot) {
  const Tensor matrix = Tensor::Of<int32_t>({3, 2}, {0, 1, 2, 3, 4, 5});
  EXPECT_TRUE(matrix.is_unique());
  const Tensor row = matrix.Row(1);
  const Tensor clone = matrix.Clone();
  EXPECT_FALSE(matrix.is_unique());
  row.data<int32_t>()[0] = 9;
  EXPECT_EQ(Summarize(matrix), "[0 1 9 3 4 5]");
  EXPECT_EQ(Summarize(clone, 3), "[0 1 2 ...]");
  EXPECT_EQ(matrix.Rows(3, 3).dims(), (Dims{0, 2}));
  EXPECT_EQ(std::bit_cast<uintptr_t>(clone.bytes()) % kBufferAlignment, 0);
}

TEST(Tensor, RefusesWhatWouldLeaveItsMemory) {
  const Tensor vector = Tensor::Zeros(DType::kF32, {4});
  EXPECT_TRUE(IsInvalid("float32", [&] { vector.data<double>(); }));
  EXPECT_TRUE(IsInvalid("reshape", [&] { vector.Reshaped({5}); }));
  EXPECT_TRUE(IsInvalid("rows", [&] { vector.Row(4); }));
  EXPECT_TRUE(IsInvalid("element", [&] { vector.IntAt(-1); }));
  EXPECT_TRUE(IsInvalid("copy", [&] { vector.CopyFrom(2, vector, 0, 3); }));
  EXPECT_TRUE(IsInvalid("too few", [&] { vector.Bitcast(DType::kF64, {4}); }));
  EXPECT_TRUE(IsInvalid("negative", [] { Tensor(DType::kF32, {2, -1}); }));
  EXPECT_TRUE(
      FailsWith(Code::kResourceExhausted, "allocate", [] { Tensor(DType::kF64, {int64_t{1} << 62}); }));
}

TEST(Tensor, ReleasesAdoptedMemoryOnce) {
  float elements[2] = {1, 2};
  int releases = 0;
  const auto release = [](void* /*data*/, size_t /*bytes*/, void* count) { ++*static_cast<int*>(count); };
  Tensor row = Tensor(DType::kF32, {2}, Buffer::Adopt(elements, sizeof(elements), release, &releases)).Row(1);
  EXPECT_EQ(row.item<float>(), 2);
  EXPECT_FALSE(row.is_unique());
  EXPECT_EQ(releases, 0);
  row = {};
  EXPECT_EQ(releases, 1);
}

TEST(Tensor, OwnsItsObjects) {
  const auto object = std::make_shared<Object>();
  Tensor clone = Tensor::Holding(DType::kVariant, object).Clone();
  EXPECT_EQ(object.use_count(), 2);
  clone = {};
  EXPECT_EQ(object.use_count(), 1);
}

TEST(Tensor, IdenticalGoesByBitsAndText) {
  EXPECT_TRUE(Identical(Tensor::Scalar(NAN), Tensor::Scalar(NAN)));
  EXPECT_FALSE(Identical(Tensor::Scalar(0.0F), Tensor::Scalar(-0.0F)));
  EXPECT_TRUE(Identical(Tensor::String(kLongText), Tensor::String(kLongText).Clone()));
}

TEST(TString, HoldsEverySizeWithATerminator) {
  for (const size_t size : {0, 1, 22, 23, 100}) {
    TString text(kLongText.substr(0, size));
    EXPECT_EQ(text.view(), kLongText.substr(0, size));
    EXPECT_EQ(text.form(), size <= 22 ? TString::Form::kSmall : TString::Form::kLarge);
    EXPECT_EQ(text.data()[size], '\0');
    text = text.view().substr(size / 2);
    EXPECT_EQ(text.size(), size - size / 2);
  }
}

TEST(TString, ACopyOwnsItsTextWhateverTheForms) {
  for (const std::string_view text : {std::string_view("short"), std::string_view(kLongText)}) {
    // As a client makes one: the size and the form, and then the address.
    const uint64_t words[3] = {text.size() << 2 | 3, std::bit_cast<uint64_t>(text.data())};
    TString view;
    std::memcpy(static_cast<void*>(&view), words, sizeof(view));
    EXPECT_EQ(view.data(), text.data());
    const TString owner(text);
    for (const TString* source : {&std::as_const(view), &owner}) {
      for (TString copy : {TString(), TString(kLongText)}) {
        copy = *source;
        EXPECT_EQ(copy.view(), text);
        EXPECT_NE(copy.data(), source->data());
      }
    }
  }
}

TEST(Buffer, LargeBlocksAreReusedButNeverShared) {
  constexpr size_t kBytes = 3 << 20;
  const std::byte* const first = Buffer::Allocate(kBytes).data();
  // Reuse would hide a use after free from AddressSanitizer.
  const bool is_sanitized = dlsym(RTLD_DEFAULT, "__asan_poison_memory_region") != nullptr;
  EXPECT_EQ(Buffer::Allocate(kBytes).data() == first, !is_sanitized);
  for (int round = 0; round < 3; ++round) {
    std::vector<Buffer> buffers;
    std::set<const std::byte*> addresses;
    for (int i = 0; i < 40; ++i)
      addresses.insert(buffers.emplace_back(Buffer::Allocate(kBytes + i % 2)).data());
    EXPECT_EQ(addresses.size(), buffers.size());
  }
}

TEST(Dims, SurviveCopiesAcrossTheInlineSize) {
  for (const int64_t rank : {0, 5, 6, 40}) {
    Dims dims = AxisRange(0, rank);
    Dims copy = AxisRange(0, 9);
    copy = dims;
    const Dims moved = std::move(dims);
    copy.insert(copy.begin(), -1);
    EXPECT_EQ(copy, Dims{-1} + moved);
  }
}

TEST(Dims, BroadcastWithUnknownSizes) {
  EXPECT_EQ(BroadcastDims({kUnknownDim, 1, kUnknownDim}, {3, 4}), (Dims{kUnknownDim, 3, 4}));
  EXPECT_EQ(BroadcastDims({kUnknownDim}, {1}), (Dims{kUnknownDim}));
  EXPECT_TRUE(IsInvalid("[2]", [] { BroadcastDims({2}, {3}); }));
  EXPECT_THROW(ElementCount(Dims{0, INT64_MAX, 2}), Error);
}

}  // namespace
}  // namespace millrace
