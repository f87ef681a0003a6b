#include "bindings.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include <atomic>

// Python's handler of SIGINT only leaves a note for the interpreter, which a long run would keep waiting. So
// a handler of ours stands in front of it, but only while Ctrl-C means KeyboardInterrupt: a program that
// handles the signal itself gets its run finished.

namespace millrace::python {
namespace {

std::atomic<bool> interrupted = false;
void (*python_handler)(int) = nullptr;

void OnInterrupt(int number) {
  python_handler(number);
  interrupted = true;
}

void StandInFront() {
  struct sigaction action = {};
  if (sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler == OnInterrupt) return;
  if ((action.sa_flags & SA_SIGINFO) != 0 || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
    return;
  // Someone else's handler may pass the signal on to ours, which must not pass it back.
  if (python_handler != nullptr && action.sa_handler != python_handler) return;
  const nb::module_ signal = nb::module_::import_("signal");
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return;
  python_handler = action.sa_handler;
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, nullptr);
}

// Notebooks and asyncio put Python's handler back now and then. A look costs a system call, a tenth of a
// small model's run, and so there is one for each tick of the coarse clock.
void KeepInFront() {
  static timespec last_look = {};
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == last_look.tv_nsec && now.tv_sec == last_look.tv_sec) return;
  last_look = now;
  StandInFront();
}

}  // namespace

void RunInterruptibly(FunctionRef<void(const RunOptions& options)> run) {
  thread_local const bool kIsMainThread = gettid() == getpid();
  RunOptions options;
  if (kIsMainThread) {
    KeepInFront();
    interrupted.store(false, std::memory_order_relaxed);
    options.stop = &interrupted;
  }
  // A Ctrl-C may have come while the inputs were being converted.
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  try {
    const nb::gil_scoped_release released;
    run(options);
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
}

}  // namespace millrace::python
