#include "cpu/fusion/groups.h"

#include <algorithm>
#include <numeric>

namespace millrace::cpu {
namespace {

using ir::Instruction;
using ir::Opcode;

// Each member makes at most four steps, and Program::kMostSteps bounds those.
constexpr size_t kMostMembers = 96;

int64_t OutputCount(const Group& group) {
  return std::count_if(group.members.begin(), group.members.end(),
                       [](const Group::Member& x) { return x.is_output; });
}

class Fuser {
 public:
  Fuser(const ir::Computation& computation, const Accesses& accesses)
      : computation_(computation),
        accesses_(accesses),
        products_(FindProducts(computation, accesses)),
        notes_(computation.size()) {}

  std::vector<Group> Run() {
    groups_.reserve(computation_.size() / 2);
    for (const auto& x : computation_.instructions()) NoteRowLength(*x);
    for (const Instruction* result : computation_.results()) NoteUse(result, kResults, false);
    for (size_t id = computation_.size(); id-- > 0;) Place(computation_[id]);
    for (Group& group : groups_) std::reverse(group.members.begin(), group.members.end());
    return groups_.size() < 2 ? std::move(groups_) : Schedule();
  }

 private:
  // Groups are made from the last to the first, so a greater index runs earlier.
  static constexpr int kUnused = -2;
  static constexpr int kResults = -1;

  struct Notes {
    // If it has an element for each row of some row reduction that it depends on, the length of those rows.
    int64_t row_length = 0;
    int uses = 0;
    // The earliest group that uses it, and how.
    int group = kUnused;
    bool needs_memory = false;
    bool is_repeated = false;
    bool has_later_users = false;
  };

  bool IsMap(const Instruction& x) const { return IsElementwise(x.opcode) || x.opcode == Opcode::kReshape; }

  // The length of the rows, or 0 if `x` is no reduction of short rows.
  int64_t ReducedRowLength(const Instruction& x) const {
    if (x.opcode != Opcode::kReduce) return 0;
    const int64_t length = accesses_[x.operands[0]].size / accesses_[&x].size;
    const Dims& dims = x.operand_type(0).dims;
    int64_t trailing = 1;
    for (size_t axis = dims.size();
         axis-- > 0 && (dims[axis] == 1 || Contains(x.attributes.dimensions, axis));) {
      trailing *= dims[axis];
    }
    return trailing == length && length <= kLongestRow ? length : 0;
  }

  void NoteRowLength(const Instruction& x) {
    if (accesses_[&x].source != &x || accesses_[&x].size == 0) return;
    int64_t& length = notes_[x.id].row_length;
    length = ReducedRowLength(x);
    if (!IsMap(x)) return;
    for (const Instruction* operand : x.operands) {
      const int64_t theirs = notes_[accesses_[operand].source->id].row_length;
      if (theirs > 0 && accesses_.IsWhole(operand)) length = theirs;
    }
  }

  void NoteUse(const Instruction* operand, int group, bool by_member) {
    if (operand == nullptr || accesses_[operand].size == 0) return;
    Notes& notes = notes_[accesses_[operand].source->id];
    ++notes.uses;
    if (group != notes.group && notes.group != kUnused) notes.has_later_users = true;
    if (group < notes.group) return;
    if (group > notes.group)
      notes = {notes.row_length, notes.uses, group, false, false, notes.has_later_users};
    if (by_member && accesses_.IsWhole(operand)) return;
    const bool repeats =
        by_member && notes.row_length > 0 && accesses_.RepeatCount(operand) == notes.row_length;
    (repeats ? notes.is_repeated : notes.needs_memory) = true;
  }

  // Makes the group work on `rows` by `columns` if it can. One without row steps has either a position for
  // each element of that domain, or one for each row.
  static bool TakeRows(Group& group, int64_t rows, int64_t columns, bool is_repeated) {
    if (group.columns > 1) return group.rows == rows && group.columns == columns;
    if (group.product || group.ends_in_reduction || group.rows != (is_repeated ? rows * columns : rows))
      return false;
    group.rows = rows;
    group.columns = columns;
    return true;
  }

  bool TryJoin(const Instruction& x) {
    const Notes& notes = notes_[x.id];
    if (notes.group < 0 || notes.needs_memory) return false;
    Group& group = groups_[notes.group];
    if (products_[x.id]) {
      // A program with several outputs is bound by its own traffic, and does better in one sweep, in place.
      return !notes.has_later_users && !notes.is_repeated && !group.product && !group.ends_in_reduction &&
             group.columns == 1 && OutputCount(group) == 1;
    }
    if (group.members.size() >= kMostMembers) return false;
    if (IsMap(x) && !notes.is_repeated) return true;
    // A program reads a gather's rows where they lie, so that its result is never stored.
    if (x.opcode == Opcode::kGather)
      return !notes.is_repeated && !notes.has_later_users && !accesses_.HasEmptyOperand(x);
    return notes.row_length > 0 && TakeRows(group, accesses_[&x].size, notes.row_length, notes.is_repeated);
  }

  bool TryJoinScatter(const Instruction& x) {
    const Notes& notes = notes_[x.id];
    if (x.opcode != Opcode::kGather || x.axis() != 0 || notes.uses != 1 || notes.group < 0) return false;
    Group& group = groups_[notes.group];
    if (group.root->opcode != Opcode::kScatter || group.root->operands[2] != &x ||
        accesses_.HasEmptyOperand(x) || x.operand_type(1).rank() != 1) {
      return false;
    }
    group.gather = &x;
    for (const Instruction* operand : x.operands) NoteUse(operand, notes.group, false);
    return true;
  }

  void StartGroup(const Instruction& x) {
    Group& group = groups_.emplace_back();
    group.root = &x;
    group.rows = accesses_[&x].size;
    if (x.opcode != Opcode::kReduce || accesses_.HasEmptyOperand(x)) return;
    group.ends_in_reduction = notes_[x.id].row_length == 0;
    if (group.ends_in_reduction) {
      group.rows = accesses_[x.operands[0]].size;
    } else {
      group.columns = notes_[x.id].row_length;
    }
  }

  // The group that this one could feed in a chain, or -1.
  int Follower(const Group& group) const {
    const Notes& notes = notes_[group.root->id];
    if (!(group.product || group.columns > 1) || notes.group < 0 || notes.has_later_users ||
        OutputCount(group) > 1)
      return -1;
    const Group& next = groups_[notes.group];
    if (!next.product) return group.product && next.columns > 1 && !notes.needs_memory ? notes.group : -1;
    const Instruction* left = next.product->left;
    return notes.uses == 1 && accesses_[left].source == group.root && accesses_.IsWhole(left) ? notes.group
                                                                                              : -1;
  }

  // Each group runs at its root's place, except that a product and its row steps wait for the product that
  // they feed.
  std::vector<Group> Schedule() {
    SmallVector<int, 32> followers;
    SmallVector<int, 32> places;
    for (const Group& group : groups_) {
      const int next = Follower(group);
      followers.push_back(next);
      places.push_back(group.root->id);
      if (next >= 0 && groups_[next].columns > 1 && followers[next] >= 0)
        places.back() = places[next] = places[followers[next]];
    }
    SmallVector<int, 32> order(groups_.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return places[a] != places[b] ? places[a] < places[b] : a > b; });
    std::vector<Group> scheduled;
    scheduled.reserve(order.size());
    for (size_t i = 0; i < order.size(); ++i) {
      scheduled.push_back(std::move(groups_[order[i]]));
      scheduled.back().feeds_next = i + 1 < order.size() && followers[order[i]] == order[i + 1];
    }
    return scheduled;
  }

  void Place(const Instruction& x) {
    const Notes& notes = notes_[x.id];
    if (x.opcode == Opcode::kParameter || x.opcode == Opcode::kConstant) return;
    const bool may_have_effects = x.type.dtype == DType::kInvalid;
    if (notes.group == kUnused && !may_have_effects) return;
    if (TryJoinScatter(x)) return;
    const bool joins = TryJoin(x);
    if (!joins) StartGroup(x);
    const int index = joins ? notes.group : static_cast<int>(groups_.size()) - 1;
    Group& group = groups_[index];
    if (products_[x.id]) {
      group.product = std::move(products_[x.id]);
      const Product& p = *group.product;
      for (const Instruction* operand : {p.left, p.right(), p.left_scale, p.bias, p.residual, p.last_bias}) {
        NoteUse(operand, index, false);
      }
    } else if (const Instruction* input = DepthwiseGradientInput(x, accesses_)) {
      for (const Instruction* operand : {input, x.operands[1]}) NoteUse(operand, index, false);
    } else if (joins && x.opcode == Opcode::kGather) {
      group.members.push_back({&x, false});
      for (const Instruction* operand : x.operands) NoteUse(operand, index, false);
    } else {
      const bool is_member = IsMap(x) || notes.row_length > 0;
      if (is_member) group.members.push_back({&x, !joins || notes.has_later_users});
      for (const Instruction* operand : x.operands)
        NoteUse(operand, index, is_member || group.ends_in_reduction);
    }
  }

  const ir::Computation& computation_;
  const Accesses& accesses_;
  std::vector<std::unique_ptr<Product>> products_;
  std::vector<Notes> notes_;
  std::vector<Group> groups_;
};

std::string ToString(const Group& group) {
  const auto name = [](const Instruction* x) { return std::string(InfoOf(x->opcode).text); };
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : " -> ") + part; };
  if (group.product) {
    std::string chain;
    for (const Instruction* x : group.product->chain) chain += (chain.empty() ? "[" : " ") + name(x);
    add(chain + "]");
  }
  if (!group.members.empty()) {
    std::string steps;
    for (const Group::Member& member : group.members) {
      steps += (steps.empty() ? "{" : " ") + name(member.instruction) + (member.is_output ? "*" : "");
    }
    add((group.columns > 1 ? fmt::format("{}x{} ", group.rows, group.columns) : "") + steps + "}");
  }
  if (group.gather != nullptr) add(name(group.gather));
  if (text.empty() || group.ends_in_reduction || group.gather != nullptr) add(name(group.root));
  return text;
}

}  // namespace

std::vector<Group> FormGroups(const ir::Computation& computation, const Accesses& accesses) {
  return Fuser(computation, accesses).Run();
}

std::string ToString(const std::vector<Group>& groups) {
  std::string text;
  for (const Group& group : groups) {
    if (group.root->opcode != Opcode::kGetTupleElement) text += ToString(group) + "\n";
  }
  return text;
}

}  // namespace millrace::cpu
