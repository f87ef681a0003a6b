#include "base/huge_pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

#include "base/tensor.h"

namespace millrace {
namespace {

Tensor Filled(int64_t size, uint8_t value) {
  const SharingHugePages sharing;
  Tensor tensor(DType::kU8, {size});
  std::ranges::fill(tensor.values<uint8_t>(), value);
  return tensor;
}

bool IsResident(std::byte* address) {
  unsigned char resident = 0;
  return mincore(address - std::bit_cast<uintptr_t>(address) % kHugePage, 1, &resident) == 0 &&
         resident % 2 == 1;
}

TEST(SharingHugePages, FreeingABlockKeepsItsNeighbours) {
  std::mt19937 random(1);
  std::vector<Tensor> tensors(8);
  for (int step = 0; step < 200; ++step) {  // More than one region's worth.
    const size_t slot = random() % tensors.size();
    if (tensors[slot]) {
      for (int64_t i = 0; i < tensors[slot].size(); i += 4001) ASSERT_EQ(tensors[slot].IntAt(i), slot + 1);
    }
    tensors[slot] = Filled(static_cast<int64_t>(random() % kHugePage), slot + 1);
    EXPECT_TRUE(tensors[slot].is_unique());
    EXPECT_EQ(std::bit_cast<uintptr_t>(tensors[slot].bytes()) % kBufferAlignment, 0);
  }
}

TEST(SharingHugePages, APageGoesBackWithItsLastBlock) {
  const Tensor kept = Filled(kHugePage / 2, 1);
  Tensor large = Filled(3 * kHugePage, 2);
  EXPECT_EQ(large.bytes(), kept.bytes() + kept.size());
  std::byte* const middle = large.bytes() + kHugePage;
  EXPECT_TRUE(IsResident(middle));
  large = Tensor();
  EXPECT_FALSE(IsResident(middle));
  EXPECT_TRUE(IsResident(kept.bytes()));
}

}  // namespace
}  // namespace millrace
