#include "ops/print_listeners.h"

#include <atomic>

namespace millrace::ops {
namespace {

// A list that only grows needs no lock, so a listener may itself print or register another.
struct Link {
  PrintListener listener;
  std::atomic<Link*> next = nullptr;
};

std::atomic<Link*> first = nullptr;

}  // namespace

void AddPrintListener(PrintListener listener) {
  auto* const added = new Link{listener};
  std::atomic<Link*>* end = &first;
  for (Link* taken = nullptr; !end->compare_exchange_strong(taken, added); taken = nullptr)
    end = &taken->next;
}

bool TellPrintListeners(const std::string& text) {
  const Link* const start = first;
  for (const Link* link = start; link != nullptr; link = link->next) link->listener(text.c_str());
  return start != nullptr;
}

}  // namespace millrace::ops
