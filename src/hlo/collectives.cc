#include "hlo/collectives.h"

#include <numeric>

namespace millrace::hlo {
namespace {

// For each replica, the members of its group.
ReplicaLists PeersOf(Groups groups, int replicas) {
  if (groups.empty()) groups = {AxisRange(0, replicas)};
  Dims members;
  for (const Dims& group : groups) {
    Require(group.size() == groups[0].size(), "the replica groups {} and {} differ in size", groups[0],
            group);
    members.append(group);
  }
  Require(std::ssize(members) == replicas && OtherAxes(members, replicas).empty(),
          "the replica groups hold {}, but must hold each of the {} replicas once", members, replicas);
  ReplicaLists peers(replicas);
  for (const Dims& group : groups) {
    for (const int64_t member : group) peers[member].assign(group.begin(), group.end());
  }
  return peers;
}

// table[r] on replica r.
Value LookUp(FunctionBuilder& builder, DType dtype, const Dims& table) {
  return Gather(builder.ir().Ints(dtype, table), Cast(builder.ReplicaId(), DType::kI32));
}

// x cut along the axis into `count` parts, as rows.
Value PartsOf(Value x, int axis, int64_t count) {
  axis = CanonicalAxis(axis, x.rank());
  Dims sizes = x.dims();
  Require(sizes[axis] % count == 0, "axis {} of shape {} cannot be split among {} replicas", axis, sizes,
          count);
  sizes[axis] /= count;
  sizes.insert(sizes.begin() + axis, count);
  return MoveAxis(Reshape(x, sizes), axis, 0);
}

// Of each peer's x, the part along the axis that belongs to this replica's place among them.
Values ExchangeParts(FunctionBuilder& builder, Value x, const Groups& groups, int axis) {
  const ReplicaLists peers = PeersOf(groups, builder.replicas());
  return builder.Exchange(PartsOf(x, axis, std::ssize(peers[0])), peers, /*deals_rows=*/true);
}

Value JoinAll(const Values& parts, Join join) {
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0], join);
}

}  // namespace

Value AllReduce(FunctionBuilder& builder, Value x, const Groups& groups, Join join) {
  // Copying this much takes about as long as the replicas take to meet once more.
  constexpr int64_t kLeastBytesToSplit = 128 << 10;
  const ReplicaLists peers = PeersOf(groups, builder.replicas());
  const int64_t count = std::ssize(peers[0]);
  const int64_t size = x->type.size();
  if (count <= 2 || size < kLeastBytesToSplit / ElementSize(x.dtype()))
    return JoinAll(builder.Exchange(x, peers), join);
  // Each replica joins one part, so that it moves twice the array however many there are.
  const Value padded = PadAxis(Flatten(x), 0, 0, 0, RoundUp(size, count) - size);
  const Value joined = AllGather(builder, ReduceScatter(builder, padded, groups, 0, join), groups, 0);
  return Reshape(SliceAxis(joined, 0, 0, size), x.dims());
}

Value AllGather(FunctionBuilder& builder, Value x, const Groups& groups, int axis) {
  return Concat(builder.Exchange(x, PeersOf(groups, builder.replicas())), axis);
}

Value ReduceScatter(FunctionBuilder& builder, Value x, const Groups& groups, int axis, Join join) {
  return JoinAll(ExchangeParts(builder, x, groups, axis), join);
}

Value AllToAll(FunctionBuilder& builder, Value x, const Groups& groups, int axis) {
  return Concat(ExchangeParts(builder, x, groups, axis), axis);
}

Value CollectivePermute(FunctionBuilder& builder, Value x, const std::vector<Dims>& pairs) {
  const int replicas = builder.replicas();
  ReplicaLists sources;
  for (int replica = 0; replica < replicas; ++replica) sources.push_back({replica});
  Dims sends(replicas);
  Dims receives(replicas);
  for (const Dims& pair : pairs) {
    Require(pair.size() == 2 && std::min(pair[0], pair[1]) >= 0 && std::max(pair[0], pair[1]) < replicas,
            "{} is not a source and a target among {} replicas", pair, replicas);
    Require(sends[pair[0]]++ == 0 && receives[pair[1]]++ == 0, "the pair {} repeats a source or a target",
            pair);
    sources[pair[1]][0] = static_cast<int>(pair[0]);
  }
  const Value received = builder.Exchange(x, std::move(sources))[0];
  return Contains(receives, 0) ? Select(LookUp(builder, DType::kBool, receives), received, 0) : received;
}

Value OwnPart(FunctionBuilder& builder, Value x, int axis) {
  return Gather(PartsOf(x, axis, builder.replicas()), Cast(builder.ReplicaId(), DType::kI32));
}

}  // namespace millrace::hlo
