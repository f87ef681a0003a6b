#include "service/compilation_cache.h"
#include "service/execution.h"
#include "service/spread.h"

namespace millrace::service {
namespace {

using ExecutionPtr = std::shared_ptr<Internals::ExecutionState>;
using Part = Internals::ExecutionState::Part;

hlo::Shape ShapeIn(const Allocation& allocation) {
  return allocation.spread_shape ? *allocation.spread_shape : ShapeOf(allocation.replicas[0]);
}

Buffers MovedTo(const Device& device, const Buffers& value) {
  const auto& hardware = device.hardware.description();
  return value.Map<Tensor>([&](const Tensor& leaf) {
    if (!hardware.dtypes.Has(leaf.dtype()))
      Fail(Code::kUnimplemented, "{} ({}) cannot hold {}", device.name, hardware.model, leaf.dtype());
    return leaf.In(device.hardware.memory());
  });
}

}  // namespace

struct Service::State {
  explicit State(const ServiceOptions& options)
      : threads(Workers(options.threads).count()),
        place(options.spans_mpi_job ? LaunchedAs() : Place()),
        devices(options.cpu_devices, std::max(options.other_devices, place.count)) {
    Require(options.threads >= 0, "there cannot be {} threads", options.threads);
    Require(options.other_devices >= 0, "there cannot be {} devices", options.other_devices);
  }
  ~State() {
    // The job's turns come in order, so this one is after all of the service's.
    if (has_posted) FailureOf([] { Job::Get().Run([] {}); });
  }

  // Whether the call involves the other processes of the job. It must be known even for a bad request.
  bool Spreads(const DeviceHandle& on, const std::vector<DataHandle>& arguments = {}) const {
    const auto is_spread = [&](DataHandle data) {
      bool found = false;
      FailureOf([&] { found = tracker->Resolve(data.id)->spread_shape.has_value(); });
      return found;
    };
    return place.count > 1 &&
           (on.devices.size() > 1 || std::any_of(arguments.begin(), arguments.end(), is_spread));
  }

  int OwnerOf(int device) { return devices[device].index % place.count; }

  // The replicas that this process runs, compiled.
  std::vector<Part> Compile(const hlo::FunctionPtr& function, const DeviceHandle& on, bool is_spread) {
    std::vector<Part> parts;
    for (int replica = 0; replica < std::ssize(on.devices); ++replica) {
      if (!is_spread || OwnerOf(on.devices[replica]) == place.index)
        parts.push_back({replica, &devices[on.devices[replica]]});
    }
    for (Part& part : parts)
      part.executable =
          cache.Get(function, part.device->hardware, std::max(1, threads / static_cast<int>(parts.size())));
    return parts;
  }

  void ValidatePlace(const hlo::Function& function, const DeviceHandle& on) const {
    devices.Validate(on.devices);
    Require(function.replicas == 0 || function.replicas == std::ssize(on.devices),
            "the computation was built for {} replicas, but the device handle has {}", function.replicas,
            on.devices.size());
  }

  // Gives each replica the buffers that lie on its own device.
  void ResolveArgument(DataHandle handle, const hlo::Shape& expected, const DeviceHandle& on,
                       std::vector<std::vector<Tensor>>& arguments) {
    const std::shared_ptr<const Allocation> allocation = tracker->Resolve(handle.id);
    const hlo::Shape shape = ShapeIn(*allocation);
    Require(shape == expected, "expected {}, got {}", expected, shape);
    const std::vector<int>& held = allocation->devices;
    for (size_t replica = 0; replica < on.devices.size(); ++replica) {
      const size_t found = std::find(held.begin(), held.end(), on.devices[replica]) - held.begin();
      if (found == held.size()) {
        Fail(Code::kInvalidArgument, "it is on {}, and has no buffer on {}", devices[held[0]].name,
             devices[on.devices[replica]].name);
      }
      allocation->replicas[found].AppendLeaves(arguments[replica]);
    }
  }

  // By replica.
  std::vector<std::vector<Tensor>> ResolveArguments(const hlo::Function& function,
                                                    const std::vector<DataHandle>& handles,
                                                    const DeviceHandle& on) {
    Require(handles.size() == function.parameters.size(), "the computation takes {} arguments, got {}",
            function.parameters.size(), handles.size());
    std::vector<std::vector<Tensor>> arguments(on.devices.size());
    for (size_t i = 0; i < handles.size(); ++i) {
      try {
        ResolveArgument(handles[i], function.parameters[i], on, arguments);
      } catch (const Error& error) {
        throw error.Within(fmt::format("argument {}", i));
      }
    }
    return arguments;
  }

  ExecutionPtr Prepare(const ExecuteRequest& request) {
    const hlo::FunctionPtr& function = FunctionOf(request.computation);
    const DeviceHandle& on = request.options.on;
    ValidatePlace(*function, on);
    std::vector<std::vector<Tensor>> arguments = ResolveArguments(*function, request.arguments, on);
    if (request.options.result_shape) {
      const hlo::Shape requested = FromPublic(*request.options.result_shape);
      Require(requested == function->result, "the computation gives {}, but {} was requested",
              function->result, requested);
    }
    const bool is_spread = Spreads(on, request.arguments);
    std::vector<Part> parts = Compile(function, on, is_spread);
    for (Part& part : parts) part.arguments = std::move(arguments[part.replica]);
    std::vector<int> owners;
    for (size_t i = 0; is_spread && i < on.devices.size(); ++i) owners.push_back(OwnerOf(on.devices[i]));
    return std::make_shared<Internals::ExecutionState>(function, on.devices, std::move(parts), owners,
                                                       tracker);
  }

  std::vector<ExecutionPtr> PrepareAll(std::span<const ExecuteRequest> requests) {
    const auto spreads = [&](const ExecuteRequest& request) {
      return Spreads(request.options.on, request.arguments);
    };
    const auto spread_count = std::count_if(requests.begin(), requests.end(), spreads);
    Job* const job = spread_count > 0 ? &Job::Get() : nullptr;
    std::vector<ExecutionPtr> executions;
    std::vector<int> all_devices;
    const std::optional<Error> failure = FailureOf([&] {
      for (const ExecuteRequest& request : requests) {
        executions.push_back(Prepare(request));
        for (const int device : request.options.on.devices) {
          if (std::count(all_devices.begin(), all_devices.end(), device) > 0)
            Fail(Code::kInvalidArgument, "two requests ask for {}", devices[device].name);
          all_devices.push_back(device);
        }
      }
    });
    if (!failure) return executions;
    // The other processes may have found no fault, and would wait for this one.
    const Error refusal = failure->Within(fmt::format("process {}", place.index));
    for (int i = 0; i < spread_count; ++i) FailureOf([&] { job->Run([&] { job->Meet(0, refusal); }); });
    throw *failure;
  }

  // Hands each part from `first` on to its device, and has it call `after` at its end. All queues take
  // executions in one order, so that no two wait for each other.
  void Enqueue(const ExecutionPtr& execution, size_t first, const std::function<void()>& after) {
    for (size_t i = first; i < execution->parts.size(); ++i) {
      const auto task = [execution, i, after] {
        execution->Run(execution->parts[i]);
        after();
      };
      if (const auto failure = FailureOf([&] { execution->parts[i].device->queue.Push(task); })) {
        // The system has no thread to give. Once it is stopped, the replica ends at once.
        execution->group.Stop(*failure);
        task();
      }
    }
  }

  // Starts all but the first `kept` parts of each.
  void Start(
      const std::vector<ExecutionPtr>& executions, size_t kept, const std::function<void()>& after = [] {}) {
    const std::lock_guard lock(enqueueing);
    for (const ExecutionPtr& execution : executions) Enqueue(execution, kept, after);
    for (const ExecutionPtr& execution : executions) {
      if (!execution->is_spread()) continue;
      has_posted = true;
      const auto task = [execution, after] {
        execution->RunAcross(Job::Get());
        after();
      };
      if (const auto failure = FailureOf([&] { Job::Get().Post(task); })) execution->group.Conclude(failure);
    }
  }

  const int threads;
  const Place place;
  std::shared_ptr<AllocationTracker> tracker = std::make_shared<AllocationTracker>();
  CompilationCache cache;
  std::mutex enqueueing;
  bool has_posted = false;
  Devices devices;
};

Service::Service(const ServiceOptions& options)
    : state_(Guarded([&] { return std::make_unique<State>(options); })) {}

Service::~Service() = default;

std::vector<std::string> Service::devices() const { return state_->devices.names(); }

int Service::process_index() const { return state_->place.index; }

int Service::process_count() const { return state_->place.count; }

DeviceHandle Service::FindDevices(std::string_view first, int replicas) const {
  return Guarded([&] {
    DeviceHandle handle = {state_->devices.FindFrom(first)};
    Require(replicas >= 1 && replicas <= std::ssize(handle.devices),
            "there is room for 1 to {} replicas from {} on, not {}; ServiceOptions can ask for more devices",
            handle.devices.size(), first, replicas);
    handle.devices.resize(replicas);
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
    Allocation allocation = {to.devices, std::vector<Buffers>(values.size())};
    if (state_->Spreads(to)) allocation.spread_shape = first;
    for (size_t replica = 0; replica < values.size(); ++replica) {
      const Buffers& value = BuffersOf(values[replica]);
      const hlo::Shape shape = ShapeOf(value);
      Require(shape == first, "the replicas' values must have one shape, got {} and {}", first, shape);
      const int device = to.devices[replica];
      if (!allocation.spread_shape || state_->OwnerOf(device) == state_->place.index)
        allocation.replicas[replica] = MovedTo(state_->devices[device], value);
    }
    return DataHandle{state_->tracker->Register(std::move(allocation))};
  });
}

Literal Service::TransferFromDevice(DataHandle data, int replica) const {
  return Guarded([&] {
    const std::shared_ptr<const Allocation> allocation = state_->tracker->Resolve(data.id);
    Require(static_cast<size_t>(replica) < allocation->replicas.size(),
            "there is no replica {}: the value has {}", replica, allocation->replicas.size());
    Buffers value = allocation->replicas[replica];
    if (!allocation->spread_shape)
      return ToLiteral(value.Map<Tensor>([](const Tensor& leaf) { return leaf.OnHost(); }));
    Job& job = Job::Get();
    const int owner = state_->OwnerOf(allocation->devices[replica]);
    job.Run([&] { value = Share(job, value, *allocation->spread_shape, owner); });
    return ToLiteral(std::move(value));
  });
}

Shape Service::GetShape(DataHandle data) const {
  return Guarded([&] { return ToPublic(ShapeIn(*state_->tracker->Resolve(data.id))); });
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
    state_->Compile(FunctionOf(computation), on, state_->Spreads(on));
  });
}

int64_t Service::compilation_count() const { return state_->cache.compilation_count(); }

DataHandle Service::Execute(const Computation& computation, const std::vector<DataHandle>& arguments,
                            const ExecuteOptions& options) {
  return Guarded([&] {
    const ExecuteRequest request = {computation, arguments, options};
    const std::vector<ExecutionPtr> executions = state_->PrepareAll({&request, 1});
    Internals::ExecutionState& execution = *executions[0];
    // The caller would only wait, so it is the first replica itself, unless MPI needs it.
    const bool is_free = !execution.is_spread() || Job::Get().is_async();
    const size_t kept = is_free && !execution.parts.empty() ? 1 : 0;
    if (execution.is_spread() || execution.parts.size() > 1) state_->Start(executions, kept);
    if (kept == 1) execution.Run(execution.parts[0]);
    return execution.Wait();
  });
}

Execution Service::ExecuteAsync(const Computation& computation, const std::vector<DataHandle>& arguments,
                                const ExecuteOptions& options) {
  return Guarded([&] {
    const ExecuteRequest request = {computation, arguments, options};
    const std::vector<ExecutionPtr> executions = state_->PrepareAll({&request, 1});
    state_->Start(executions, 0);
    return Internals::Wrap(executions[0]);
  });
}

std::vector<DataHandle> Service::ExecuteParallel(const std::vector<ExecuteRequest>& requests) {
  return Guarded([&] {
    const std::vector<ExecutionPtr> executions = state_->PrepareAll(requests);
    state_->Start(executions, 0, [executions] {
      for (const ExecutionPtr& execution : executions) {
        const std::optional<Error> failure = execution->group.failure();
        if (!failure) continue;
        for (const ExecutionPtr& other : executions) other->group.Stop(*failure);
      }
    });
    // No result is registered unless all are.
    for (const ExecutionPtr& execution : executions) execution->group.Wait();
    std::vector<DataHandle> results;
    for (const ExecutionPtr& execution : executions) results.push_back(execution->Wait());
    return results;
  });
}

}  // namespace millrace::service
