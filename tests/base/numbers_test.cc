#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.h"
#include "base/float16.h"

namespace millrace {
namespace {

// The value of a bit pattern, from the definition of the format.
template <typename T>
double Decode(uint16_t bits) {
  constexpr int kFraction = std::is_same_v<T, Half> ? 10 : 7;
  constexpr int kBias = (1 << (14 - kFraction)) - 1;
  const int exponent = (bits & 0x7fff) >> kFraction;
  const int fraction = bits & ((1 << kFraction) - 1);
  double magnitude =
      std::ldexp(fraction + (exponent > 0 ? 1 << kFraction : 0), std::max(exponent, 1) - kBias - kFraction);
  if (exponent == 2 * kBias + 1) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >= 0x8000 ? -magnitude : magnitude;
}

template <typename T>
void ExpectEveryPatternConverts() {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    T number;
    number.bits = static_cast<uint16_t>(bits);
    const auto wide = static_cast<float>(number);
    const double expected = Decode<T>(number.bits);
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(wide) && std::isnan(static_cast<float>(T(wide)))) << bits;
    } else {
      ASSERT_TRUE(wide == expected && T(wide).bits == bits) << bits;
    }
  }
}

// At the midpoint of each two neighbours, and one float to either side of it.
template <typename T>
void ExpectRoundingToNearestEven() {
  for (uint16_t bits = 0; std::isfinite(Decode<T>(bits)); ++bits) {
    const double value = Decode<T>(bits);
    const double step =
        std::isinf(Decode<T>(bits + 1)) ? value - Decode<T>(bits - 1) : Decode<T>(bits + 1) - value;
    const auto middle = static_cast<float>(value + step / 2);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(-middle).bits, 0x8000 + bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
}

TEST(Half, EveryPatternConverts) { ExpectEveryPatternConverts<Half>(); }
TEST(Half, RoundsToNearestEven) { ExpectRoundingToNearestEven<Half>(); }
TEST(BFloat16, EveryPatternConverts) { ExpectEveryPatternConverts<BFloat16>(); }
TEST(BFloat16, RoundsToNearestEven) { ExpectRoundingToNearestEven<BFloat16>(); }

TEST(BFloat16, ANanWithOnlyLowBitsStaysOne) {
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(std::bit_cast<float>(0x7f800001U)))));
}

TEST(ConvertElement, FloatsTruncateAsOnX86) {
  EXPECT_EQ(ConvertElement<int32_t>(-2.9F), -2);
  EXPECT_EQ(ConvertElement<int32_t>(NAN), INT32_MIN);
  EXPECT_EQ(ConvertElement<int32_t>(3e9), INT32_MIN);
  EXPECT_EQ(ConvertElement<uint32_t>(3e9), 3000000000U);
  EXPECT_EQ(ConvertElement<uint8_t>(257.0F), 1);
  EXPECT_EQ(ConvertElement<uint64_t>(0x1p63), uint64_t{1} << 63);
  EXPECT_TRUE(ConvertElement<bool>(0.25F));
}

}  // namespace
}  // namespace millrace
