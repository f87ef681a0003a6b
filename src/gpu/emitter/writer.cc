#include "gpu/emitter/writer.h"

#include <numeric>

namespace millrace::gpu {

std::string Both(const std::string& condition, const std::string& other) {
  return condition.empty() || other.empty() ? condition + other : condition + " && " + other;
}

void Writer::Append(std::string_view line) {
  statements_.append(2 * scopes_.size(), ' ').append(line).push_back('\n');
}

std::string Writer::Let(std::string_view type, const std::string& expression) {
  std::string key = fmt::format("{} {}", type, expression);
  if (const std::string* known = Recall(key)) return *known;
  std::string name = NewName();
  Line("const {} {} = {};", type, name, expression);
  return Remember(std::move(key), std::move(name));
}

std::string Writer::Mutable(std::string_view type, std::string_view initial) {
  std::string name = NewName();
  Line("{} {} = {};", type, name, initial);
  return name;
}

void Writer::Block(const std::string& header, FunctionRef<void()> body) {
  Append(header + " {");
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  Append("}");
}

void Writer::If(const std::string& condition, FunctionRef<void()> body) {
  if (condition.empty()) return body();
  Block(fmt::format("if ({})", condition), body);
}

void Writer::For(int64_t count, int64_t unroll, FunctionRef<void(const Index&)> body) {
  if (count == 1) return body(0);
  NoteMagnitude(count);
  const std::string name = NewName();
  Block(fmt::format("UNROLL({2}) for (I {0} = 0; {0} < {1}; ++{0})", name, count, std::min(unroll, count)),
        [&] { body(atoms_.Intern({.max = count - 1, .name = name})); });
}

const std::string* Writer::Recall(std::string_view key) const {
  for (const StringMap<std::string>& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return &found->second;
  }
  return nullptr;
}

const std::string& Writer::Remember(std::string key, std::string name) {
  return scopes_.back()[std::move(key)] = std::move(name);
}

Index Writer::Variable(const std::string& expression, int64_t count) {
  NoteMagnitude(count);
  return count == 1 ? 0 : atoms_.Intern({.max = count - 1, .name = Let("I", expression)});
}

std::string Writer::NameOf(const Atom& atom) {
  if (atom.kind == Atom::Kind::kVariable) return atom.name;
  std::string key = fmt::format("atom {}", atom.id);
  if (const std::string* known = Recall(key)) return *known;
  const char sign = atom.kind == Atom::Kind::kQuotient ? '/' : '%';
  return Remember(std::move(key), Let("I", fmt::format("{} {} {}", Text(atom.dividend), sign, atom.divisor)));
}

std::string Writer::Text(const Index& index) {
  NoteMagnitude(std::max(index.max(), -index.min()));
  std::string text;
  const auto add = [&](int64_t factor, const std::string& magnitude) {
    text += (factor < 0 ? text.empty() ? "0 - " : " - " : text.empty() ? "" : " + ") + magnitude;
  };
  for (const auto& [atom, factor] : index.terms()) {
    add(factor, NameOf(*atom) + (std::abs(factor) == 1 ? "" : fmt::format(" * {}", std::abs(factor))));
  }
  if (index.constant() != 0 || text.empty())
    add(index.constant(), std::to_string(std::abs(index.constant())));
  return text.find(' ') == std::string::npos ? text : "(" + text + ")";
}

Guarded Writer::Within(const Index& index, int64_t count) {
  if (index.min() >= 0 && index.max() < count) return {index};
  if (index.max() < 0 || index.min() >= count) return {0, "false"};
  // Lanes that are in range together share their guard, and so remain neighbours.
  const int64_t step = std::gcd(index.step(), count);
  const std::string coarse = Text(index / step);
  // A negative index has wrapped to a large one.
  const std::string condition = Let("bool", fmt::format("{} < {}", coarse, count / step));
  return {Variable(fmt::format("{} ? {} : 0", condition, coarse), count / step) * step + index % step,
          condition};
}

}  // namespace millrace::gpu
