// Trains a small network on two replicas, each with half of the batch, and then on one with all of it.
// The weights stay on the devices from the first step to the last, and both runs reach the same ones.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "millrace/service.h"

using namespace millrace::service;

namespace {

constexpr int64_t kBatch = 256;
constexpr int64_t kFeatures = 8;
constexpr int64_t kHidden = 32;
constexpr int kSteps = 300;
constexpr double kRate = 0.1;

struct Problem {
  std::vector<float> inputs;
  std::vector<float> targets;
  Literal first_weights;
};

Problem MakeProblem() {
  std::mt19937 random(1);
  const auto normal = [&](int64_t count, float deviation) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
    return values;
  };
  Problem problem;
  problem.inputs = normal(kBatch * kFeatures, 1);
  for (int64_t row = 0; row < kBatch; ++row) {
    const float* x = &problem.inputs[row * kFeatures];
    problem.targets.push_back(std::sin(x[0]) + 0.5f * x[1] - 0.25f * x[2]);
  }
  problem.first_weights =
      Literal::Tuple({Literal::Array({kFeatures, kHidden}, normal(kFeatures * kHidden, 0.3f)),
                      Literal::Array({kHidden, 1}, normal(kHidden, 0.2f))});
  return problem;
}

// One step of gradient descent on the squared error: (weights, inputs, targets) -> (weights, loss).
Computation BuildStep(const Shape& weights_shape, int replicas) {
  Builder builder(replicas);
  const Op weights = builder.Parameter(weights_shape);
  const Op inputs = builder.Parameter({ElementType::kF32, {kBatch / replicas, kFeatures}});
  const Op targets = builder.Parameter({ElementType::kF32, {kBatch / replicas, 1}});
  const Op first = GetTupleElement(weights, 0);
  const Op second = GetTupleElement(weights, 1);

  const Op hidden = Tanh(MatMul(inputs, first));
  const Op error = MatMul(hidden, second) - targets;
  const Op loss = AllReduce(Reduce(error * error, Reduction::kSum, {0, 1})) / kBatch;

  const Op d_output = error * (2.0 / kBatch);
  const Op d_hidden = MatMul(d_output, Transpose(second, {1, 0})) * (1 - hidden * hidden);
  const Op d_first = AllReduce(MatMul(Transpose(inputs, {1, 0}), d_hidden));
  const Op d_second = AllReduce(MatMul(Transpose(hidden, {1, 0}), d_output));
  return builder.Build(
      builder.Tuple({builder.Tuple({first - kRate * d_first, second - kRate * d_second}), loss}));
}

// Gives each replica its share of the rows.
DataHandle Deal(Service& service, const std::vector<float>& rows, const DeviceHandle& devices) {
  const int64_t count = kBatch / static_cast<int64_t>(devices.devices.size());
  const int64_t width = static_cast<int64_t>(rows.size()) / kBatch;
  std::vector<Literal> shares;
  for (auto first = rows.begin(); first != rows.end(); first += count * width)
    shares.push_back(Literal::Array({count, width}, std::vector<float>(first, first + count * width)));
  return service.TransferToReplicas(shares, devices);
}

Literal Train(Service& service, const Problem& problem, int replicas) {
  const DeviceHandle devices = service.FindDevices("CPU", replicas);
  const Computation step = BuildStep(problem.first_weights.shape(), replicas);
  const DataHandle inputs = Deal(service, problem.inputs, devices);
  const DataHandle targets = Deal(service, problem.targets, devices);
  DataHandle weights = service.TransferToDevice(problem.first_weights, devices);
  for (int i = 0; i <= kSteps; ++i) {
    const DataHandle result = service.Execute(step, {weights, inputs, targets}, {devices, std::nullopt});
    const std::vector<DataHandle> parts = service.DeconstructTuple(result);
    if (i % 100 == 0) {
      std::printf("replicas %d, step %3d: loss %.6f\n", replicas, i,
                  *service.TransferFromDevice(parts[1]).data<float>());
    }
    for (const DataHandle old : {weights, result, parts[1]}) service.Unregister(old);
    weights = parts[0];
  }
  return service.TransferFromDevice(weights);
}

float LargestDifference(const Literal& a, const Literal& b) {
  float largest = 0;
  for (const int layer : {0, 1}) {
    const std::vector<float> left = a.element(layer).ToVector<float>();
    const std::vector<float> right = b.element(layer).ToVector<float>();
    for (size_t i = 0; i < left.size(); ++i) largest = std::max(largest, std::abs(left[i] - right[i]));
  }
  return largest;
}

}  // namespace

int main() {
  try {
    ServiceOptions options;
    options.cpu_devices = 2;
    Service service(options);
    const Problem problem = MakeProblem();
    const Literal shared = Train(service, problem, 2);
    const Literal alone = Train(service, problem, 1);
    std::printf("largest difference between the weights: %g\n", LargestDifference(shared, alone));
    return 0;
  } catch (const StatusError& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
