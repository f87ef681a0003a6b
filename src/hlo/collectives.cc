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

// Of each value, the part along the axis that belongs to this replica's place among its peers.
Values OwnParts(FunctionBuilder& builder, Values values, const ReplicaLists& peers, int axis) {
  axis = CanonicalAxis(axis, values[0].rank());
  Dims sizes = values[0].dims();
  const int64_t count = std::ssize(peers[0]);
  Require(sizes[axis] % count == 0, "axis {} of shape {} cannot be split among {} replicas", axis, sizes,
          count);
  sizes[axis] /= count;
  Dims offsets;
  for (const std::vector<int>& group : peers)
    offsets.push_back((std::find(group.begin(), group.end(), std::ssize(offsets)) - group.begin()) *
                      sizes[axis]);
  Values starts(sizes.size(), builder.ir().Zeros(DType::kI64, {}));
  starts[axis] = LookUp(builder, DType::kI64, offsets);
  for (Value& value : values) value = DynamicSlice(value, starts, sizes);
  return values;
}

Values ExchangeParts(FunctionBuilder& builder, Value x, const Groups& groups, int axis) {
  const ReplicaLists peers = PeersOf(groups, builder.replicas());
  return OwnParts(builder, builder.Exchange(x, peers), peers, axis);
}

Value JoinAll(const Values& parts, Join join) {
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0], join);
}

}  // namespace

Value AllReduce(FunctionBuilder& builder, Value x, const Groups& groups, Join join) {
  return JoinAll(builder.Exchange(x, PeersOf(groups, builder.replicas())), join);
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
  return OwnParts(builder, {x}, PeersOf({}, builder.replicas()), axis)[0];
}

}  // namespace millrace::hlo
