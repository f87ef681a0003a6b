#include "ops/lowerings/resampling.h"

#include <cfloat>
#include <cmath>
#include <numbers>

namespace millrace::ops {
namespace {

// Fills in Taps. A source past an edge reads that edge.
class TapWriter {
 public:
  TapWriter(const AxisMapping& mapping, int64_t count)
      : mapping_(mapping),
        taps_{Tensor::Zeros(DType::kI32, {count, mapping.output}),
              Tensor::Zeros(DType::kF32, {count, mapping.output})} {}

  int64_t count() const { return taps_.sources.dim(0); }
  const Taps& taps() const { return taps_; }

  void Set(int64_t output, int64_t tap, float source, float weight) const {
    const int64_t at = tap * mapping_.output + output;
    taps_.sources.data<int32_t>()[at] =
        static_cast<int32_t>(std::clamp<double>(source, 0, mapping_.input - 1));
    taps_.weights.data<float>()[at] = weight;
  }

  // Makes the weights of an output add up to 1, or zeroes them if they add up to next to nothing.
  void Normalize(int64_t output) const {
    float* weights = taps_.weights.data<float>() + output;
    float total = 0;
    for (int64_t tap = 0; tap < count(); ++tap) total += weights[tap * mapping_.output];
    const float factor = std::abs(total) >= 1000 * FLT_MIN ? 1 / total : 0;
    for (int64_t tap = 0; tap < count(); ++tap) weights[tap * mapping_.output] *= factor;
  }

 private:
  const AxisMapping& mapping_;
  Taps taps_;
};

// Input pixels for each output pixel.
float Step(const AxisMapping& mapping) {
  const int64_t corner = mapping.align_corners && std::min(mapping.input, mapping.output) > 1 ? 1 : 0;
  return static_cast<float>(mapping.input - corner) / static_cast<float>(mapping.output - corner);
}

// Where an output pixel lies, measured from the input's edge if centres are at halves.
float Place(const AxisMapping& mapping, int64_t output) {
  return (static_cast<float>(output) + (mapping.half_pixel_centers ? 0.5F : 0)) * Step(mapping);
}

// The same, measured from the first input pixel's centre.
float Centre(const AxisMapping& mapping, int64_t output) {
  return Place(mapping, output) - (mapping.half_pixel_centers ? 0.5F : 0);
}

// Kernels, of a distance that is not negative.

// Keys's cubic, with the slope `a` at distance 1.
float Cubic(float x, float a) {
  if (x >= 2) return 0;
  return x >= 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : ((a + 2) * x - (a + 3)) * x * x + 1;
}

float Keys(float x, float /*radius*/) { return Cubic(x, -0.5F); }

// Mitchell and Netravali's cubic, with B = C = 1/3.
float Mitchell(float x, float /*radius*/) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7 * x + 36) * x * x - 60 * x + 32) / 18 : ((21 * x - 36) * x * x + 16) / 18;
}

float Lanczos(float x, float radius) {
  if (x > radius) return 0;
  const float angle = std::numbers::pi_v<float> * x;
  return x <= 1e-3F ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

// Cut off at three standard deviations.
float Gaussian(float x, float radius) {
  return x >= radius ? 0 : std::exp(-4.5F * x * x / (radius * radius));
}

float Box(float x, float /*radius*/) { return x < 0.5F ? 1 : x == 0.5F ? 0.5F : 0; }

float Triangle(float x, float /*radius*/) { return std::max(1 - x, 0.0F); }

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance, float radius);
};

const SamplingKernel& FindKernel(std::string_view name) {
  static constexpr SamplingKernel kKernels[] = {{"lanczos1", 1, Lanczos}, {"lanczos3", 3, Lanczos},
                                                {"lanczos5", 5, Lanczos}, {"gaussian", 1.5F, Gaussian},
                                                {"box", 1, Box},          {"triangle", 1, Triangle},
                                                {"keyscubic", 2, Keys},   {"mitchellcubic", 2, Mitchell}};
  const auto same_letter = [](char given, char wanted) {
    return given == wanted || given == wanted - ('a' - 'A');
  };
  std::string known;
  for (const SamplingKernel& kernel : kKernels) {
    if (std::equal(name.begin(), name.end(), kernel.name.begin(), kernel.name.end(), same_letter))
      return kernel;
    known.append(known.empty() ? "" : ", ").append(kernel.name);
  }
  Fail(Code::kInvalidArgument, "kernel_type must be one of {}, got '{}'", known, name);
}

}  // namespace

Taps NearestTaps(const AxisMapping& mapping) {
  const TapWriter writer(mapping, 1);
  for (int64_t i = 0; i < mapping.output; ++i) {
    const float place = Place(mapping, i);
    writer.Set(i, 0, mapping.align_corners ? std::round(place) : std::floor(place), 1);
  }
  return writer.taps();
}

Taps LinearTaps(const AxisMapping& mapping) {
  const TapWriter writer(mapping, 2);
  for (int64_t i = 0; i < mapping.output; ++i) {
    const float centre = Centre(mapping, i);
    const float fraction = centre - std::floor(centre);
    writer.Set(i, 0, std::floor(centre), 1 - fraction);
    writer.Set(i, 1, std::ceil(centre), fraction);
  }
  return writer.taps();
}

Intervals::Intervals(const Taps& linear) {
  const int64_t outputs = linear.sources.dim(1);
  const int32_t* below = linear.sources.data<int32_t>();
  const int32_t* above = below + outputs;
  const float* fraction = linear.weights.data<float>() + outputs;
  std::vector<int64_t> starts = {0};
  for (int64_t i = 1; i < outputs; ++i) {
    // An output that lies right on an input starts a run, and has no use for the one above.
    const bool continues =
        fraction[i] != 0 && below[i] == below[i - 1] && (above[i] == above[i - 1] || fraction[i - 1] == 0);
    if (!continues) starts.push_back(i);
  }
  const int64_t runs = std::ssize(starts);
  starts.push_back(outputs);
  int64_t slots = 0;
  for (int64_t run = 0; run < runs; ++run) slots = std::max(slots, starts[run + 1] - starts[run]);

  lower = Tensor(DType::kI32, {runs});
  upper = Tensor(DType::kI32, {runs});
  fractions = Tensor::Zeros(DType::kF32, {runs, slots});
  places = Tensor(DType::kI64, {outputs});
  for (int64_t run = 0; run < runs; ++run) {
    lower.data<int32_t>()[run] = below[starts[run]];
    upper.data<int32_t>()[run] = above[starts[run + 1] - 1];
    int64_t place = run == 0 ? slots - starts[1] : run * slots;
    for (int64_t i = starts[run]; i < starts[run + 1]; ++i, ++place) {
      fractions.data<float>()[place] = fraction[i];
      places.data<int64_t>()[i] = place;
    }
  }
}

Taps CubicTaps(const AxisMapping& mapping) {
  // TensorFlow looks its weights up in a table of this many steps, which shows in the third digit.
  constexpr float kSteps = 1024;
  const TapWriter writer(mapping, 4);
  for (int64_t i = 0; i < mapping.output; ++i) {
    const float centre = Centre(mapping, i);
    const float fraction = std::rint((centre - std::floor(centre)) * kSteps) / kSteps;
    for (int tap = 0; tap < 4; ++tap) {
      const auto offset = static_cast<float>(tap - 1);
      const float source = std::floor(centre) + offset;
      const bool drops_out =
          mapping.half_pixel_centers && (source < 0 || source >= static_cast<float>(mapping.input));
      const float weight = Cubic(std::abs(fraction - offset), mapping.half_pixel_centers ? -0.5F : -0.75F);
      writer.Set(i, tap, source, drops_out ? 0 : weight);
    }
    if (mapping.half_pixel_centers) writer.Normalize(i);
  }
  return writer.taps();
}

Taps AreaTaps(const AxisMapping& mapping) {
  const float step = Step(mapping);
  const auto edge = [&](int64_t i) { return static_cast<float>(i) * step; };
  float widest = 1;
  for (int64_t i = 0; i < mapping.output; ++i) {
    widest = std::max(widest, std::ceil(edge(i + 1)) - std::floor(edge(i)));
  }
  const TapWriter writer(mapping, static_cast<int64_t>(widest));
  for (int64_t i = 0; i < mapping.output; ++i) {
    for (int64_t tap = 0; tap < writer.count(); ++tap) {
      const float source = std::floor(edge(i)) + static_cast<float>(tap);
      const float overlap = std::min(source + 1, edge(i + 1)) - std::max(source, edge(i));
      writer.Set(i, tap, overlap > 0 ? source : std::floor(edge(i)), std::max(overlap, 0.0F) / step);
    }
  }
  return writer.taps();
}

Taps KernelTaps(const AxisMapping& mapping, float scale, float translation, std::string_view kernel_name,
                bool antialias) {
  const SamplingKernel& kernel = FindKernel(kernel_name);
  const float step = 1 / scale;
  Require(scale > 0 && std::isfinite(step) && std::isfinite(step * translation),
          "scale must be positive and translation finite, got {} and {}", scale, translation);
  const auto size = static_cast<float>(mapping.input);
  const float stretch = antialias ? std::max(step, 1.0F) : 1;
  const float reach = kernel.radius * stretch;
  const TapWriter writer(mapping, static_cast<int64_t>(std::min(std::floor(2 * reach) + 1, size)));
  for (int64_t i = 0; i < mapping.output; ++i) {
    const float place = (static_cast<float>(i) + 0.5F) * step - step * translation;
    if (place < 0 || place > size) continue;
    const float first = std::clamp(std::ceil(place - reach - 0.5F), 0.0F, size - 1);
    const float last = std::clamp(std::floor(place + reach - 0.5F), 0.0F, size - 1);
    for (int64_t tap = 0; tap < writer.count(); ++tap) {
      const float source = first + static_cast<float>(tap);
      const float distance = std::abs((source + 0.5F - place) * (1 / stretch));
      writer.Set(i, tap, std::min(source, last), source <= last ? kernel.weight(distance, kernel.radius) : 0);
    }
    writer.Normalize(i);
  }
  return writer.taps();
}

}  // namespace millrace::ops
