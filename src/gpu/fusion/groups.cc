#include "gpu/fusion/groups.h"

#include <algorithm>
#include <tuple>

#include "base/hash.h"

namespace millrace::gpu {
namespace {

// Each unit of weight brings at most one more kernel argument, and an OpenCL GPU takes 256 of those.
constexpr int kMostWeight = 200;
// The emitter recurses this deep.
constexpr int kMostDepth = 256;
// Each may take 4 KB of the 48 KB of shared memory.
constexpr int kMostRowReductions = 8;
// Inside another kernel, every position reads all the parts of a concatenation.
constexpr size_t kMostFusedParts = 4;
// Up to this size a kernel costs about as much as its launch, whatever it computes.
constexpr int64_t kSmall = 1 << 14;
// A GPU does about this many operations in the time that it takes to move an element, so computing them again
// is free. In the loop of a product, next to nothing is.
constexpr int kFreeCost = 16;
constexpr int kFreeCostInLoop = 2;
constexpr int kCostly = 1000;
// How many times the code of a cheap instruction may be written out.
constexpr size_t kMostCopies = 8;

enum class Role { kLeaf, kView, kElement, kRowReduction, kAnchor, kAlone };

Role RoleOf(const Instruction& x) {
  if (IsAlias(x) || LayoutInOperand(x)) return Role::kView;
  if (IsElementwise(x.opcode)) return Role::kElement;
  switch (x.opcode) {
    case Opcode::kParameter:
    case Opcode::kConstant:
    case Opcode::kGetTupleElement: return Role::kLeaf;
    case Opcode::kIota:
    case Opcode::kPad:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kPhilox: return Role::kElement;
    case Opcode::kConcatenate: return x.operands.size() <= kMostFusedParts ? Role::kElement : Role::kAlone;
    case Opcode::kReduce: return RowLength(x) > 0 ? Role::kRowReduction : Role::kAnchor;
    case Opcode::kReduceWindow:
    case Opcode::kDot:
    case Opcode::kConvolution: return Role::kAnchor;
    default: return Role::kAlone;
  }
}

int OwnCost(const Instruction& x) {
  if (x.opcode == Opcode::kPhilox) return kCostly;
  const bool is_function = (x.opcode >= Opcode::kSqrt && x.opcode <= Opcode::kLgamma) ||
                           (x.opcode >= Opcode::kDivide && x.opcode <= Opcode::kPower) ||
                           x.opcode == Opcode::kAtan2;
  return is_function ? kFreeCost / 2 : 1;
}

// How often a kernel asks for each element. What is kept must be in memory after the kernel, and the last
// before it.
enum class Demand { kOnce, kRepeatedly, kInLoop, kKept, kInMemory };

struct Use {
  int group;
  // Stands for the way from the kernel's position to the element. It is 0 where that keeps the order, so that
  // an element is asked for only by its own position, or by those of its own row.
  uint64_t path = 0;
  Demand demand = Demand::kOnce;
  int depth = 0;
};
using Uses = std::vector<Use>;

class Fuser {
 public:
  Fuser(const ir::Computation& computation, FunctionRef<bool(const Instruction&)> is_vendors)
      : computation_(computation), is_vendors_(is_vendors), notes_(computation.size()) {}

  std::vector<Group> Run(std::span<const Instruction* const> results) {
    for (const auto& x : computation_.instructions()) Survey(*x);
    for (const Instruction* result : results) notes_[result->id].uses.push_back({-1, 0, Demand::kInMemory});
    for (size_t id = computation_.size(); id-- > 0;) Place(computation_[id]);
    for (Group& group : groups_) std::reverse(group.members.begin(), group.members.end());
    std::reverse(groups_.begin(), groups_.end());
    return std::move(groups_);
  }

 private:
  struct Notes {
    Role role = Role::kLeaf;
    int users = 0;
    // Of an element, from values that are in memory anyway.
    int cost = 0;
    // If it has an element for each row of a reduction that it depends on, the length of those rows.
    int64_t row_length = 0;
    Uses uses;
  };

  void Survey(const Instruction& x) {
    if (x.type.size() == 0) return;
    Notes& notes = notes_[x.id];
    notes.role = is_vendors_(x) ? Role::kAlone : RoleOf(x);
    notes.row_length = RowLength(x);
    // What follows a reduction or a product is better off in that kernel.
    if (notes.role == Role::kRowReduction || notes.role == Role::kAnchor) notes.cost = kCostly;
    if (notes.role == Role::kElement) notes.cost = OwnCost(x);
    for (const Instruction* operand : x.operands) {
      Notes& theirs = notes_[operand->id];
      ++theirs.users;
      if (IsElementwise(x.opcode) || IsAlias(x))
        notes.row_length = std::max(notes.row_length, theirs.row_length);
      const bool is_inlined_along = (notes.role == Role::kView || notes.role == Role::kElement) &&
                                    operand->type.size() >= x.type.size();
      if (is_inlined_along) notes.cost = std::min(kCostly, notes.cost + theirs.cost);
    }
  }

  // Without repeats, and those of the earliest group first. Groups are made from the last to the first.
  static Uses Distinct(Uses uses) {
    std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) {
      return std::tie(a.group, a.path, a.demand, a.depth) > std::tie(b.group, b.path, b.demand, b.depth);
    });
    const auto is_same = [](const Use& a, const Use& b) {
      return a.group == b.group && a.path == b.path &&
             (a.demand == Demand::kInMemory) == (b.demand == Demand::kInMemory);
    };
    uses.erase(std::unique(uses.begin(), uses.end(), is_same), uses.end());
    return uses;
  }

  bool HasRoom(const Use& use) const { return groups_[use.group].weight < kMostWeight; }

  // Whether its operands go to memory anyway, as in the product with a gate before a convolution.
  bool IsOneStepFromMemory(const Instruction& x) const {
    return OwnCost(x) == 1 && std::all_of(x.operands.begin(), x.operands.end(), [&](const Instruction* y) {
             return notes_[y->id].users > 1 || notes_[y->id].cost == 0;
           });
  }

  // Whether every user should compute the elements that it asks for.
  bool IsInlined(const Instruction& x, const Uses& uses) const {
    const Notes& notes = notes_[x.id];
    Demand demand = Demand::kOnce;
    for (const Use& use : uses) {
      if (use.depth >= kMostDepth) return false;
      demand = std::max(demand, use.demand);
    }
    if (IsAlias(x)) return true;
    if (demand >= Demand::kKept) return false;
    if (notes.role == Role::kView) return true;
    if (notes.role != Role::kElement || uses.size() > kMostCopies ||
        !std::all_of(uses.begin(), uses.end(), [&](const Use& use) { return HasRoom(use); })) {
      return false;
    }
    const bool is_shared = uses.front().group != uses.back().group;
    const bool is_tight = demand == Demand::kInLoop || (is_shared && x.type.size() > kSmall);
    if (notes.cost <= (is_tight ? kFreeCostInLoop : kFreeCost)) return true;
    if (uses.size() > 1) return false;
    if (demand == Demand::kInLoop) return IsOneStepFromMemory(x);
    return demand == Demand::kOnce || groups_[uses[0].group].size <= kSmall;
  }

  // Makes the group work on rows if it can. One without any has a position for each element, or for each row.
  static bool TakeRows(Group& group, int64_t rows, int64_t length) {
    if (group.row_length > 0) return group.row_length == length && group.size / length == rows;
    if (group.anchor != nullptr || (group.size != rows && group.size != rows * length)) return false;
    group.size = rows * length;
    group.row_length = length;
    return true;
  }

  bool TryJoin(const Instruction& x, const Uses& uses) {
    const Notes& notes = notes_[x.id];
    if (notes.role == Role::kAlone || x.opcode == Opcode::kConcatenate) return false;
    for (const Use& use : uses) {
      const bool is_astray = use.path != 0 || use.demand == Demand::kInMemory || use.depth >= kMostDepth;
      if (use.group == uses[0].group && (is_astray || !HasRoom(use))) return false;
    }
    Group& group = groups_[uses[0].group];
    const int64_t size = x.type.size();
    if (notes.role == Role::kAnchor) return group.size == size && group.row_length == 0 && !group.anchor;
    if (notes.role == Role::kRowReduction) {
      const auto reduces = [&](const Instruction* y) { return notes_[y->id].role == Role::kRowReduction; };
      return std::count_if(group.members.begin(), group.members.end(), reduces) < kMostRowReductions &&
             TakeRows(group, size, notes.row_length);
    }
    return size == group.size || size * group.row_length == group.size ||
           (notes.row_length > 0 && TakeRows(group, size, notes.row_length));
  }

  // How a kernel that computes `x` asks for the elements of an operand.
  Demand DemandOn(const Instruction& x, size_t operand) const {
    const bool grows = x.operand_type(operand).size() < x.type.size();
    switch (x.opcode) {
      case Opcode::kWhile:
      case Opcode::kConditional: return Demand::kInMemory;
      case Opcode::kCheck:
        if (operand == 0) return Demand::kOnce;
        return x.operand_type(operand).size() == OutputSize(x) ? Demand::kKept : Demand::kInMemory;
      case Opcode::kDynamicUpdateSlice:
      case Opcode::kScatter:
        if (operand == 0) return Demand::kInMemory;
        return operand == (x.opcode == Opcode::kScatter ? 2 : 1) ? Demand::kOnce : Demand::kRepeatedly;
      case Opcode::kDot:
      case Opcode::kConvolution: return is_vendors_(x) ? Demand::kInMemory : Demand::kInLoop;
      case Opcode::kReduceWindow:
      case Opcode::kSelectAndScatter:
      case Opcode::kTopK: return Demand::kInLoop;
      case Opcode::kConcatenate: return groups_.back().root == &x ? Demand::kOnce : Demand::kRepeatedly;
      case Opcode::kPad: return operand == 0 ? Demand::kOnce : Demand::kRepeatedly;
      default: return grows ? Demand::kRepeatedly : Demand::kOnce;
    }
  }

  void AddMember(const Instruction& x, const Use& use) {
    const Role role = notes_[x.id].role;
    if (use.demand != Demand::kInMemory) {
      Group& group = groups_[use.group];
      if (group.members.empty() || group.members.back() != &x) group.members.push_back(&x);
      if (role == Role::kElement) group.weight += std::max<int>(1, static_cast<int>(x.operands.size()) - 1);
    }
    const bool keeps_order = IsElementwise(x.opcode) || IsAlias(x) || IsRepeat(x) ||
                             role == Role::kRowReduction || x.opcode == Opcode::kCheck;
    for (size_t i = 0; i < x.operands.size(); ++i) {
      const Instruction* operand =
          x.opcode == Opcode::kDot && is_vendors_(x) ? Unswapped(x.operands[i]) : x.operands[i];
      const uint64_t path = keeps_order ? use.path : HashMix(HashMix(use.path, x.id + 1), i) | 1;
      notes_[operand->id].uses.push_back(
          {use.group, path, std::max(use.demand, DemandOn(x, i)), use.depth + 1});
    }
  }

  void StartGroup(const Instruction& x) {
    Group& group = groups_.emplace_back();
    group.root = &x;
    group.size = OutputSize(x);
    if (notes_[x.id].role == Role::kRowReduction) TakeRows(group, group.size, notes_[x.id].row_length);
  }

  void Place(const Instruction& x) {
    const Role role = notes_[x.id].role;
    const Uses uses = Distinct(std::move(notes_[x.id].uses));
    if (role == Role::kLeaf || OutputSize(x) == 0 || (uses.empty() && x.type.dtype != DType::kInvalid))
      return;
    if (role != Role::kAlone && IsInlined(x, uses)) {
      for (const Use& use : uses) AddMember(x, use);
      return;
    }
    const bool joins = TryJoin(x, uses);
    if (!joins) StartGroup(x);
    const int index = joins ? uses[0].group : static_cast<int>(groups_.size()) - 1;
    Group& group = groups_[index];
    if (role == Role::kAnchor) group.anchor = &x;
    const bool has_own_kernel =
        (role == Role::kAlone && x.opcode != Opcode::kCheck) || x.opcode == Opcode::kConcatenate;
    const auto needs_memory = [&](const Use& use) {
      return use.group != index || use.demand == Demand::kKept;
    };
    if (!has_own_kernel && (!joins || std::any_of(uses.begin(), uses.end(), needs_memory))) {
      group.outputs.push_back(&x);
      ++group.weight;
    }
    int depth = 0;
    for (const Use& use : uses) depth = std::max(depth, use.group == index ? use.depth : 0);
    AddMember(x, {.group = index, .depth = depth});
  }

  const ir::Computation& computation_;
  FunctionRef<bool(const Instruction&)> is_vendors_;
  std::vector<Notes> notes_;
  std::vector<Group> groups_;
};

std::string ToString(const Group& group) {
  std::string text =
      group.row_length > 0 ? fmt::format(" {}x{}", group.size / group.row_length, group.row_length) : "";
  for (const Instruction* x : group.members) {
    const bool is_output = std::count(group.outputs.begin(), group.outputs.end(), x) > 0;
    if (RoleOf(*x) == Role::kView && !is_output) continue;
    const std::string name(InfoOf(x->opcode).text);
    text += " " + (x == group.anchor ? "[" + name + "]" : name) + (is_output ? "*" : "");
  }
  return text.substr(1);
}

}  // namespace

int64_t OutputSize(const Instruction& x) {
  return (x.opcode == Opcode::kCheck ? x.operand_type(0) : x.type).size();
}

bool Needs(const Group& group, const Group& earlier) {
  return std::any_of(group.members.begin(), group.members.end(), [&](const Instruction* x) {
    return std::find_first_of(x->operands.begin(), x->operands.end(), earlier.outputs.begin(),
                              earlier.outputs.end()) != x->operands.end();
  });
}

std::vector<Group> FormGroups(const ir::Computation& computation, std::span<const Instruction* const> results,
                              FunctionRef<bool(const Instruction&)> is_vendors) {
  return Fuser(computation, is_vendors).Run(results);
}

std::string ToString(const std::vector<Group>& groups) {
  std::string text;
  for (const Group& group : groups) text += ToString(group) + "\n";
  return text;
}

}  // namespace millrace::gpu
