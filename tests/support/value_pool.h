#pragma once

#include <vector>

#include "ir/builder.h"
#include "support/random.h"
#include "support/random_computation.h"

namespace millrace::testing {

// A value of a random computation, and how far a right implementation's may be from the interpreter's.
struct Sample {
  ir::Value value;
  // Whether its own last digits, or the signs of its zeros, are open.
  bool is_rounded = false;
  // The absolute error that its operands and its order of summation add to that.
  double slack = 0;

  bool is_exact() const { return !is_rounded && slack == 0; }
};

// The values of a random computation so far, from which its next step takes operands.
class ValuePool {
 public:
  // The pool of a callee makes no parameters of its own and knows no elements, so it holds only exact values.
  ValuePool(Random& random, int64_t most_elements, bool is_callee)
      : random_(random), most_elements_(most_elements), is_callee_(is_callee) {}

  ir::Builder& builder() { return builder_; }
  int64_t most_elements() const { return most_elements_; }
  bool is_callee() const { return is_callee_; }

  void Add(Sample sample) { entries_.push_back({sample}); }

  // A parameter or a constant with these elements.
  ir::Value Leaf(Tensor elements);
  // Of this type: a leaf, or a broadcast, transpose or slice of one.
  ir::Value Fresh(const ir::Type& type, bool extremes);

  enum class Need {
    kAny,
    kExact,
    // Small elements with a small error, though some may be NaN or infinite.
    kTame,
    kTameAndFinite,
  };
  // Mostly a recent value, and a fresh one if none will do.
  Sample Take(DTypeSet dtypes, Need need, int least_rank = 0, int most_rank = 5);
  Sample Take(const ir::Type& type, Need need);

  // The largest finite element of a value, by size.
  double Magnitude(ir::Value value) { return Measure(value).magnitude; }
  // The most by which any element may be off.
  double ErrorOf(const Sample& sample);

  // The results are the values that nothing has taken, and a few more.
  RandomCase Finish();

 private:
  struct Entry {
    Sample sample;
    bool is_taken = false;
  };
  struct Measures {
    double magnitude = 0;
    bool is_finite = true;
  };

  Entry* Find(Need need, FunctionRef<bool(ir::Value)> fits);
  bool Meets(const Sample& sample, Need need);
  Measures Measure(ir::Value value);
  Tensor Elements(const ir::Instruction& x);

  Random& random_;
  const int64_t most_elements_;
  const bool is_callee_;
  ir::Builder builder_;
  std::vector<Entry> entries_;
  std::vector<Tensor> arguments_;
  // By id, worked out on demand.
  std::unordered_map<int, Tensor> elements_;
};

}  // namespace millrace::testing
