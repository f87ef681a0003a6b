#include "cpu/kernels/fft.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numbers>
#include <vector>

#include "base/buffer.h"
#include "cpu/kernels/block_copy.h"
#include "cpu/kernels/fft_rows.h"
#include "cpu/plan/frame.h"
#include "cpu/target.h"

namespace millrace::cpu {

class Fft::Rows {
 public:
  virtual ~Rows() = default;
  // For each row of a batch.
  virtual int64_t scratch_bytes() const = 0;
  virtual void Run(std::byte* out, const std::byte* in, int64_t first, int64_t count, std::byte* scratch,
                   const Workers& workers) const = 0;
};

namespace {

using ir::FftKind;

template <typename T>
struct Table {
  std::vector<T> re;
  std::vector<T> im;

  // Appends exp(-2 pi i j / n), exactly where that lies on an axis.
  void AddRoot(int64_t j, int64_t n) {
    const int64_t quarters = (8 * j + n) / (2 * n);
    const double angle =
        std::numbers::pi / 2 * static_cast<double>(4 * j - quarters * n) / static_cast<double>(n);
    const double turns[] = {std::cos(angle), -std::sin(angle), -std::cos(angle), std::sin(angle)};
    re.push_back(static_cast<T>(turns[quarters % 4]));
    im.push_back(static_cast<T>(turns[(quarters + 1) % 4]));
  }
};

// Empty if there is a prime factor above kLargestRadix.
std::vector<int> Radices(int64_t length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int prime = 2; prime <= kLargestRadix; ++prime) {
    for (; length % prime == 0; length /= prime) radices.push_back(prime);
  }
  return length == 1 ? radices : std::vector<int>();
}

// A power of two times a small odd number, which is at most a fifth more than `least`.
int64_t HandyLength(int64_t least) {
  int64_t best = INT64_MAX;
  for (const int64_t odd : {1, 3, 5, 9, 15, 25})
    best = std::min(best, odd * static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(least, odd))));
  return best;
}

template <typename T>
Split<T> Swapped(Split<T> z) {
  return {z.im, z.re};
}

// The forward complex transform of arrays [length, batch]. Swapping the parts before and after inverts it.
template <typename T>
class Transform {
 public:
  explicit Transform(int64_t length) : length_(length), size_(length), radices_(Radices(length)) {
    const bool convolves = radices_.empty() && length > 1;
    if (convolves) {
      size_ = HandyLength(2 * length - 1);
      radices_ = Radices(size_);
    }
    // A length that memory cannot hold fails here, before minutes have gone into its table.
    for (std::vector<T>* part : {&roots_.re, &roots_.im}) part->reserve(size_);
    for (int64_t j = 0; j < size_; ++j) roots_.AddRoot(j, size_);
    if (convolves) PrepareChirp();
  }

  // The length that both arrays must have room for.
  int64_t size() const { return size_; }

  // Leaves the result in `data`, having perhaps exchanged the two.
  void Run(Split<T>& data, Split<T>& spare, int64_t batch, const Workers& workers) const {
    if (size_ == length_) return Passes(data, spare, batch, workers);
    // Bluestein: the transform is a convolution with a chirp, which transforms of a handier size can do.
    Multiply(data, chirp_, batch, workers);
    for (T* part : {data.re, data.im}) std::fill(part + length_ * batch, part + size_ * batch, T(0));
    Passes(data, spare, batch, workers);
    Multiply(data, filter_, batch, workers);
    data = Swapped(data);
    Passes(data, spare, batch, workers);
    data = Swapped(data);
    Multiply(data, chirp_, batch, workers);
  }

 private:
  void PrepareChirp() {
    for (int64_t j = 0, square = 0; j < length_; square = (square + 2 * j++ + 1) % (2 * length_)) {
      chirp_.AddRoot(square, 2 * length_);
    }
    std::vector<T> memory(4 * size_);
    Split<T> data = {&memory[0], &memory[size_]};
    Split<T> spare = {&memory[2 * size_], &memory[3 * size_]};
    for (int64_t j = 0; j < length_; ++j) {
      data.re[j] = data.re[(size_ - j) % size_] = chirp_.re[j] / static_cast<T>(size_);
      data.im[j] = data.im[(size_ - j) % size_] = -chirp_.im[j] / static_cast<T>(size_);
    }
    Passes(data, spare, 1, Workers(1));
    filter_ = {{data.re, data.re + size_}, {data.im, data.im + size_}};
  }

  void Multiply(Split<T> z, const Table<T>& factors, int64_t batch, const Workers& workers) const {
    constexpr int64_t kPointsPerTask = 16384;
    workers.ForRanges(std::ssize(factors.re), kPointsPerTask, [&](int64_t first, int64_t last) {
      scale_({z.re + first * batch, z.im + first * batch}, {&factors.re[first], &factors.im[first]},
             last - first, batch);
    });
  }

  void Passes(Split<T>& data, Split<T>& spare, int64_t batch, const Workers& workers) const {
    int64_t done = 1;
    for (const int radix : radices_) {
      const int64_t groups = size_ / done / radix;
      const int64_t inner = done * batch;
      Share({radix, groups, inner, {roots_.re.data(), roots_.im.data()}, done, 0, groups, inner}, data, spare,
            workers);
      std::swap(data, spare);
      done *= radix;
    }
  }

  // Cuts a long pass along its longer axis, by size alone.
  void Share(const FftPass<T>& pass, Split<T> from, Split<T> to, const Workers& workers) const {
    constexpr int64_t kButterfliesPerTask = 8192;
    if (pass.groups * pass.inner < 2 * kButterfliesPerTask) return pass_(pass, from, to);
    const bool by_groups = pass.groups >= pass.inner;
    const int64_t grain =
        RoundUp(CeilDiv(kButterfliesPerTask, std::min(pass.groups, pass.inner)), by_groups ? 1 : kLeastWidth);
    workers.ForRanges(std::max(pass.groups, pass.inner), grain, [&](int64_t first, int64_t last) {
      FftPass<T> part = pass;
      if (by_groups) {
        part.first_group = first;
        part.last_group = last;
        return pass_(part, from, to);
      }
      part.width = last - first;
      pass_(part, {from.re + first, from.im + first}, {to.re + first, to.im + first});
    });
  }

  // A task's runs along the inner axis are long enough to be prefetched.
  static constexpr int64_t kLeastWidth = 256;

  int64_t length_;
  int64_t size_;
  std::vector<int> radices_;
  FftPassFunction<T> pass_ = FftPassFor<T>();
  FftScaleFunction<T> scale_ = FftScaleFor<T>();
  Table<T> roots_;
  Table<T> chirp_;
  Table<T> filter_;
};

// A real signal of even length is transformed as a complex one of half the length, whose parts are its even
// and its odd samples.
template <typename T>
class RowsOf final : public Fft::Rows {
 public:
  RowsOf(FftKind kind, int64_t length, int64_t columns)
      : kind_(kind),
        length_(length),
        columns_(columns),
        is_halved_((kind == FftKind::kReal || kind == FftKind::kInverseReal) && length % 2 == 0),
        points_(is_halved_ ? length / 2 : length),
        transform_(points_) {
    for (int64_t k = 0; is_halved_ && 2 * k <= points_; ++k) twists_.AddRoot(k, length);
  }

  // Each array is a little longer than it need be, so that the four do not fall in the same cache sets.
  int64_t scratch_bytes() const override { return 4 * (transform_.size() + kSkew) * sizeof(T); }

  void Run(std::byte* out, const std::byte* in, int64_t first, int64_t count, std::byte* scratch,
           const Workers& workers) const override {
    const int64_t bins = length_ / 2 + 1;
    const int64_t in_size =
        kind_ == FftKind::kReal ? length_ : 2 * (kind_ == FftKind::kInverseReal ? bins : length_);
    const int64_t out_size =
        kind_ == FftKind::kInverseReal ? length_ : 2 * (kind_ == FftKind::kReal ? bins : length_);
    T* memory = reinterpret_cast<T*>(scratch);
    const int64_t size = (transform_.size() + kSkew) * count;
    Split<T> data = {memory, memory + size};
    Split<T> spare = {memory + 2 * size, memory + 3 * size};
    const bool inverts = kind_ == FftKind::kInverse || kind_ == FftKind::kInverseReal;
    Read(data, reinterpret_cast<const T*>(in) + StartOf(first, in_size), in_size, count);
    if (inverts) data = Swapped(data);
    transform_.Run(data, spare, count, workers);
    if (inverts) data = Swapped(data);
    Write(reinterpret_cast<T*>(out) + StartOf(first, out_size), out_size, data, count,
          inverts ? T(1) / static_cast<T>(length_) : T(1));
  }

 private:
  // It also makes room for the last bin of a real signal.
  static constexpr int64_t kSkew = 16;

  // `size` counts the parts in a row.
  int64_t StartOf(int64_t row, int64_t size) const {
    return (row - row % columns_) * size + 2 * (row % columns_);
  }

  void Read(Split<T> z, const T* rows, int64_t size, int64_t count) const {
    if (kind_ == FftKind::kReal && !is_halved_) {
      CopyReals(z.re, rows, {length_, count, 1, length_, count});
      std::fill_n(z.im, length_ * count, T(0));
      return;
    }
    kernels_.read(z, rows, size / 2, count, columns_);
    if (kind_ != FftKind::kInverseReal) return;
    // The imaginary parts of the first bin, and of the last of an even length, have no meaning.
    for (int64_t row = 0; row < count; ++row) {
      z.im[row] = is_halved_ ? z.re[row] - z.re[points_ * count + row] : 0;
      if (is_halved_) z.re[row] += z.re[points_ * count + row];
    }
    if (is_halved_) return Twist(z, count);
    for (int64_t k = 1; 2 * k < length_; ++k) {
      std::copy_n(z.re + k * count, count, z.re + (length_ - k) * count);
      std::transform(z.im + k * count, z.im + (k + 1) * count, z.im + (length_ - k) * count, std::negate());
    }
  }

  void Write(T* rows, int64_t size, Split<T> z, int64_t count, T scale) const {
    if (kind_ == FftKind::kInverseReal && !is_halved_) {
      for (int64_t i = 0; i < length_ * count; ++i) z.re[i] *= scale;
      return CopyReals(rows, z.re, {count, length_, 1, count, length_});
    }
    if (kind_ == FftKind::kReal && is_halved_) {
      for (int64_t row = 0, last = points_ * count; row < count; ++row, ++last) {
        z.re[last] = z.re[row] - z.im[row];
        z.re[row] += z.im[row];
        z.im[row] = z.im[last] = 0;
      }
      Twist(z, count);
    }
    kernels_.write(rows, z, size / 2, count, columns_, scale);
  }

  void Twist(Split<T> z, int64_t count) const {
    kernels_.twist(z, {twists_.re.data(), twists_.im.data()}, points_, count, kind_ == FftKind::kInverseReal);
  }

  void CopyReals(T* to, const T* from, const Block& block) const {
    copy_(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from), block);
  }

  FftKind kind_;
  int64_t length_;
  int64_t columns_;
  bool is_halved_;
  int64_t points_;
  Transform<T> transform_;
  Table<T> twists_;
  const FftRowKernels<T>& kernels_ = FftRowKernelsFor<T>();
  BlockCopy copy_ = BlockCopyFor(sizeof(T));
};

}  // namespace

Fft::Fft(FftKind kind, DType part, int64_t rows, int64_t length, int64_t columns)
    : transform_(Dispatch<float, double>(part,
                                         [&]<typename T>() -> std::shared_ptr<const Rows> {
                                           return std::make_shared<RowsOf<T>>(kind, length, columns);
                                         })),
      rows_(rows),
      length_(length),
      run_(columns > 1 ? columns : rows) {
  // Eight rows fill a vector from the first pass on, which is worth it while they stay in L2.
  const int64_t fitting = Caches().level2 / transform_->scratch_bytes();
  batch_ = std::min<int64_t>(run_, fitting >= 8 ? 8 : fitting >= 4 ? 4 : 1);
}

int64_t Fft::ScratchBytes(int workers) const {
  return std::min<int64_t>(workers, rows_ / run_ * CeilDiv(run_, batch_)) *
         RoundUp(batch_ * transform_->scratch_bytes(), kBufferAlignment);
}

void Fft::Run(std::byte* out, const std::byte* in, std::byte* scratch, const Workers& workers) const {
  const int64_t across = CeilDiv(run_, batch_);
  ForPieces(workers, rows_ / run_ * across, 8 * batch_ * length_,
            [&](int64_t task, int64_t last, int worker) {
              for (; task < last; ++task) {
                const int64_t first = task % across * batch_;
                transform_->Run(out, in, task / across * run_ + first, std::min(batch_, run_ - first),
                                scratch + worker * ScratchBytes(1), workers);
              }
            });
}

}  // namespace millrace::cpu
