#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/dims.h"
#include "base/hash.h"
#include "cpu/plan/layout.h"

namespace millrace::gpu {

struct Atom;
class Atoms;

// An integer in a kernel, as a constant plus multiples of atoms. Its range is known, which lets most
// divisions cancel, and shows which of a thread's reads are neighbours in memory.
class Index {
 public:
  struct Term {
    const Atom* atom;
    int64_t factor;

    friend bool operator==(const Term&, const Term&) = default;
  };

  Index(int64_t constant = 0) : constant_(constant) {}
  explicit Index(Term term) : terms_{term} {}

  // In the order in which the atoms were made.
  std::span<const Term> terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  int64_t min() const;
  int64_t max() const;
  // The greatest common divisor of the factors, which is 0 for a constant.
  int64_t step() const;
  // The same for equal indices, and for no others.
  std::string Key() const;

  friend bool operator==(const Index&, const Index&) = default;
  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(Index a, int64_t factor);
  // These round down, and take a positive divisor.
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, int64_t divisor);

 private:
  SmallVector<Term, 4> terms_;
  int64_t constant_ = 0;
};

using Indices = std::vector<Index>;

// From a row-major position to an index for each axis, and back.
Indices Coordinates(const Index& position, const Dims& dims);
Index Position(const Indices& coordinates, const Dims& dims);
// Where the element at a row-major position lies.
Index Follow(const cpu::Layout& layout, const Index& position);

// An integer from 0 to `max`: a variable, or a division that did not cancel.
struct Atom {
  enum class Kind { kVariable, kQuotient, kRemainder };

  Kind kind = Kind::kVariable;
  int64_t max = 0;
  std::string name;
  Index dividend;
  int64_t divisor = 1;

  Atoms* owner = nullptr;
  size_t id = 0;
};

// The atoms of one kernel.
class Atoms {
 public:
  // The same index for the same atom, and 0 if that is its only value.
  Index Intern(Atom atom);

 private:
  StringMap<std::unique_ptr<Atom>> atoms_;
};

}  // namespace millrace::gpu
