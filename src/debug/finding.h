#pragma once

#include <string>
#include <vector>

#include "debug/summary.h"
#include "runtime/instrument.h"

namespace millrace::debug {

// One execution of a node.
struct Site {
  struct Iteration {
    std::string loop;
    // From 0.
    int64_t index;
  };

  Site() = default;
  Site(const runtime::Step& step, const runtime::Place& place);
  Site(std::string node, std::string op) : node(std::move(node)), op(std::move(op)) {}

  std::string node;
  std::string op;
  // Empty in the outermost graph.
  std::string function;
  // Outermost first.
  std::vector<Iteration> iterations;
};

// "node 'a/b' (Exp)".
std::string ToString(const Site& site);

// Where NaNs or infinities began.
struct Finding {
  struct Input {
    std::string name;
    Summary summary;
  };

  Site site;
  // Whether the node worked them out. Otherwise they came in with a weight, a constant, a feed or a file.
  bool is_made = false;
  // "output 0", or "the variable 'w'".
  std::string holder;
  Summary summary;
  std::vector<Input> inputs;
  // Each is a sentence about what came before or after.
  std::vector<std::string> notes;
};

// "node 'a/b' (Exp) made 2 +Inf, the first at [0,3] of output 0".
std::string Headline(const Finding& finding);

// The rest, as labels and their texts.
std::vector<std::vector<std::string>> Details(const Finding& finding);

// All of it on one line, for a status.
std::string ToString(const Finding& finding);

}  // namespace millrace::debug
