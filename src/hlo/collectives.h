#pragma once

#include "hlo/function.h"

// Each collective is an exchange of tensors and then plain IR. The replicas of a group all join the same
// parts in the same order, and so get the same bits.

namespace millrace::hlo {

// Each replica is in one group, and all are of one size. No groups at all means one of every replica.
using Groups = std::vector<Dims>;
using Join = FunctionRef<Value(Value, Value)>;

Value AllReduce(FunctionBuilder& builder, Value x, const Groups& groups, Join join);
Value AllGather(FunctionBuilder& builder, Value x, const Groups& groups, int axis);
// An all-reduce, of which the i-th replica of a group keeps the i-th part along the axis.
Value ReduceScatter(FunctionBuilder& builder, Value x, const Groups& groups, int axis, Join join);
// The i-th replica of a group gets the i-th part of each one's value.
Value AllToAll(FunctionBuilder& builder, Value x, const Groups& groups, int axis);
// Each pair is a source and a target. A replica that is no target gets zeros.
Value CollectivePermute(FunctionBuilder& builder, Value x, const std::vector<Dims>& pairs);

// Replica i's part of x along the axis.
Value OwnPart(FunctionBuilder& builder, Value x, int axis);

}  // namespace millrace::hlo
