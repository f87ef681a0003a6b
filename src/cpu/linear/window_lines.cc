#include "cpu/linear/tasks.h"
#include "cpu/linear/window_kernels.h"

namespace millrace::cpu {

void ForEachLine(const WindowAxes& axes, int64_t batch, const void* input, int64_t channels, double cycles,
                 const Workers& workers, FunctionRef<void(const WindowLine&, int64_t, int)> body) {
  const std::span<const WindowAxis> leading(axes.data(), axes.size() - 1);
  const int64_t width = axes.back().output();
  int64_t rows = batch;
  for (const WindowAxis& axis : leading) rows *= axis.output();
  if (rows == 0 || width == 0 || channels == 0) return;
  for (const WindowAxis& axis : axes) cycles *= static_cast<double>(axis.window);
  const int64_t tasks = TaskCount(cycles * static_cast<double>(rows * width), workers.count());

  // Pieces are whole tiles of the kernels, and small enough to be in cache for a callback.
  const int64_t unit = PixelsPerTile(width);
  constexpr int64_t kMostElements = 16384;
  const int64_t wanted = std::max(CeilDiv(tasks, rows), CeilDiv(width * channels, kMostElements));
  const int64_t pieces = std::min(wanted, CeilDiv(width, unit));
  const int64_t shares = std::min(tasks, rows * pieces);
  workers.For(shares, [&](int64_t share, int worker) {
    WindowRows window_rows;
    const Range items = Piece(rows * pieces, 1, shares, share);
    for (int64_t item = items.first; item < items.end(); ++item) {
      FindWindowRows(leading, item / pieces, window_rows);
      body({input, window_rows, axes.back(), channels, Piece(width, unit, pieces, item % pieces)},
           item / pieces, worker);
    }
  });
}

}  // namespace millrace::cpu
