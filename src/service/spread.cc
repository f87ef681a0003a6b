#include "service/spread.h"

#include "checkpoint/coding.h"
#include "ops/text/hashes.h"

namespace millrace::service {
namespace {

using checkpoint::AppendVarint;
using checkpoint::Decoder;
using Parcel = LocalRendezvous::Parcel;
using Pause = LocalRendezvous::Pause;

// How long a failure elsewhere may go unnoticed while replicas compute.
constexpr std::chrono::milliseconds kAlarmInterval(20);

std::span<std::byte> BytesOf(const Tensor& tensor) { return {tensor.bytes(), tensor.byte_size()}; }

void AppendLabel(std::string& note, const Parcel& parcel) {
  const Tensor& tensor = parcel.tensor;
  for (const int number :
       {parcel.from, parcel.to, parcel.tag, static_cast<int>(tensor.dtype()), tensor.rank()})
    AppendVarint(note, number);
  for (const int64_t size : tensor.dims()) AppendVarint(note, size);
}

// The parcel that a label stands for, with room for its tensor.
Parcel TakeLabel(Decoder& note) {
  const auto number = [&] { return static_cast<int>(note.Varint()); };
  Parcel parcel = {number(), number(), number()};
  const auto dtype = static_cast<DType>(number());
  Dims dims(number());
  for (int64_t& size : dims) size = static_cast<int64_t>(note.Varint());
  parcel.tensor = Tensor(dtype, dims);
  return parcel;
}

// A process enters a round when none of its replicas can go on. So a round in which nobody sends anything is
// the last, and shows a deadlock with no timeout.
class Round {
 public:
  Round(Job& job, uint64_t purpose, Pause pause)
      : job_(job),
        purpose_(purpose),
        pause_(std::move(pause)),
        sent_(job.world().size()),
        received_(job.world().size()) {}

  // Returns whether another must follow.
  bool Play(LocalRendezvous& rendezvous, const std::vector<int>& owners) {
    std::vector<std::string> notes;
    if (!pause_.failure) pause_.failure = FailureOf([&] { notes = WriteNotes(owners); });
    notes = job_.Meet(purpose_, pause_.failure, std::move(notes));
    if (std::none_of(notes.begin(), notes.end(), [](const std::string& note) { return note[0] == kSends; })) {
      for (const std::string& note : notes) {
        if (note.size() > 1) throw Error(Code::kAborted, note.substr(1));
      }
      return false;
    }
    // No tensor may leave before every process has found room.
    job_.Meet(purpose_, FailureOf([&] { MakeRoom(notes); }));
    job_.world().AllToAll(sent_, received_);
    for (Parcel& parcel : arrivals_)
      rendezvous.Send(parcel.from, parcel.to, parcel.tag, std::move(parcel.tensor));
    return true;
  }

 private:
  // A note starts with one of these. Labels follow the first, and why it waits, if it does, the second.
  static constexpr char kSends = 's';
  static constexpr char kIdle = 'i';

  std::vector<std::string> WriteNotes(const std::vector<int>& owners) {
    std::vector<std::string> notes(sent_.size(),
                                   pause_.outbox.empty() ? kIdle + pause_.wait : std::string{kSends});
    for (Parcel& parcel : pause_.outbox) {
      parcel.tensor.MoveToHost();
      AppendLabel(notes[owners[parcel.to]], parcel);
      sent_[owners[parcel.to]].push_back(BytesOf(parcel.tensor));
    }
    return notes;
  }

  void MakeRoom(const std::vector<std::string>& notes) {
    for (size_t process = 0; process < notes.size(); ++process) {
      Decoder note(notes[process]);
      if (note.Fixed<char>() != kSends) continue;
      while (!note.rest().empty())
        received_[process].push_back(BytesOf(arrivals_.emplace_back(TakeLabel(note)).tensor));
    }
  }

  Job& job_;
  const uint64_t purpose_;
  Pause pause_;
  std::vector<Parcel> arrivals_;
  // By process.
  std::vector<World::Pieces> sent_;
  std::vector<World::Pieces> received_;
};

Pause AwaitPauseOrAlarm(World& world, LocalRendezvous& rendezvous) {
  while (true) {
    if (std::optional<Pause> pause = rendezvous.AwaitPause(kAlarmInterval)) return std::move(*pause);
    // Whoever raised it brings a failure to the round, so nothing else there matters.
    if (world.HasAlarm()) return {};
  }
}

}  // namespace

void Ferry(Job& job, LocalRendezvous& rendezvous, const std::vector<int>& owners, const hlo::Shape& result) {
  const uint64_t purpose =
      ops::Fingerprint(fmt::format("execute for {} in {}", result, Dims(owners.begin(), owners.end())));
  while (Round(job, purpose, AwaitPauseOrAlarm(job.world(), rendezvous)).Play(rendezvous, owners)) {
  }
}

Buffers Share(Job& job, const Buffers& value, const hlo::Shape& shape, int owner) {
  Buffers shared;
  World::Pieces pieces;
  const auto prepare = [&] {
    shared = job.world().rank() == owner
                 ? value.Map<Tensor>([](const Tensor& leaf) { return leaf.OnHost(); })
                 : shape.Map<Tensor>([](const ir::Type& type) { return Tensor(type.dtype, type.dims); });
    for (const Tensor& leaf : shared.Leaves()) pieces.push_back(BytesOf(leaf));
  };
  job.Meet(ops::Fingerprint(fmt::format("share {} from {}", shape, owner)), FailureOf(prepare));
  job.world().Broadcast(owner, pieces);
  return shared;
}

}  // namespace millrace::service
