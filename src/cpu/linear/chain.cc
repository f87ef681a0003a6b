#include "cpu/linear/chain.h"

#include "cpu/linear/convolution_method.h"
#include "cpu/linear/window_kernels.h"
#include "cpu/target.h"

namespace millrace::cpu {
namespace {

bool IsPlain(const ChainStage& stage) {
  const ConvolutionShape& shape = stage.shape;
  return shape.dtype == DType::kF32 && stage.weights.values && shape.kernel_strides.empty() &&
         !shape.scales_input && shape.in_channels > 0 && shape.out_channels > 0;
}

bool CanChain(const ChainStages& stages) {
  const auto fits = [](const std::optional<ChainStage>& stage) {
    return !stage || (IsPlain(*stage) && stage->shape.IsPointwise());
  };
  const auto is_simple = [](const WindowAxis& axis) {
    return axis.input_dilation == 1 && axis.window > 0 && axis.output() > 0;
  };
  const ConvolutionShape& shape = stages.depthwise.shape;
  return fits(stages.expand) && fits(stages.project) && IsPlain(stages.depthwise) && shape.IsDepthwise() &&
         shape.out_channels == shape.in_channels && shape.spatial.size() == 2 &&
         is_simple(shape.spatial[0]) && is_simple(shape.spatial[1]) && shape.spatial[0].window_dilation == 1;
}

std::optional<MatMul> RowProduct(const std::optional<ChainStage>& stage, int64_t pixels) {
  if (!stage) return std::nullopt;
  return MatMul(MatMulShape::Dense(DType::kF32, pixels, stage->shape.in_channels, stage->shape.out_channels),
                stage->weights, Workers(1));
}

ScratchSizes ScratchOf(const std::optional<MatMul>& product) {
  return product ? product->scratch_sizes() : ScratchSizes();
}

// Calls body(epilogue) with the epilogue as it applies to the row that starts at `first`, done by `worker`.
template <typename Body>
void WithRowEpilogue(const Epilogue& whole, int64_t first, int worker, const Body& body) {
  const auto place = [&](OutputBlock block) {
    block.first += first;
    block.worker = worker;
    (*whole.on_block)(block);
  };
  const BlockCallback on_block = place;
  Epilogue row = whole;
  row.residual = Elements(DType::kF32).At(whole.residual, first);
  if (whole.on_block != nullptr) row.on_block = &on_block;
  body(row);
}

}  // namespace

class ConvolutionChain::Plan {
 public:
  Plan(const ChainStages& stages, const Workers& workers)
      : vertical_(stages.depthwise.shape.spatial[0]),
        horizontal_(stages.depthwise.shape.spatial[1]),
        rows_(stages.depthwise.shape.batch * vertical_.output()),
        width_(horizontal_.output()),
        channels_(stages.depthwise.shape.in_channels),
        in_channels_(stages.expand ? stages.expand->shape.in_channels : channels_),
        out_channels_(stages.project ? stages.project->shape.out_channels : channels_),
        expand_(RowProduct(stages.expand, horizontal_.input)),
        project_(RowProduct(stages.project, width_)),
        kernel_(DepthwiseKernelFor(DType::kF32, horizontal_, channels_)),
        ring_bytes_(expand_ ? elements_.AlignedBytes(vertical_.span() * horizontal_.input * channels_) : 0),
        row_bytes_(project_ ? elements_.AlignedBytes(width_ * channels_) : 0),
        product_scratch_(ScratchOf(expand_).Or(ScratchOf(project_))) {
    ConvolutionPhase phase = {stages.depthwise.shape};
    phase.kernel_strides = DenseStrides({vertical_.window, horizontal_.window, 1, channels_});
    const PanelLayout layout = phase.KernelLayout(ProductKernelsFor(DType::kF32).lanes);
    weights_ = SharePacked(stages.depthwise.weights, layout, workers);
    panel_stride_ = Count(layout.depth) * layout.width;
  }

  ScratchSizes scratch_sizes() const {
    return {.each = ring_bytes_ + row_bytes_ + product_scratch_.Bytes(1)};
  }

  void Run(const void* input, void* out, const Scratch& scratch, const ChainEpilogues& epilogues,
           const Workers& workers) const {
    // Bands are as tall as can be, because neighbours both expand the rows between them.
    constexpr int64_t kMostBandRows = 64;
    const int64_t bands = std::min(rows_, RoundUp(CeilDiv(rows_, kMostBandRows), workers.count()));
    workers.For(bands, [&](int64_t band, int worker) {
      RunBand({input, out, scratch.Of(worker), epilogues, worker}, Piece(rows_, 1, bands, band));
    });
  }

 private:
  struct Band {
    const void* input;
    void* out;
    std::byte* scratch;  // A ring of expanded rows, then a filtered row, then the products' own.
    const ChainEpilogues& epilogues;
    int worker;
  };

  void RunBand(const Band& band, Range rows) const {
    WindowRows window_rows;
    int64_t next_to_expand = 0;
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      FindWindowRows({&vertical_, 1}, row, window_rows);
      if (expand_) ExpandRows(band, window_rows, next_to_expand);
      void* out = elements_.At(band.out, row * width_ * out_channels_);
      void* filtered = project_ ? band.scratch + ring_bytes_ : out;
      Filter(band, window_rows, row, filtered);
      if (project_)
        Multiply(*project_, band, band.epilogues.project, row * width_ * out_channels_, filtered, out);
    }
  }

  // Fills the ring up to the last of `rows`, and points them into it.
  void ExpandRows(const Band& band, WindowRows& rows, int64_t& next) const {
    const int64_t row_size = horizontal_.input * channels_;
    if (rows.empty()) return;
    for (next = std::max(next, rows[0].source); next <= rows.back().source; ++next) {
      Multiply(*expand_, band, band.epilogues.expand, next * row_size,
               elements_.At(band.input, next * horizontal_.input * in_channels_),
               elements_.At(band.scratch, next % vertical_.span() * row_size));
    }
    for (WindowRow& row : rows) row.source %= vertical_.span();
  }

  void Filter(const Band& band, const WindowRows& rows, int64_t row, void* out) const {
    WithRowEpilogue(
        band.epilogues.depthwise, row * width_ * channels_, band.worker, [&](const Epilogue& epilogue) {
          const Operands operands = {.out = out, .epilogue = epilogue};
          kernel_({{expand_ ? band.scratch : band.input, rows, horizontal_, channels_, {0, width_}},
                   weights_.get(),
                   panel_stride_,
                   elements_.DestinationAt(operands, 0, 0),
                   channels_});
          elements_.Announce(operands, 0, width_, channels_, channels_, 0);
        });
  }

  void Multiply(const MatMul& product, const Band& band, const Epilogue& whole, int64_t first,
                const void* input, void* out) const {
    WithRowEpilogue(whole, first, band.worker, [&](const Epilogue& epilogue) {
      const Scratch scratch = Scratch::In(band.scratch + ring_bytes_ + row_bytes_, product_scratch_);
      product.Run({input, nullptr, out, scratch, epilogue}, alone_);
    });
  }

  Elements elements_{DType::kF32};
  Workers alone_{1};
  WindowAxis vertical_;
  WindowAxis horizontal_;
  int64_t rows_;
  int64_t width_;
  int64_t channels_;
  int64_t in_channels_;
  int64_t out_channels_;
  std::optional<MatMul> expand_;
  std::optional<MatMul> project_;
  DepthwiseKernel kernel_;
  PackedWeights weights_;
  int64_t panel_stride_;
  int64_t ring_bytes_;
  int64_t row_bytes_;
  ScratchSizes product_scratch_;
};

bool ConvolutionChain::Pays(const ChainStages& stages, int workers) {
  if (!CanChain(stages) || (!stages.expand && !stages.project)) return false;
  const ConvolutionShape& shape = stages.depthwise.shape;
  const WindowAxis& vertical = shape.spatial[0];
  const int64_t row_bytes = shape.spatial[1].input * shape.in_channels * static_cast<int64_t>(sizeof(float));
  const int64_t rows_each = shape.batch * vertical.input / workers;
  // Even an array that fits in L2 may lie where another core last wrote. The rows that two bands both expand
  // must be few, and a row must be enough for a product.
  const int64_t overlap = stages.expand ? vertical.span() - vertical.stride : 0;
  return rows_each * row_bytes > Caches().level2 / 4 && rows_each >= std::max<int64_t>(4, 6 * overlap) &&
         shape.spatial[1].output() >= 2 * kTileRows;
}

ConvolutionChain::ConvolutionChain(const ChainStages& stages, const Workers& workers) {
  Invariant(CanChain(stages), "a chain's stages can be chained");
  plan_ = std::make_shared<Plan>(stages, workers);
}

ScratchSizes ConvolutionChain::scratch_sizes() const { return plan_->scratch_sizes(); }

void ConvolutionChain::Run(const void* input, void* out, const Scratch& scratch,
                           const ChainEpilogues& epilogues, const Workers& workers) const {
  plan_->Run(input, out, scratch, epilogues, workers);
}

}  // namespace millrace::cpu
