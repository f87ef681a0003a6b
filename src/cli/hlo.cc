#include "base/files.h"
#include "base/workers.h"
#include "cli/input.h"
#include "cli/npy.h"
#include "cli/printing.h"
#include "cli/timing.h"
#include "service/internals.h"

namespace millrace::cli {
namespace {

using service::DataHandle;

// What a file holds for each replica: all of it, or one row if it has one more axis than the parameter.
std::vector<Tensor> ReadForReplicas(const std::string& path, const ir::Type& type, int replicas) {
  const Tensor given = ReadInput(path, type.dtype, type.dims).tensor;
  const bool has_rows = given.dims() == Dims{replicas} + type.dims;
  Require(has_rows || given.dims() == type.dims, "{}: it takes shape {}, but was given {}", path, type.dims,
          given.dims());
  std::vector<Tensor> values;
  for (int replica = 0; replica < replicas; ++replica)
    values.push_back(has_rows ? given.Row(replica) : given);
  return values;
}

std::vector<DataHandle> TransferInputs(service::Service& service, const service::Computation& computation,
                                       const HloArguments& arguments, const service::DeviceHandle& on) {
  const hlo::Shape parameters = hlo::Shape::Tuple(FunctionOf(computation)->parameters);
  const std::vector<ir::Type> types = parameters.Leaves();
  Require(arguments.inputs.size() == types.size(), "the module takes {} inputs, {}, but got {}", types.size(),
          parameters, arguments.inputs.size());
  std::vector<std::vector<Tensor>> leaves(arguments.replicas);
  for (size_t i = 0; i < types.size(); ++i) {
    const std::vector<Tensor> values = ReadForReplicas(arguments.inputs[i], types[i], arguments.replicas);
    for (size_t replica = 0; replica < values.size(); ++replica) leaves[replica].push_back(values[replica]);
  }
  std::vector<service::Literal> tuples;
  for (const std::vector<Tensor>& own : leaves) tuples.push_back(service::ToLiteral(parameters.Around(own)));
  return service.DeconstructTuple(service.TransferToReplicas(tuples, on));
}

void Report(const service::Literal& result, int replica, const HloArguments& arguments) {
  const std::string prefix = replica == 0 ? "" : fmt::format("replica{}/", replica);
  const std::string& folder = arguments.output_folder;
  if (!folder.empty()) MakeFolders(replica == 0 ? folder : fmt::format("{}/replica{}", folder, replica));
  const std::vector<Tensor> arrays = BuffersOf(result).Leaves();
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string name = prefix + std::to_string(i);
    if (!arguments.bench_seconds) PrintSummary(name, arrays[i]);
    if (!folder.empty()) WriteNpy(fmt::format("{}/{}.npy", folder, name), arrays[i]);
  }
}

void RunModule(const HloArguments& arguments) {
  service::Service service({.cpu_devices = std::max(arguments.replicas, AvailableCores()),
                            .threads = arguments.threads,
                            .other_devices = std::max(arguments.replicas, 0)});
  const service::ExecuteOptions options = {service.FindDevices(arguments.device, arguments.replicas)};
  const std::string text = ReadFile(arguments.path);
  const Stopwatch compiling;
  const service::Computation computation = service::Computation::FromHlo(text, arguments.replicas);
  service.Compile(computation, options.on);
  const double compile_seconds = compiling.seconds();

  const std::vector<DataHandle> inputs = TransferInputs(service, computation, arguments, options.on);
  const DataHandle result = service.Execute(computation, inputs, options);
  for (int replica = 0; replica < arguments.replicas; ++replica) {
    const service::Literal value = service.TransferFromDevice(result, replica);
    if (service.process_index() == 0) Report(value, replica, arguments);
  }
  if (!arguments.bench_seconds) return;
  // Each process would stop by its own clock.
  Require(service.process_count() == 1 || arguments.replicas == 1,
          "--bench cannot time replicas under mpirun");
  const std::vector<float> times = TimeRuns(
      [&] { service.Unregister(service.Execute(computation, inputs, options)); }, *arguments.bench_seconds);
  fmt::print("{{\"compile_ms\": {:.6g}, \"median_ms\": {:.6g}, \"runs\": {}}}\n", compile_seconds * 1e3,
             Percentile(times, 50) * 1e3, times.size());
}

}  // namespace

void Hlo(const HloArguments& arguments) {
  try {
    RunModule(arguments);
  } catch (const service::StatusError& error) {
    throw Error(static_cast<Code>(error.code()), error.what());
  }
}

}  // namespace millrace::cli
