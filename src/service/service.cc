#include <numeric>

#include "service/compilation_cache.h"
#include "service/internals.h"

namespace millrace::service {

// It holds the arguments' buffers, so that they outlive their handles.
struct Execution::State {
  explicit State(const std::vector<int>& devices)
      : group(static_cast<int>(devices.size())), result{devices, std::vector<Buffers>(devices.size())} {}

  void Run(int replica) {
    std::vector<Tensor> own = std::move(arguments[replica]);
    group.Run(replica, [&](const Replica& self) {
      result.replicas[replica] = function->result.Around(executable->Run(std::move(own), self));
    });
  }

  DataHandle Wait() {
    group.Wait();
    std::call_once(registering, [&] { handle.id = tracker->Register(std::move(result)); });
    return handle;
  }

  ReplicaGroup group;
  Allocation result;
  hlo::FunctionPtr function;
  std::shared_ptr<const Executable> executable;
  // By replica.
  std::vector<std::vector<Tensor>> arguments;
  std::shared_ptr<AllocationTracker> tracker;
  std::once_flag registering;
  DataHandle handle;
};

using ExecutionPtr = std::shared_ptr<Internals::ExecutionState>;

struct Service::State {
  explicit State(const ServiceOptions& options)
      : threads(Workers(options.threads).count()), devices(options.cpu_devices) {
    Require(options.threads >= 0, "there cannot be {} threads", options.threads);
  }

  void ValidatePlace(const hlo::Function& function, const DeviceHandle& on) const {
    devices.Validate(on.devices);
    Require(function.replicas == 0 || function.replicas == std::ssize(on.devices),
            "the computation was built for {} replicas, but the device handle has {}", function.replicas,
            on.devices.size());
  }

  std::shared_ptr<const Executable> Compile(const hlo::FunctionPtr& function, const DeviceHandle& on) {
    const int share = std::max(1, threads / static_cast<int>(on.devices.size()));
    return cache.Get(function, devices[on.devices[0]].back_end, share);
  }

  // Gives each replica the buffers that lie on its own device.
  void ResolveArgument(DataHandle handle, const hlo::Shape& expected, const DeviceHandle& on,
                       std::vector<std::vector<Tensor>>& arguments) const {
    const std::shared_ptr<const Allocation> allocation = tracker->Resolve(handle.id);
    const hlo::Shape shape = ShapeOf(allocation->replicas[0]);
    Require(shape == expected, "expected {}, got {}", expected, shape);
    const std::vector<int>& held = allocation->devices;
    for (size_t replica = 0; replica < on.devices.size(); ++replica) {
      const size_t place = std::find(held.begin(), held.end(), on.devices[replica]) - held.begin();
      Require(place < held.size(), "it is on {}, and has no buffer on {}", devices[held[0]].name,
              devices[on.devices[replica]].name);
      allocation->replicas[place].AppendLeaves(arguments[replica]);
    }
  }

  ExecutionPtr Prepare(const Computation& computation, const std::vector<DataHandle>& arguments,
                       const ExecuteOptions& options) {
    const hlo::FunctionPtr& function = FunctionOf(computation);
    ValidatePlace(*function, options.on);
    Require(arguments.size() == function->parameters.size(), "the computation takes {} arguments, got {}",
            function->parameters.size(), arguments.size());
    if (options.result_shape) {
      const hlo::Shape requested = FromPublic(*options.result_shape);
      Require(requested == function->result, "the computation gives {}, but {} was requested",
              function->result, requested);
    }
    auto execution = std::make_shared<Internals::ExecutionState>(options.on.devices);
    execution->arguments.resize(options.on.devices.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      try {
        ResolveArgument(arguments[i], function->parameters[i], options.on, execution->arguments);
      } catch (const Error& error) {
        throw error.Within(fmt::format("argument {}", i));
      }
    }
    execution->function = function;
    execution->executable = Compile(function, options.on);
    execution->tracker = tracker;
    return execution;
  }

  // Hands each replica from `first` on to its device, and has it call `after` at its end. All queues take
  // executions in one order, so that no two wait for each other.
  void Enqueue(
      const ExecutionPtr& execution, int first, const std::function<void()>& after = [] {}) {
    const std::vector<int> numbers = execution->result.devices;
    const std::lock_guard lock(enqueueing);
    for (int replica = first; replica < std::ssize(numbers); ++replica) {
      const auto job = [execution, replica, after] {
        execution->Run(replica);
        after();
      };
      try {
        devices[numbers[replica]].queue.Push(job);
      } catch (...) {
        // The system has no thread to give. Once it is stopped, the replica ends at once.
        execution->group.Stop(CurrentError());
        job();
      }
    }
  }

  int threads;
  std::shared_ptr<AllocationTracker> tracker = std::make_shared<AllocationTracker>();
  CompilationCache cache;
  std::mutex enqueueing;
  Devices devices;
};

bool Execution::is_done() const { return Internals::Get(*this).group.is_done(); }

DataHandle Execution::Wait() const {
  return Guarded([&] { return Internals::Get(*this).Wait(); });
}

void Execution::Cancel() const {
  Internals::Get(*this).group.Stop({Code::kCancelled, "the execution was cancelled"});
}

Service::Service(const ServiceOptions& options)
    : state_(Guarded([&] { return std::make_unique<State>(options); })) {}

Service::~Service() = default;

std::vector<std::string> Service::devices() const { return state_->devices.names(); }

DeviceHandle Service::FindDevices(std::string_view first, int replicas) const {
  return Guarded([&] {
    const int number = state_->devices.Find(first);
    const int64_t available = std::ssize(devices()) - number;
    Require(replicas >= 1 && replicas <= available, "there is room for 1 to {} replicas from {} on, not {}",
            available, first, replicas);
    DeviceHandle handle = {std::vector<int>(replicas)};
    std::iota(handle.devices.begin(), handle.devices.end(), number);
    state_->devices.Validate(handle.devices);
    return handle;
  });
}

DataHandle Service::TransferToDevice(const Literal& value, const DeviceHandle& to) {
  return TransferToReplicas(std::vector<Literal>(to.devices.size(), value), to);
}

// Neither a literal nor a handle's value ever changes, so CPU devices share their buffers with the host.
DataHandle Service::TransferToReplicas(const std::vector<Literal>& values, const DeviceHandle& to) {
  return Guarded([&] {
    state_->devices.Validate(to.devices);
    Require(values.size() == to.devices.size(), "there are {} values for {} replicas", values.size(),
            to.devices.size());
    const hlo::Shape first = ShapeOf(BuffersOf(values[0]));
    Allocation allocation = {to.devices};
    for (const Literal& value : values) {
      const hlo::Shape shape = ShapeOf(allocation.replicas.emplace_back(BuffersOf(value)));
      Require(shape == first, "the replicas' values must have one shape, got {} and {}", first, shape);
    }
    return DataHandle{state_->tracker->Register(std::move(allocation))};
  });
}

Literal Service::TransferFromDevice(DataHandle data, int replica) const {
  return Guarded([&] {
    const std::shared_ptr<const Allocation> allocation = state_->tracker->Resolve(data.id);
    Require(static_cast<size_t>(replica) < allocation->replicas.size(),
            "there is no replica {}: the value has {}", replica, allocation->replicas.size());
    return ToLiteral(allocation->replicas[replica]);
  });
}

Shape Service::GetShape(DataHandle data) const {
  return Guarded([&] { return ToPublic(ShapeOf(state_->tracker->Resolve(data.id)->replicas[0])); });
}

std::vector<DataHandle> Service::DeconstructTuple(DataHandle tuple) {
  return Guarded([&] {
    std::vector<DataHandle> elements;
    for (const uint64_t id : state_->tracker->DeconstructTuple(tuple.id)) elements.push_back({id});
    return elements;
  });
}

void Service::Unregister(DataHandle data) {
  Guarded([&] { state_->tracker->Unregister(data.id); });
}

size_t Service::handle_count() const { return state_->tracker->size(); }

void Service::Compile(const Computation& computation, const DeviceHandle& on) {
  Guarded([&] {
    state_->ValidatePlace(*FunctionOf(computation), on);
    state_->Compile(FunctionOf(computation), on);
  });
}

int64_t Service::compilation_count() const { return state_->cache.compilation_count(); }

DataHandle Service::Execute(const Computation& computation, const std::vector<DataHandle>& arguments,
                            const ExecuteOptions& options) {
  return Guarded([&] {
    const ExecutionPtr execution = state_->Prepare(computation, arguments, options);
    // The caller would only wait, so it is the first replica itself.
    if (options.on.devices.size() > 1) state_->Enqueue(execution, 1);
    execution->Run(0);
    return execution->Wait();
  });
}

Execution Service::ExecuteAsync(const Computation& computation, const std::vector<DataHandle>& arguments,
                                const ExecuteOptions& options) {
  return Guarded([&] {
    ExecutionPtr execution = state_->Prepare(computation, arguments, options);
    state_->Enqueue(execution, 0);
    return Internals::Wrap(std::move(execution));
  });
}

std::vector<DataHandle> Service::ExecuteParallel(const std::vector<ExecuteRequest>& requests) {
  return Guarded([&] {
    std::vector<ExecutionPtr> executions;
    std::vector<int> all_devices;
    for (const ExecuteRequest& request : requests) {
      executions.push_back(state_->Prepare(request.computation, request.arguments, request.options));
      for (const int device : request.options.on.devices) {
        Require(std::count(all_devices.begin(), all_devices.end(), device) == 0, "two requests ask for {}",
                state_->devices[device].name);
        all_devices.push_back(device);
      }
    }
    for (const ExecutionPtr& execution : executions) {
      state_->Enqueue(execution, 0, [execution, executions] {
        const std::optional<Error> failure = execution->group.failure();
        if (!failure) return;
        for (const ExecutionPtr& other : executions) other->group.Stop(*failure);
      });
    }
    // No result is registered unless all are.
    for (const ExecutionPtr& execution : executions) execution->group.Wait();
    std::vector<DataHandle> results;
    for (const ExecutionPtr& execution : executions) results.push_back(execution->Wait());
    return results;
  });
}

}  // namespace millrace::service
