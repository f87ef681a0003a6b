#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/computation.h"

namespace millrace::ir {

// Checks all that passes and back ends rely on: operands come first, types are known and follow the shape
// rules, messages fit their details, and calls nest within bounds. Throws INVALID_ARGUMENT, naming the
// instruction.
class Verifier {
 public:
  // Callees that this verifier has seen are not read again.
  void Verify(const Computation& computation) { Visit(computation, 0); }

 private:
  // Passes recurse into callees, so these bound their stack and their time.
  struct Reach {
    int depth = 0;
    int64_t instructions = 0;
  };

  Reach Visit(const Computation& computation, int depth);

  std::unordered_map<const Computation*, Reach> seen_;
};

inline void Verify(const Computation& computation) { Verifier().Verify(computation); }

}  // namespace millrace::ir
