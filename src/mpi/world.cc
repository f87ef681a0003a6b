#include "service/world.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>

#include "base/error.h"

namespace millrace::mpi {
namespace {

using service::World;

void Check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  Fail(Code::kUnavailable, "{} failed: {}", call, text);
}

#define MILLRACE_MPI(function, ...) Check(function(__VA_ARGS__), #function)

// Pieces as one datatype at MPI_BOTTOM, so that they travel from where they lie.
class Layout {
 public:
  explicit Layout(const World::Pieces& pieces) {
    // A block's length is an int.
    constexpr size_t kLongestBlock = size_t{1} << 30;
    std::vector<int> lengths;
    std::vector<MPI_Aint> addresses;
    for (const std::span<std::byte> piece : pieces) {
      for (size_t start = 0; start < piece.size(); start += kLongestBlock) {
        lengths.push_back(static_cast<int>(std::min(piece.size() - start, kLongestBlock)));
        MILLRACE_MPI(MPI_Get_address, &piece[start], &addresses.emplace_back());
      }
    }
    if (lengths.empty()) return;
    MILLRACE_MPI(MPI_Type_create_hindexed, static_cast<int>(lengths.size()), lengths.data(), addresses.data(),
                 MPI_BYTE, &type_);
    MILLRACE_MPI(MPI_Type_commit, &type_);
  }
  ~Layout() {
    if (type_ != MPI_BYTE) MPI_Type_free(&type_);
  }
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;

  int count() const { return type_ != MPI_BYTE ? 1 : 0; }
  MPI_Datatype type() const { return type_; }

 private:
  MPI_Datatype type_ = MPI_BYTE;
};

// One side of MPI_Alltoallw.
struct Layouts {
  explicit Layouts(std::span<const World::Pieces> by_process) {
    for (const World::Pieces& pieces : by_process) {
      counts.push_back(layouts.emplace_back(pieces).count());
      types.push_back(layouts.back().type());
    }
  }

  std::deque<Layout> layouts;
  std::vector<int> counts;
  std::vector<MPI_Datatype> types;
};

// Where each note starts among them all, and then where they end.
std::vector<int> Offsets(const std::vector<int>& lengths) {
  std::vector<int> offsets = {0};
  for (const int length : lengths) {
    Invariant(length <= INT_MAX - offsets.back(), "notes are short");
    offsets.push_back(offsets.back() + length);
  }
  return offsets;
}

class MpiWorld final : public World {
 public:
  MpiWorld() {
    int is_started = 0;
    int is_finished = 0;
    MILLRACE_MPI(MPI_Initialized, &is_started);
    MILLRACE_MPI(MPI_Finalized, &is_finished);
    if (is_finished) Fail(Code::kFailedPrecondition, "the program has called MPI_Finalize");
    if (!is_started) MILLRACE_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level_);
    MILLRACE_MPI(MPI_Query_thread, &thread_level_);
    RequireRightThread();
    MILLRACE_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &communicator_);
    MILLRACE_MPI(MPI_Comm_set_errhandler, communicator_, MPI_ERRORS_RETURN);
    MILLRACE_MPI(MPI_Comm_rank, communicator_, &rank_);
    MILLRACE_MPI(MPI_Comm_size, communicator_, &size_);
    // MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while all else still works.
    int key = 0;
    MILLRACE_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, OnFinalize, &key, nullptr);
    MILLRACE_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, this);
    MILLRACE_MPI(MPI_Comm_free_keyval, &key);
    if (!is_started) on_exit(OnExit, this);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool suits_any_thread() const override { return thread_level_ == MPI_THREAD_MULTIPLE; }

  std::vector<std::string> Swap(const std::vector<std::string>& notes) override {
    return Guarded([&] {
      std::string sent;
      std::vector<int> sent_lengths;
      for (const std::string& note : notes) {
        Invariant(note.size() <= INT_MAX - sent.size(), "notes are short");
        sent += note;
        sent_lengths.push_back(static_cast<int>(note.size()));
      }
      const std::vector<int> lengths = SwapLengths(sent_lengths);
      if (const auto ended = std::find(lengths.begin(), lengths.end(), kEnded); ended != lengths.end())
        Fail(Code::kAborted, "process {} of the MPI job has ended", ended - lengths.begin());
      const std::vector<int> offsets = Offsets(lengths);
      std::string received(offsets.back(), '\0');
      MILLRACE_MPI(MPI_Alltoallv, sent.data(), sent_lengths.data(), Offsets(sent_lengths).data(), MPI_BYTE,
                   received.data(), lengths.data(), offsets.data(), MPI_BYTE, communicator_);
      std::vector<std::string> replies(size_);
      for (int p = 0; p < size_; ++p) replies[p] = received.substr(offsets[p], lengths[p]);
      return replies;
    });
  }

  void AllToAll(std::span<const Pieces> sent, std::span<const Pieces> received) override {
    Guarded([&] {
      const Layouts out(sent);
      const Layouts in(received);
      const std::vector<int> zeros(size_);
      MILLRACE_MPI(MPI_Alltoallw, MPI_BOTTOM, out.counts.data(), zeros.data(), out.types.data(), MPI_BOTTOM,
                   in.counts.data(), zeros.data(), in.types.data(), communicator_);
    });
  }

  void Broadcast(int root, const Pieces& pieces) override {
    Guarded([&] {
      const Layout layout(pieces);
      MILLRACE_MPI(MPI_Bcast, MPI_BOTTOM, layout.count(), layout.type(), root, communicator_);
    });
  }

  void RaiseAlarm() override {
    Guarded([&] {
      for (int p = 0; p < size_; ++p) {
        if (p == rank_) continue;
        MPI_Request request = MPI_REQUEST_NULL;
        MILLRACE_MPI(MPI_Isend, nullptr, 0, MPI_BYTE, p, kAlarmTag, communicator_, &request);
        MILLRACE_MPI(MPI_Request_free, &request);
      }
    });
  }

  bool HasAlarm() override {
    int has_alarm = 0;
    Guarded([&] {
      MILLRACE_MPI(MPI_Iprobe, MPI_ANY_SOURCE, kAlarmTag, communicator_, &has_alarm, MPI_STATUS_IGNORE);
    });
    return has_alarm != 0;
  }

  void ClearAlarm(int from) override {
    Guarded([&] {
      MILLRACE_MPI(MPI_Recv, nullptr, 0, MPI_BYTE, from, kAlarmTag, communicator_, MPI_STATUS_IGNORE);
    });
  }

 private:
  static constexpr int kAlarmTag = 0;
  // In the place of a note's length.
  static constexpr int kEnded = -1;

  void RequireRightThread() const {
    int is_main = 1;
    if (thread_level_ < MPI_THREAD_SERIALIZED) MILLRACE_MPI(MPI_Is_thread_main, &is_main);
    if (!is_main) {
      Fail(Code::kFailedPrecondition,
           "MPI was started for one thread only: call from that thread, or ask for MPI_THREAD_MULTIPLE");
    }
  }

  // After a failure the processes may be at different calls, so none follows.
  template <typename Body>
  auto Guarded(const Body& body) -> decltype(body()) {
    const std::lock_guard lock(mutex_);
    if (communicator_ == MPI_COMM_NULL)
      Fail(Code::kFailedPrecondition, "the program has called MPI_Finalize");
    if (end_) throw *end_;
    RequireRightThread();
    try {
      return body();
    } catch (...) {
      end_ = CurrentError();
      throw;
    }
  }

  std::vector<int> SwapLengths(const std::vector<int>& sent) {
    std::vector<int> received(size_);
    MILLRACE_MPI(MPI_Alltoall, sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, communicator_);
    return received;
  }

  // Answers the next Swap of the others, who would otherwise wait for ever. It reports no failure, since
  // MPI's answer to one would be to abort.
  static int OnFinalize(MPI_Comm /*self*/, int /*key*/, void* attribute, void* /*state*/) {
    auto& world = *static_cast<MpiWorld*>(attribute);
    const std::lock_guard lock(world.mutex_);
    try {
      if (!world.end_) world.SwapLengths(std::vector<int>(world.size_, kEnded));
    } catch (...) {
      // The others have gone already.
    }
    MPI_Comm_free(&world.communicator_);
    return MPI_SUCCESS;
  }

  // A process that fails must not wait for the others. Since it does not finalize, the launcher ends the job.
  static void OnExit(int status, void* argument) {
    auto& world = *static_cast<MpiWorld*>(argument);
    if (status != 0 || getpid() != world.process_) return;
    const std::unique_lock lock(world.mutex_, std::try_to_lock);
    int is_finished = 0;
    if (lock && MPI_Finalized(&is_finished) == MPI_SUCCESS && !is_finished) MPI_Finalize();
  }

  const pid_t process_ = getpid();
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int thread_level_ = MPI_THREAD_SINGLE;
  int rank_ = 0;
  int size_ = 0;
  // Keeps the end of the process out of a call.
  std::recursive_mutex mutex_;
  std::optional<Error> end_;
};

}  // namespace
}  // namespace millrace::mpi

millrace::service::World* millrace_open_world() { return new millrace::mpi::MpiWorld; }
