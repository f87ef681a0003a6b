// Ops that pick the best of overlapping boxes.

#include <cmath>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/pacer.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

struct Box {
  // Any two opposite corners.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (height <= 0 || width <= 0) return 0;
  return height * width / (a.area() + b.area() - height * width);
}

struct Candidate {
  // Of equal scores, the earlier box is the better.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score < b.score : a.box > b.box;
  }

  float score;
  int32_t box;
  // How many of the selected boxes have lowered the score so far.
  int32_t compared = 0;
};

struct Rules {
  int64_t most;
  float overlap_limit;
  float score_floor;
  // Above 0, an overlap lowers a score instead of removing the box (Bodla et al., Soft-NMS).
  float sigma = 0;
};

// The scores lie `stride` apart.
template <typename Overlap>
std::vector<Candidate> Select(const float* scores, int64_t count, int64_t stride, const Rules& rules,
                              const Overlap& overlap_of, Pacer pacer) {
  std::vector<Candidate> heap;
  for (int32_t box = 0; box < count; ++box) {
    if (scores[box * stride] > rules.score_floor) heap.push_back({scores[box * stride], box});
  }
  std::make_heap(heap.begin(), heap.end());
  std::vector<Candidate> selected;
  while (!heap.empty() && std::ssize(selected) < rules.most) {
    std::pop_heap(heap.begin(), heap.end());
    Candidate next = heap.back();
    heap.pop_back();
    pacer.Spend(std::ssize(selected) - next.compared);
    const float original = next.score;
    bool survives = true;
    // Boxes that overlap tend to have like scores, so the latest are tried first.
    for (int64_t i = std::ssize(selected) - 1; survives && i >= next.compared; --i) {
      const float overlap = overlap_of(next.box, selected[i].box);
      if (rules.sigma > 0) next.score *= std::exp(-0.5F / rules.sigma * overlap * overlap);
      survives = rules.sigma > 0 ? next.score > rules.score_floor : !(overlap > rules.overlap_limit);
    }
    if (!survives) continue;
    next.compared = static_cast<int32_t>(selected.size());
    (next.score == original ? selected : heap).push_back(next);
    if (next.score != original) std::push_heap(heap.begin(), heap.end());
  }
  return selected;
}

// The spellings give a threshold as an input, as an attr, or not at all.
float Setting(const HostContext& op, const char* name, float otherwise) {
  return op.has_input(name) ? static_cast<float>(op.Input(name, 0).DoubleAt(0))
                            : op.attr_or(name, otherwise).Float();
}

Rules RulesOf(const HostContext& op, const char* most) {
  const Rules rules{op.Input(most, 0).item<int32_t>(), Setting(op, "iou_threshold", 0),
                    Setting(op, "score_threshold", std::numeric_limits<float>::lowest()),
                    Setting(op, "soft_nms_sigma", 0)};
  Require(rules.most >= 0, "{} must not be negative, got {}", most, rules.most);
  Require(rules.overlap_limit >= 0 && rules.overlap_limit <= 1, "iou_threshold must be in [0, 1], got {}",
          rules.overlap_limit);
  Require(rules.sigma >= 0, "soft_nms_sigma must not be negative, got {}", rules.sigma);
  return rules;
}

std::vector<Tensor> OutputsOf(const HostContext& op, const std::vector<Candidate>& selected, int64_t most) {
  const int64_t size = op.attr_or("pad_to_max_output_size", false).Bool() ? most : std::ssize(selected);
  const Tensor indices = Tensor::Zeros(DType::kI32, {size});
  const Tensor scores = Tensor::Zeros(DType::kF32, {size});
  for (size_t i = 0; i < selected.size(); ++i) {
    indices.data<int32_t>()[i] = selected[i].box;
    scores.data<float>()[i] = selected[i].score;
  }
  const Tensor valid = Tensor::Scalar(static_cast<int32_t>(selected.size()));
  if (op.num_outputs() < 3) return {indices, valid};
  return {indices, scores.ConvertedTo(op.Input("scores").dtype()), valid};
}

std::vector<Tensor> NonMaxSuppression(HostContext& op) {
  const Tensor boxes = op.Input("boxes", 2).ConvertedTo(DType::kF32);
  const Tensor scores = op.Input("scores", 1).ConvertedTo(DType::kF32);
  Require(boxes.dims() == Dims{scores.size(), 4} && scores.size() <= INT32_MAX,
          "boxes must be [n,4] and scores [n], got {} and {}", boxes.dims(), scores.dims());
  const Rules rules = RulesOf(op, "max_output_size");
  const float* corners = boxes.data<float>();
  const auto overlap = [&](int64_t a, int64_t b) {
    return IntersectionOverUnion(Box(corners + 4 * a), Box(corners + 4 * b));
  };
  return OutputsOf(op, Select(scores.data<float>(), scores.size(), 1, rules, overlap, Pacer(op)), rules.most);
}

std::vector<Tensor> NonMaxSuppressionWithOverlaps(HostContext& op) {
  const Tensor& overlaps = op.Input("overlaps");
  const Tensor& scores = op.Input("scores", 1);
  const int64_t count = scores.size();
  Require(overlaps.dims() == Dims{count, count}, "overlaps must be [n,n] and scores [n], got {} and {}",
          overlaps.dims(), scores.dims());
  Rules rules = RulesOf(op, "max_output_size");
  rules.overlap_limit = Setting(op, "overlap_threshold", 0);
  const auto overlap = [&](int64_t a, int64_t b) { return overlaps.data<float>()[a * count + b]; };
  return OutputsOf(op, Select(scores.data<float>(), count, 1, rules, overlap, Pacer(op)), rules.most);
}

void SuppressionShapes(ShapeContext& op) {
  VectorShape(op);
  if (op.num_outputs() > 1) op.Output(op.num_outputs() - 1).shape = Dims();
}

struct Detection {
  float score;
  int64_t label;
  const float* corners;
};

// The survivors of every class in one image, best first. The classes share their boxes or have their own.
std::vector<Detection> Detect(const HostContext& op, const Tensor& boxes, const Tensor& scores,
                              const Rules& rules) {
  const int64_t stride = 4 * boxes.dim(1);
  std::vector<Detection> detections;
  for (int64_t label = 0; scores.size() > 0 && label < scores.dim(1); ++label) {
    const float* corners = boxes.data<float>() + (stride == 4 ? 0 : 4 * label);
    const auto overlap = [&](int64_t a, int64_t b) {
      return IntersectionOverUnion(Box(corners + a * stride), Box(corners + b * stride));
    };
    for (const Candidate& kept :
         Select(scores.data<float>() + label, scores.dim(0), scores.dim(1), rules, overlap, Pacer(op))) {
      detections.push_back({kept.score, label, corners + kept.box * stride});
    }
  }
  std::stable_sort(detections.begin(), detections.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  return detections;
}

std::vector<Tensor> CombinedNonMaxSuppression(HostContext& op) {
  const Tensor& boxes = op.Input("boxes", 4);
  const Tensor& scores = op.Input("scores", 3);
  const int64_t batch = scores.dim(0);
  const int64_t classes = scores.dim(2);
  Require(boxes.dims() == Dims{batch, scores.dim(1), boxes.dim(2) == 1 ? 1 : classes, 4} &&
              scores.dim(1) <= INT32_MAX,
          "boxes must be [batch,n,1 or classes,4] and scores [batch,n,classes], got {} and {}", boxes.dims(),
          scores.dims());
  const Rules rules = RulesOf(op, "max_output_size_per_class");
  int64_t size = op.Input("max_total_size", 0).item<int32_t>();
  Require(size > 0 && rules.most > 0,
          "max_total_size and max_output_size_per_class must be positive, got {} and {}", size, rules.most);
  if (op.attr("pad_per_class").Bool()) size = std::min(size, CheckedProduct(rules.most, classes));
  const bool clip = op.attr("clip_boxes").Bool();

  const std::vector<Tensor> outputs = {
      Tensor::Zeros(DType::kF32, {batch, size, 4}), Tensor::Zeros(DType::kF32, {batch, size}),
      Tensor::Zeros(DType::kF32, {batch, size}), Tensor(DType::kI32, {batch})};
  op.run().workers.For(batch, [&](int64_t image, int /*worker*/) {
    const std::vector<Detection> detections = Detect(op, boxes.Row(image), scores.Row(image), rules);
    const int64_t valid = std::min(size, std::ssize(detections));
    for (int64_t i = 0; i < valid; ++i) {
      const int64_t at = image * size + i;
      std::transform(detections[i].corners, detections[i].corners + 4, outputs[0].data<float>() + 4 * at,
                     [&](float corner) { return clip ? std::clamp(corner, 0.0F, 1.0F) : corner; });
      outputs[1].data<float>()[at] = detections[i].score;
      outputs[2].data<float>()[at] = static_cast<float>(detections[i].label);
    }
    outputs[3].data<int32_t>()[image] = static_cast<int32_t>(valid);
  });
  return outputs;
}

void CombinedShapes(ShapeContext& op) {
  const int64_t batch = InferredDim(op, "scores", 0);
  op.Output(0).shape = Dims{batch, kUnknownDim, 4};
  op.Output(1).shape = op.Output(2).shape = Dims{batch, kUnknownDim};
  op.Output(3).shape = Dims{batch};
}

const Registration kOps([](Registry& r) {
  r.Host({"NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4",
          "NonMaxSuppressionV5"},
         NonMaxSuppression)
      .Shape(SuppressionShapes);
  r.Host("NonMaxSuppressionWithOverlaps", NonMaxSuppressionWithOverlaps).Shape(SuppressionShapes);
  r.Host("CombinedNonMaxSuppression", CombinedNonMaxSuppression).Shape(CombinedShapes);
});

}  // namespace
}  // namespace millrace::ops
