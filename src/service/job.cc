#include "service/job.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <future>

#include "checkpoint/coding.h"

namespace millrace::service {
namespace {

std::optional<int> NumberIn(const char* variable) {
  const char* setting = std::getenv(variable);
  const std::string_view text = setting != nullptr ? setting : "";
  int number = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  return fault == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

World& OpenWorld() try {
  World& world = *MILLRACE_FROM_MODULE("mpi", millrace_open_world)();
  const Place place = LaunchedAs();
  if (world.rank() != place.index || world.size() != place.count) {
    Fail(Code::kFailedPrecondition,
         "the launcher says process {} of {}, and MPI says {} of {}: are they from one installation?",
         place.index, place.count, world.rank(), world.size());
  }
  return world;
} catch (const Error& error) {
  throw error.Within("replicas cannot span the MPI job (MILLRACE_MPI=0 keeps them in each process)");
}

}  // namespace

Place LaunchedAs() {
  if (NumberIn("MILLRACE_MPI") == 0) return {};
  // Open MPI's names, and those of MPICH and its relatives.
  for (const auto& [rank, size] :
       {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, std::pair{"PMI_RANK", "PMI_SIZE"}}) {
    const Place place = {NumberIn(rank).value_or(-1), NumberIn(size).value_or(0)};
    if (place.index >= 0 && place.index < place.count) return place;
  }
  return {};
}

Job::Job() : world_(OpenWorld()), process_(getpid()) {}

Job& Job::Get() {
  static Job* const kJob = new Job;
  if (kJob->process_ != getpid()) Fail(Code::kFailedPrecondition, "a forked child is no part of the MPI job");
  return *kJob;
}

void Job::Post(std::function<void()> task) {
  if (is_async()) return queue_.Push(std::move(task));
  const std::lock_guard lock(turn_);
  task();
}

void Job::Run(const std::function<void()>& task) {
  const auto done = std::make_shared<std::promise<std::optional<Error>>>();
  std::future<std::optional<Error>> outcome = done->get_future();
  Post([done, &task] { done->set_value(FailureOf(task)); });
  if (const std::optional<Error> failure = outcome.get()) throw *failure;
}

std::vector<std::string> Job::Meet(uint64_t purpose, const std::optional<Error>& failure,
                                   std::vector<std::string> notes) {
  // The others may be in a loop that holds no collective.
  if (failure) world_.RaiseAlarm();
  std::string header(checkpoint::BytesOf(purpose));
  header += checkpoint::BytesOf(failure ? failure->code() : Code::kOk);
  notes.resize(world_.size());
  for (std::string& note : notes) note = header + (failure ? failure->message() : note);

  notes = world_.Swap(notes);
  std::optional<Error> first_failure;
  bool all_agree = true;
  for (int process = 0; process < world_.size(); ++process) {
    checkpoint::Decoder note(notes[process]);
    all_agree &= note.Fixed<uint64_t>() == purpose;
    const auto code = note.Fixed<Code>();
    notes[process] = std::string(note.rest());
    if (code == Code::kOk) continue;
    if (process != world_.rank()) world_.ClearAlarm(process);
    if (!first_failure) first_failure = Error(code, notes[process]);
  }
  if (first_failure) throw *first_failure;
  if (!all_agree) {
    Fail(Code::kAborted,
         "the processes of the MPI job made different calls: all must execute and transfer in one order");
  }
  return notes;
}

}  // namespace millrace::service
