// tests/python/test_mpi.py runs these under mpirun. The tests of Job share one; each of the others needs its
// own.

#include <mpi.h>
#include <sys/mman.h>

#include <csignal>
#include <thread>

#include "service/job.h"
#include "service/support.h"

namespace millrace::service {
namespace {

using Body = std::function<Op(Builder&, Op)>;

Op Summed(Builder& /*builder*/, Op x) { return AllReduce(x); }
Op Itself(Builder& /*builder*/, Op x) { return x; }

// Replica r starts with the numbers sin(r), sin(r + 1) and so on.
struct Replicas {
  explicit Replicas(int count, int64_t size = 4, bool is_spread = true)
      : count(count),
        shape(F32({size})),
        service({.cpu_devices = count, .spans_mpi_job = is_spread}),
        all(service.FindDevices("CPU", count)) {
    std::vector<Literal> values;
    for (int replica = 0; replica < count; ++replica) {
      Floats row(size);
      for (int64_t i = 0; i < size; ++i) row[i] = static_cast<float>(std::sin(replica + i));
      values.push_back(Vector(row));
    }
    start = service.TransferToReplicas(values, all);
  }

  Computation Of(const Body& body) const { return Make(shape, body, count); }
  DataHandle Execute(const Body& body) { return service.Execute(Of(body), {start}, {all}); }
  std::vector<Floats> Read(DataHandle data) const {
    std::vector<Floats> rows(count);
    for (int r = 0; r < count; ++r) rows[r] = service.TransferFromDevice(data, r).ToVector<float>();
    return rows;
  }
  std::vector<Floats> Run(const Body& body) { return Read(Execute(body)); }
  bool is_last() const { return service.process_index() == service.process_count() - 1; }

  int count;
  Shape shape;
  Service service;
  DeviceHandle all;
  DataHandle start;
};

void ExpectAsInOneProcess(int replicas, int64_t size, const Body& body) {
  EXPECT_EQ(Replicas(replicas, size).Run(body), Replicas(replicas, size, false).Run(body));
}

TEST(Job, CollectivesGiveTheBitsOfOneProcess) {
  for (const int replicas : {2, 3, 6}) {
    for (const int64_t size : {0, 12, 60'006}) {
      ExpectAsInOneProcess(replicas, size, Summed);
      ExpectAsInOneProcess(replicas, size, [](Builder&, Op x) {
        return AllGather(ReduceScatter(x, 0), 0) * AllToAll(x, 0) + CollectivePermute(x, {{0, 1}});
      });
    }
  }
}

TEST(Job, EachProcessCompilesAndRunsOnlyItsOwnReplica) {
  Service service({.cpu_devices = 2});
  const DeviceHandle both = service.FindDevices("CPU", 2);
  const DataHandle own = service.TransferToDevice(Vector({service.process_index() + 1.0f}), both);
  const DataHandle sum = service.Execute(Make(F32({1}), Summed, 2), {own}, {both});
  EXPECT_EQ(service.TransferFromDevice(sum).ToVector<float>(), Floats{3});
  EXPECT_EQ(service.compilation_count(), service.process_index() < 2 ? 1 : 0);

  const DataHandle second = service.Execute(Make(F32({1}), Itself), {own}, {service.FindDevices("CPU:1")});
  EXPECT_EQ(service.TransferFromDevice(second).ToVector<float>(), Floats{2});
}

TEST(Job, OneReplicaNeedsNoOtherProcess) {
  Service service;
  if (service.process_index() != 1) return;
  const DataHandle result = service.Execute(Make(F32({1}), Summed), {service.TransferToDevice(Vector({7}))});
  EXPECT_EQ(service.TransferFromDevice(result).ToVector<float>(), Floats{7});
}

TEST(Job, GroupsMayLoopForDifferentTimes) {
  const Shape state = Shape::Tuple({F32({4}), F32({})});
  const auto goes_on = Make(
      state, [](Builder&, Op s) { return GetTupleElement(s, 1) > 0; }, 4);
  const auto step = Make(
      state,
      [](Builder& b, Op s) {
        return b.Tuple(
            {AllReduce(GetTupleElement(s, 0), Reduction::kSum, {{0, 1}, {2, 3}}), GetTupleElement(s, 1) - 1});
      },
      4);
  ExpectAsInOneProcess(4, 4, [&](Builder& b, Op x) {
    const Op times = Convert(b.ReplicaId() / 2 * 3 + 1, ElementType::kF32);
    return GetTupleElement(While(goes_on, step, b.Tuple({x, times})), 0);
  });
}

TEST(Job, AFailedCheckStopsEveryProcess) {
  Replicas replicas(2);
  const Body spin = [](Builder& b, Op) { return Spin(-Convert(b.ReplicaId(), ElementType::kF32)); };
  for (const Body& rest : {Body(Summed), Body(Itself), spin}) {
    EXPECT_TRUE(IsRefused("replica 1: the second gives up", [&] {
      replicas.Execute([&](Builder& b, Op x) {
        Check(Equal(b.ReplicaId(), 0), "the second gives up");
        return rest(b, x);
      });
    }));
  }
  ExpectAsInOneProcess(2, 4, Summed);
}

TEST(Job, ARequestThatOneProcessRefusesFailsInAll) {
  Replicas replicas(2);
  if (replicas.is_last()) replicas.service.Unregister(replicas.start);
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "argument 0", [&] { replicas.Execute(Summed); }));
}

TEST(Job, DisagreementIsAnErrorAndNoHang) {
  Replicas replicas(2);
  EXPECT_TRUE(Throws(StatusCode::kAborted, "replica 1 never reaches", [&] {
    replicas.Execute([&](Builder& b, Op x) {
      return Conditional(Equal(b.ReplicaId(), 0), {replicas.Of(Summed), replicas.Of(Itself)}, {x, x});
    });
  }));
  const bool is_first = replicas.service.process_index() == 0;
  EXPECT_TRUE(Throws(StatusCode::kAborted, "different calls", [&] {
    if (is_first) replicas.service.TransferFromDevice(replicas.start);
    replicas.Execute(Summed);
  }));
  EXPECT_TRUE(Throws(StatusCode::kAborted, "another computation", [&] {
    replicas.Execute([&](Builder&, Op x) {
      return Reduce(AllReduce(Slice(x, {0}, {is_first ? 1 : 4})), Reduction::kSum, {0});
    });
  }));
}

TEST(Job, ExecutionsRunAsynchronouslyAndInParallel) {
  Replicas replicas(4);
  const Computation sum = Make(F32({4}), Summed, 2);
  const ExecuteRequest low = {sum, {replicas.start}, {{{0, 1}}}};
  const ExecuteRequest high = {sum, {replicas.start}, {{{2, 3}}}};
  const Execution first = replicas.service.ExecuteAsync(sum, low.arguments, low.options);
  const Execution second = replicas.service.ExecuteAsync(sum, high.arguments, high.options);
  const std::vector<DataHandle> both = replicas.service.ExecuteParallel({low, high});
  const auto first_of = [&](DataHandle data) {
    return *replicas.service.TransferFromDevice(data).data<float>();
  };
  for (const DataHandle data : {first.Wait(), both[0]}) EXPECT_FLOAT_EQ(first_of(data), std::sin(1));
  for (const DataHandle data : {second.Wait(), both[1]})
    EXPECT_FLOAT_EQ(first_of(data), std::sin(2) + std::sin(3));
}

TEST(Job, OneProcessCancelsForAll) {
  Replicas replicas(2);
  const Computation spin = replicas.Of([](Builder& b, Op) { return Spin(b.Full(F32({}), 0)); });
  const Execution execution = replicas.service.ExecuteAsync(spin, {replicas.start}, {replicas.all});
  if (replicas.is_last()) execution.Cancel();
  EXPECT_TRUE(Throws(StatusCode::kCancelled, "cancelled", [&] { execution.Wait(); }));
}

TEST(Host, StartsAndEndsMpiItself) {
  ASSERT_EQ(MPI_Init(nullptr, nullptr), MPI_SUCCESS);
  // A receive of the host's that would catch any message of Millrace's on the same communicator.
  int rank = -1;
  int got = -1;
  MPI_Request request;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  Replicas replicas(4);
  EXPECT_TRUE(
      IsRefused("no", [&] { replicas.Execute([](Builder&, Op x) { return Check(x > 9, "no"), x; }); }));
  ExpectAsInOneProcess(4, 4, Summed);
  std::thread([&] {
    EXPECT_TRUE(
        Throws(StatusCode::kFailedPrecondition, "one thread only", [&] { replicas.Execute(Summed); }));
  }).join();
  MPI_Send(&rank, 1, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(got, 1 - rank);
  ASSERT_EQ(MPI_Finalize(), MPI_SUCCESS);
  EXPECT_TRUE(Throws(StatusCode::kFailedPrecondition, "MPI_Finalize", [&] { replicas.Execute(Summed); }));
}

TEST(Ending, OneProcessLeavesEarly) {
  Replicas replicas(2);
  replicas.Execute(Summed);
  for (int i = 0; i < 2 && !replicas.is_last(); ++i)
    EXPECT_TRUE(Throws(StatusCode::kAborted, "process 1 of the MPI job has ended",
                       [&] { replicas.Execute(Summed); }));
}

TEST(Ending, OneProcessIsKilled) {
  Replicas replicas(2);
  for (int step = 0;; ++step) {
    if (step == 3 && replicas.is_last()) raise(SIGKILL);
    replicas.Execute(Summed);
  }
}

// The sender's pages are mostly never touched, so only the receiver needs the memory.
TEST(Large, MessagesPassTwoGigabytes) {
  constexpr size_t kBytes = (size_t{1} << 31) + 4096;
  constexpr std::array kMarks = {size_t{0}, size_t{1} << 30, kBytes - 1};
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  madvise(memory, kBytes, MADV_HUGEPAGE);
  const std::span bytes(static_cast<std::byte*>(memory), kBytes);
  World& world = Job::Get().world();
  const bool sends = world.rank() == 0;
  std::vector<World::Pieces> sent(2);
  std::vector<World::Pieces> received(2);
  (sends ? sent[1] : received[0]).push_back(bytes);
  for (const std::byte mark : {std::byte{1}, std::byte{2}}) {
    for (const size_t place : kMarks) bytes[place] = sends ? mark : std::byte{0};
    mark == std::byte{1} ? world.AllToAll(sent, received) : world.Broadcast(0, {bytes});
    for (const size_t place : kMarks) EXPECT_EQ(bytes[place], mark);
  }
}

}  // namespace
}  // namespace millrace::service
