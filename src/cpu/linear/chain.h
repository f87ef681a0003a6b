#pragma once

#include <memory>
#include <optional>

#include "cpu/linear/convolution.h"

namespace millrace::cpu {

struct ChainStage {
  ConvolutionShape shape;
  ConstantWeights weights;
};

// A depthwise convolution with a pointwise one before it, after it, or both. Each feeds only the next.
struct ChainStages {
  std::optional<ChainStage> expand;
  ChainStage depthwise;
  std::optional<ChainStage> project;
};

struct ChainEpilogues {
  Epilogue expand;
  Epilogue depthwise;
  Epilogue project;
};

// Runs the stages row by row, so that the wide arrays between them never leave L2 and are never stored whole.
// The result has the same meaning as theirs one after the other. Only the last stage's callback sees each
// element just once, and only its blocks lie in `out`: the others' `data` is in scratch memory, with `first`
// still the position in that stage's own output. A residual may not be the output of any stage but the last.
class ConvolutionChain {
 public:
  // Whether these stages can be chained, and run faster for it on this many workers.
  static bool Pays(const ChainStages& stages, int workers);

  ConvolutionChain(const ChainStages& stages, const Workers& workers);

  ScratchSizes scratch_sizes() const;
  void Run(const void* input, void* out, const Scratch& scratch, const ChainEpilogues& epilogues,
           const Workers& workers) const;

 private:
  class Plan;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace millrace::cpu
