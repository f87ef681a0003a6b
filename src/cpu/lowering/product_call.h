#pragma once

#include <optional>
#include <vector>

#include "cpu/linear/convolution.h"
#include "cpu/linear/matmul.h"
#include "cpu/lowering/scope.h"
#include "cpu/vector/program.h"

// What lowering one product and lowering a chain of them have in common.

namespace millrace::cpu {

MatMulShape ShapeOfDot(const View& left, const View& right, const Layout& out);
ConvolutionShape ShapeOfConvolution(const Scope& scope, const Product& product);
ConstantWeights WeightsOf(const Scope& scope, const Product& product);
View AllocateProduct(Scope& scope, const Group& group);
// Whether the group's program can leave its result where the product was.
bool RewritesInPlace(const Group& group);

// All that follows a product's sums. What it does without stays at the null address.
struct Finishing {
  Address bias;
  Address residual;
  double min = Epilogue().min;
  double max = Epilogue().max;
  Address last_bias;
  std::optional<Program> program;
};

// That, in one run.
class BoundFinishing {
 public:
  BoundFinishing(const Finishing& finishing, const Frame& frame) : finishing_(finishing), frame_(frame) {}
  BoundFinishing(const BoundFinishing&) = delete;

  void operator()(const OutputBlock& block) const { finishing_.program->RunBlock(frame_, block); }
  Epilogue epilogue() const {
    return {frame_[finishing_.bias],
            frame_[finishing_.residual],
            finishing_.min,
            finishing_.max,
            finishing_.program ? &on_block_ : nullptr,
            frame_[finishing_.last_bias]};
  }

 private:
  const Finishing& finishing_;
  const Frame& frame_;
  BlockCallback on_block_ = *this;
};

// Collects what a call of one or more products touches. Preparing one may list calls of its own, so nothing
// counts as touched until all are prepared.
class ProductCall {
 public:
  explicit ProductCall(Scope& scope) : scope_(scope) {}

  Address Use(View view) { return views_.emplace_back(std::move(view)).address(); }
  Address Use(const ir::Instruction* x) { return x != nullptr ? Use(scope_[x]) : Address(); }

  // The product goes to `out`, which its program then rewrites if `in_place`.
  Finishing Prepare(const Group& group, const View& out, bool in_place);
  Program PrepareProgram(const Group& group, const View* home);
  // A kernel may add to its residual where that lies, unless it reads the same memory in some other way too.
  void AllowResidualInPlace(const View& out, const View& residual);
  void Emit(ScratchSizes scratch, Kernel kernel);

 private:
  Scope& scope_;
  std::vector<View> views_;
  int64_t flops_ = 0;
};

}  // namespace millrace::cpu
