#include "gpu/emitter/index.h"

#include <algorithm>
#include <numeric>

namespace millrace::gpu {
namespace {

// whole * divisor + rest, where the least value of `rest` is in [0, divisor).
struct Parts {
  Index whole;
  Index rest;
};

Parts TakeMultiples(const Index& a, int64_t divisor) {
  Parts parts = {0, a.constant()};
  for (const Index::Term& term : a.terms()) {
    if (term.factor % divisor == 0) {
      parts.whole = parts.whole + Index({term.atom, term.factor / divisor});
    } else {
      parts.rest = parts.rest + Index(term);
    }
  }
  const int64_t carry = -CeilDiv(-parts.rest.min(), divisor);
  return {parts.whole + carry, parts.rest + -carry * divisor};
}

// The largest factor of the divisor by which `a` divides with no new atom, or 1. As 4 * thread + 3 over 12 is
// thread over 3, the lanes of a thread then share their divisions.
int64_t EasyFactor(const Index& a, int64_t divisor) {
  int64_t best = 1;
  for (const Index::Term& term : a.terms()) {
    const int64_t factor = std::gcd(term.factor, divisor);
    if (factor > best && TakeMultiples(a, factor).rest.max() < factor) best = factor;
  }
  return best;
}

const Atom* SoleAtom(const Index& a, Atom::Kind kind) {
  const bool is_bare = a.terms().size() == 1 && a.terms()[0].factor == 1 && a.constant() == 0;
  return is_bare && a.terms()[0].atom->kind == kind ? a.terms()[0].atom : nullptr;
}

Index NewAtom(Atom::Kind kind, const Index& dividend, int64_t divisor, int64_t max) {
  return dividend.terms()[0].atom->owner->Intern({kind, max, "", dividend, divisor});
}

}  // namespace

int64_t Index::min() const {
  int64_t sum = constant_;
  for (const Term& term : terms_) sum += std::min<int64_t>(term.factor, 0) * term.atom->max;
  return sum;
}

int64_t Index::max() const { return -(*this * -1).min(); }

int64_t Index::step() const {
  int64_t step = 0;
  for (const Term& term : terms_) step = std::gcd(step, term.factor);
  return step;
}

std::string Index::Key() const {
  std::string key = std::to_string(constant_);
  for (const Term& term : terms_) key += fmt::format(" {}x{}", term.factor, term.atom->id);
  return key;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    auto* place = std::find_if(sum.terms_.begin(), sum.terms_.end(),
                               [&](const Index::Term& other) { return other.atom->id >= term.atom->id; });
    if (place == sum.terms_.end() || place->atom != term.atom) {
      sum.terms_.insert(place, term);
    } else if ((place->factor += term.factor) == 0) {
      sum.terms_.erase(place);
    }
  }
  return sum;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant_ *= factor;
  for (Index::Term& term : a.terms_) term.factor *= factor;
  return a;
}

Index operator/(const Index& a, int64_t divisor) {
  const auto [whole, rest] = TakeMultiples(a, divisor);
  if (rest.max() < divisor) return whole;
  if (const int64_t factor = EasyFactor(rest, divisor); factor > 1) {
    return whole + TakeMultiples(rest, factor).whole / (divisor / factor);
  }
  if (const Atom* inner = SoleAtom(rest, Atom::Kind::kQuotient)) {
    return whole + inner->dividend / (inner->divisor * divisor);
  }
  return whole + NewAtom(Atom::Kind::kQuotient, rest, divisor, rest.max() / divisor);
}

Index operator%(const Index& a, int64_t divisor) {
  Index rest = TakeMultiples(a, divisor).rest;
  if (rest.max() < divisor) return rest;
  if (const int64_t factor = EasyFactor(rest, divisor); factor > 1) {
    const Parts parts = TakeMultiples(rest, factor);
    return parts.whole % (divisor / factor) * factor + parts.rest;
  }
  const Atom* inner = SoleAtom(rest, Atom::Kind::kRemainder);
  if (inner != nullptr && inner->divisor % divisor == 0) return inner->dividend % divisor;
  return NewAtom(Atom::Kind::kRemainder, rest, divisor, divisor - 1);
}

Indices Coordinates(const Index& position, const Dims& dims) {
  Indices coordinates(dims.size());
  int64_t inner = 1;
  for (size_t axis = dims.size(); axis-- > 0; inner *= dims[axis]) {
    coordinates[axis] = position / inner % dims[axis];
  }
  return coordinates;
}

Index Position(const Indices& coordinates, const Dims& dims) {
  Index position;
  for (size_t axis = 0; axis < dims.size(); ++axis) position = position * dims[axis] + coordinates[axis];
  return position;
}

Index Follow(const cpu::Layout& layout, const Index& position) {
  Dims sizes;
  const cpu::StridedAxes axes = layout.Merged();
  for (const cpu::StridedAxis& axis : axes) sizes.push_back(axis.size);
  const Indices coordinates = Coordinates(position, sizes);
  Index sum = layout.offset;
  for (size_t i = 0; i < axes.size(); ++i) sum = sum + coordinates[i] * axes[i].stride;
  return sum;
}

Index Atoms::Intern(Atom atom) {
  if (atom.max == 0) return 0;
  std::unique_ptr<Atom>& known = atoms_[fmt::format("{} {} {} {} {}", static_cast<int>(atom.kind), atom.max,
                                                    atom.name, atom.divisor, atom.dividend.Key())];
  if (!known) {
    atom.owner = this;
    atom.id = atoms_.size();
    known = std::make_unique<Atom>(std::move(atom));
  }
  return Index({known.get(), 1});
}

}  // namespace millrace::gpu
