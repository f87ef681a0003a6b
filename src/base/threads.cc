#include "base/threads.h"

#include <pthread.h>

#include <csignal>

namespace millrace {
namespace {

// A new thread inherits its creator's mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

void WithSignalsBlocked(FunctionRef<void()> call) {
  const SignalsBlocked blocked;
  call();
}

std::thread StartThread(std::function<void()> body) {
  const SignalsBlocked blocked;
  return std::thread([body = std::move(body)] {
    pthread_setname_np(pthread_self(), "millrace");
    body();
  });
}

}  // namespace millrace
