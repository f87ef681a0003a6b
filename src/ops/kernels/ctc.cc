// Connectionist temporal classification (Graves et al., 2006): the loss and the decoders.

#include <cmath>
#include <map>

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/pacer.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Probabilities are kept as their logarithms.
constexpr double kImpossible = -std::numeric_limits<double>::infinity();

// The term that is added is at most log 2. A search, which only ranks, takes it as a float, as TensorFlow
// does.
template <typename Term = double>
double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kImpossible ? a : a + std::log1p(std::exp(static_cast<Term>(b - a)));
}

// The scores [time, batch, classes], and the length of each sequence.
class Logits {
 public:
  explicit Logits(const HostContext& op)
      : scores_(op.Input("inputs", 3).ConvertedTo(DType::kF64)),
        lengths_(op.Input("sequence_length", 1).ToInts()) {
    Require(
        batch() > 0 && classes() > 0 && std::ssize(lengths_) == batch(),
        "inputs must be [time,batch,classes] with a length for each sequence, got shape {} and {} lengths",
        scores_.dims(), lengths_.size());
    for (const int64_t length : lengths_) {
      Require(length >= 0 && length <= scores_.dim(0), "the length {} is not in [0, {}]", length,
              scores_.dim(0));
    }
  }

  const Dims& dims() const { return scores_.dims(); }
  int64_t batch() const { return dims()[1]; }
  int64_t classes() const { return dims()[2]; }
  int64_t length(int64_t sequence) const { return lengths_[sequence]; }
  int64_t offset(int64_t time, int64_t sequence) const { return (time * batch() + sequence) * classes(); }
  std::span<const double> at(int64_t time, int64_t sequence) const {
    return scores_.values<double>().subspan(offset(time, sequence), classes());
  }

  std::vector<double> LogSoftmax(int64_t time, int64_t sequence) const {
    std::vector<double> row(at(time, sequence).begin(), at(time, sequence).end());
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (const double score : row) sum += std::exp(score - largest);
    const double normalizer = largest + std::log(sum);
    for (double& score : row) score -= normalizer;
    return row;
  }

 private:
  Tensor scores_;
  Dims lengths_;
};

std::vector<Tensor> AsSparse(std::span<const Dims> sequences) {
  Dims splits = {0};
  Dims labels;
  for (const Dims& sequence : sequences) {
    labels.append(sequence);
    splits.push_back(std::ssize(labels));
  }
  return LeftAligned(splits, IntVector(labels)).Parts();
}

void MergeRepeats(Dims& labels) { labels.resize(std::unique(labels.begin(), labels.end()) - labels.begin()); }

std::vector<Tensor> CtcGreedyDecoder(HostContext& op) {
  const Logits logits(op);
  const int64_t blank = CanonicalAxis(op.attr("blank_index").Int(), logits.classes());
  const Tensor costs = Tensor::Zeros(DType::kF64, {logits.batch(), 1});
  std::vector<Dims> sequences(logits.batch());
  for (int64_t i = 0; i < logits.batch(); ++i) {
    Dims& labels = sequences[i];
    for (int64_t time = 0; time < logits.length(i); ++time) {
      const std::span<const double> scores = logits.at(time, i);
      labels.push_back(std::max_element(scores.begin(), scores.end()) - scores.begin());
      costs.data<double>()[i] -= scores[labels.back()];
    }
    if (op.attr("merge_repeated").Bool()) MergeRepeats(labels);
    labels.resize(std::remove(labels.begin(), labels.end(), blank) - labels.begin());
  }
  std::vector<Tensor> outputs = AsSparse(sequences);
  outputs.push_back(costs.ConvertedTo(op.Input("inputs").dtype()));
  return outputs;
}

// Follows the likeliest prefixes of one sequence's labels. The last class is the blank.
class BeamSearch {
 public:
  // A prefix is named by the prefix before it and its last label.
  using Prefix = std::pair<int64_t, int64_t>;

  struct Beam {
    Prefix prefix;
    // Of all paths to the prefix that end in a blank, that end in its last label, and both.
    double by_blank;
    double by_label;
    double total;
    // Of equal totals, the one that was offered first is the better.
    int64_t arrival;
  };

  explicit BeamSearch(int64_t width) : width_(width) {}

  // Best first.
  const std::vector<Beam>& beams() const { return beams_; }

  void Step(std::span<const double> scores, Pacer& pacer) {
    std::map<Prefix, const Beam*> live;
    for (const Beam& beam : beams_) live[beam.prefix] = &beam;
    std::vector<Beam> next;
    for (const Beam& beam : beams_) {
      const auto [before, label] = beam.prefix;
      double by_label = kImpossible;
      if (beam.prefix != kEmpty) {
        const auto parent = live.find(prefixes_[before]);
        by_label = scores[label] + LogAdd<float>(beam.by_label, parent != live.end()
                                                                    ? Reaching(*parent->second, label)
                                                                    : kImpossible);
      }
      Offer(next, beam.prefix, beam.total + scores.back(), by_label);
    }
    for (const Beam& beam : beams_) {
      pacer.Spend(std::ssize(scores));
      const int64_t number = NumberOf(beam.prefix);
      for (int64_t label = 0; label + 1 < std::ssize(scores); ++label) {
        const double score = Reaching(beam, label) + scores[label];
        if (IsWorthKeeping(next, score) && !live.contains({number, label}))
          Offer(next, {number, label}, kImpossible, score);
      }
    }
    std::sort_heap(next.begin(), next.end(), IsBetter);
    beams_ = std::move(next);
  }

  Dims LabelsOf(Prefix prefix) const {
    Dims labels;
    for (; prefix != kEmpty; prefix = prefixes_[prefix.first]) labels.push_back(prefix.second);
    std::reverse(labels.begin(), labels.end());
    return labels;
  }

 private:
  static constexpr Prefix kEmpty = {-1, -1};

  static bool IsBetter(const Beam& a, const Beam& b) {
    return a.total != b.total ? a.total > b.total : a.arrival < b.arrival;
  }
  // A label that repeats needs a blank before it.
  static double Reaching(const Beam& from, int64_t label) {
    return label == from.prefix.second ? from.by_blank : from.total;
  }

  bool IsWorthKeeping(const std::vector<Beam>& heap, double total) const {
    return total > (std::ssize(heap) < width_ ? kImpossible : heap.front().total);
  }

  // The heap has its worst beam on top.
  void Offer(std::vector<Beam>& heap, Prefix prefix, double by_blank, double by_label) {
    const double total = LogAdd<float>(by_blank, by_label);
    heap.push_back({prefix, by_blank, by_label, std::isnan(total) ? kImpossible : total, ++offers_});
    std::push_heap(heap.begin(), heap.end(), IsBetter);
    if (std::ssize(heap) <= width_) return;
    std::pop_heap(heap.begin(), heap.end(), IsBetter);
    heap.pop_back();
  }

  int64_t NumberOf(Prefix prefix) {
    const auto [entry, is_new] = numbers_.try_emplace(prefix, prefixes_.size());
    if (is_new) prefixes_.push_back(prefix);
    return entry->second;
  }

  int64_t width_;
  int64_t offers_ = 0;
  std::vector<Beam> beams_ = {{kEmpty, 0, kImpossible, 0, 0}};
  std::vector<Prefix> prefixes_;
  std::map<Prefix, int64_t> numbers_;
};

void CtcBeamSearchDecoder(HostContext& op) {
  const Logits logits(op);
  const int paths = op.num_outputs() / 3;
  const int64_t width = op.attr("beam_width").Int();
  Require(paths <= width, "top_paths is {}, but beam_width is only {}", paths, width);
  // By sequence, and filled only once that is known to have so many paths.
  std::vector<std::vector<Dims>> decoded(logits.batch());
  const Tensor totals(DType::kF64, {logits.batch(), paths});
  op.run().workers.For(logits.batch(), [&](int64_t i, int /*worker*/) {
    BeamSearch search(width);
    Pacer pacer(op);
    op.run().cancellation.ThrowIfStopped();
    for (int64_t time = 0; time < logits.length(i); ++time) search.Step(logits.LogSoftmax(time, i), pacer);
    Require(paths <= std::ssize(search.beams()), "top_paths is {}, but sequence {} has only {} beams", paths,
            i, search.beams().size());
    for (int path = 0; path < paths; ++path) {
      Dims& labels = decoded[i].emplace_back(search.LabelsOf(search.beams()[path].prefix));
      if (op.attr("merge_repeated").Bool()) MergeRepeats(labels);
      totals.data<double>()[i * paths + path] = search.beams()[path].total;
    }
  });
  for (int path = 0; path < paths; ++path) {
    std::vector<Dims> sequences;
    for (std::vector<Dims>& own : decoded) sequences.push_back(std::move(own[path]));
    const std::vector<Tensor> parts = AsSparse(sequences);
    for (int part = 0; part < 3; ++part) op.SetOutput(part * paths + path, parts[part]);
  }
  op.SetOutput(3 * paths, totals.ConvertedTo(op.Input("inputs").dtype()));
}

using Table = std::vector<std::vector<double>>;

// [time][state]: the probability of all paths that arrive there, without that step's own score. The states
// are the labels with a blank on each side of each.
Table Arrivals(const Table& scores, const Dims& states, bool merges_repeats, Pacer& pacer) {
  const int64_t count = std::ssize(states);
  Table arrivals(scores.size(), std::vector<double>(count, kImpossible));
  std::fill_n(arrivals[0].begin(), std::min<int64_t>(count, 2), 0);
  for (size_t time = 1; time < scores.size(); ++time) {
    pacer.Spend(count);
    const auto leaving = [&](int64_t state) {
      return arrivals[time - 1][state] + scores[time - 1][states[state]];
    };
    for (int64_t state = 0; state < count; ++state) {
      const bool is_blank = state % 2 == 0;
      double& sum = arrivals[time][state];
      if (is_blank || merges_repeats) sum = leaving(state);
      if (state > 0) sum = LogAdd(sum, leaving(state - 1));
      if (state > 1 && !is_blank && !(merges_repeats && states[state] == states[state - 2])) {
        sum = LogAdd(sum, leaving(state - 2));
      }
    }
  }
  return arrivals;
}

// Returns the loss of one sequence, and writes its rows of the gradient.
double SequenceLoss(const Logits& logits, int64_t sequence, const Dims& states, bool merges_repeats,
                    double* gradient, Pacer pacer) {
  Table scores;
  for (int64_t time = 0; time < logits.length(sequence); ++time)
    scores.push_back(logits.LogSoftmax(time, sequence));
  const Table forward = Arrivals(scores, states, merges_repeats, pacer);
  const Table backward = Arrivals(
      {scores.rbegin(), scores.rend()},
      {std::reverse_iterator(states.end()), std::reverse_iterator(states.begin())}, merges_repeats, pacer);
  const auto through = [&](size_t time, size_t state) {
    return forward[time][state] + scores[time][states[state]] +
           backward[scores.size() - 1 - time][states.size() - 1 - state];
  };
  double total = kImpossible;
  for (size_t state = 0; state < states.size(); ++state) total = LogAdd(total, through(0, state));
  for (size_t time = 0; time < scores.size(); ++time) {
    double* row = gradient + logits.offset(static_cast<int64_t>(time), sequence);
    std::transform(scores[time].begin(), scores[time].end(), row,
                   [](double score) { return std::exp(score); });
    for (size_t state = 0; total != kImpossible && state < states.size(); ++state) {
      row[states[state]] -= std::exp(through(time, state) - total);
    }
  }
  return -total;
}

// A label past the real classes ends its sequence.
std::vector<Dims> TargetsOf(const HostContext& op, const Logits& logits, int64_t blank) {
  const SparseTensor labels(op.Input("labels_indices"), op.Input("labels_values"),
                            IntVector(Dims{logits.batch(), INT64_MAX}));
  labels.RequireInBounds();
  labels.RequireOrdered();
  std::vector<Dims> targets(logits.batch());
  std::vector<bool> ended(logits.batch());
  for (int64_t i = 0; i < labels.size(); ++i) {
    const int64_t sequence = labels.index(i)[0];
    const int64_t label = labels.values().IntAt(i);
    const bool is_real = label != blank && label < logits.classes();
    Require(label >= 0 && !(is_real && ended[sequence]),
            "sequence {} has the label {}, which is negative or follows a blank", sequence, label);
    ended[sequence] = !is_real;
    if (is_real) targets[sequence].push_back(label);
  }
  return targets;
}

std::vector<Tensor> CtcLoss(HostContext& op) {
  const Logits logits(op);
  const int64_t blank = op.op_name() == "CTCLoss" ? logits.classes() - 1 : 0;
  std::vector<Dims> targets = TargetsOf(op, logits, blank);
  const Tensor losses = Tensor::Zeros(DType::kF64, {logits.batch()});
  const Tensor gradient = Tensor::Zeros(DType::kF64, logits.dims());
  op.run().workers.For(logits.batch(), [&](int64_t i, int /*worker*/) {
    const bool fits = std::ssize(targets[i]) <= logits.length(i);
    Require(fits || op.attr("ignore_longer_outputs_than_inputs").Bool(),
            "sequence {} has {} labels but only {} steps; ignore_longer_outputs_than_inputs skips such a one",
            i, targets[i].size(), logits.length(i));
    if (!fits || logits.length(i) == 0) return;
    if (op.attr("preprocess_collapse_repeated").Bool()) MergeRepeats(targets[i]);
    Dims states = {blank};
    for (const int64_t label : targets[i]) states.append(Dims{label, blank});
    losses.data<double>()[i] = SequenceLoss(logits, i, states, op.attr("ctc_merge_repeated").Bool(),
                                            gradient.data<double>(), Pacer(op));
  });
  const DType dtype = op.Input("inputs").dtype();
  return {losses.ConvertedTo(dtype), gradient.ConvertedTo(dtype)};
}

void CtcLossShapes(ShapeContext& op) {
  op.Output(0).shape = Dims{InferredDim(op, "inputs", 1)};
  op.Output(1).shape = op.Input("inputs").shape;
}

const Registration kOps([](Registry& r) {
  r.Host("CTCGreedyDecoder", CtcGreedyDecoder).Shape(SparseMatrixShapes);
  r.Host("CTCBeamSearchDecoder", CtcBeamSearchDecoder);
  r.Host({"CTCLoss", "CTCLossV2"}, CtcLoss).Shape(CtcLossShapes);
});

}  // namespace
}  // namespace millrace::ops
