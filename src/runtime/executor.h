#pragma once

#include <span>

#include "runtime/engine.h"

namespace millrace::runtime {

using TensorPointers = SmallVector<const Tensor*, 4>;
TensorPointers PointersTo(std::span<const Tensor> tensors);

// A result on an untaken branch comes back as no tensor.
void Execute(const Program& program, Run& run, std::span<const Tensor* const> arguments,
             std::span<Tensor> results);

// Errors name the step's node.
void CallHostKernel(const Step& step, Run& run, std::span<const ops::HostContext::Argument> inputs,
                    std::span<Tensor> outputs);

// The callee of an If or a Case that `selector` picks.
size_t ChosenBranch(const Step& step, const Tensor& selector);

}  // namespace millrace::runtime
