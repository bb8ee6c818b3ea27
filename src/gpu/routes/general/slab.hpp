// How the general kernel brings A and B to its threads: through registers into slabs in shared
// memory, which hold them in the type of the sum.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/device/elements.hpp"
#include "gpu/routes/general/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// The threads of a block form a square.
inline constexpr int threads_across = 16;
static_assert(threads_across * threads_across == general_threads);

/// A thread's row and column in that square. Any one-to-one order would be right. This one is
/// chosen because some GPUs serve 16-byte reads of shared memory twice as fast if the lanes whose
/// numbers differ in bit 0, or in bit 1, read the same address.
MATLOOM_INLINE int thread_row() {
  return static_cast<int>((thread_id() & 1) | (thread_id() >> 3 & 2) | (thread_id() >> 4 & 12));
}
MATLOOM_INLINE int thread_col() {
  return static_cast<int>((thread_id() >> 1 & 7) | (thread_id() >> 2 & 8));
}

/// `depth` steps of K for a tile's rows of A or columns of B, which are called its lines.
template <class T, int Side>
struct Slab {
  /// The elements that each thread holds in registers on their way here.
  static constexpr int prefetched = sizeof(T) == 16 ? 2 : 4;
  static constexpr int depth = prefetched * general_threads / Side;
  static constexpr int chunk = chunk_bytes / sizeof(T);
  static constexpr int lines_per_thread = Side / threads_across;

  /// Padded so that threads that write along K reach different banks.
  alignas(chunk_bytes) T at[depth][Side + chunk];

  /// A thread's lines come in chunks, and neighbouring threads have neighbouring chunks.
  static MATLOOM_DEVICE int line(int thread, int i) {
    return (i / chunk * threads_across + thread) * chunk + i % chunk;
  }

  MATLOOM_DEVICE void read(int k, int thread, T (&values)[lines_per_thread]) const {
#pragma unroll
    for (int i = 0; i < lines_per_thread; i += chunk) {
      const auto part = *reinterpret_cast<const Pack<T, chunk>*>(&at[k][line(thread, i)]);
#pragma unroll
      for (int j = 0; j < chunk; ++j) values[i + j] = part.at[j];
    }
  }
};

/// A tile's share of A or B. Strides count elements.
struct Lines {
  const void* data;
  DType type;
  bool conjugate;
  Index first;
  Index count;  ///< to the end of the matrix
  Index stride;
  Index k_stride;
};

/// One thread's part in loading an operand's slabs. Neighbouring threads follow the smaller stride.
template <class Element, int Side>
class Loader {
  using T = SumOf<Element>;
  using TileSlab = Slab<T, Side>;
  static constexpr int depth = TileSlab::depth;
  static constexpr int prefetched = TileSlab::prefetched;

 public:
  /// Elements are converted only as they are stored, so that nothing waits for a load before then.
  struct Held {
    Element at[prefetched];
  };

  explicit MATLOOM_DEVICE Loader(const Lines& lines)
      : read_(lines.type, lines.conjugate),
        along_k_(std::abs(lines.k_stride) < std::abs(lines.stride) || lines.count == 1) {
    const auto line = static_cast<int>(along_k_ ? thread_id() / depth : thread_id() % Side);
    const int line_step = along_k_ ? general_threads / depth : 0;
    place_ = k(0) * (Side + TileSlab::chunk) + line;
    place_step_ = k_step() * (Side + TileSlab::chunk) + line_step;
#pragma unroll
    for (int i = 0; i < prefetched; ++i) inside_ += line + i * line_step < lines.count ? 1 : 0;
    next_ = static_cast<const Element*>(lines.data) +
            (lines.first + line * lines.stride + k(0) * lines.k_stride);
    step_ = line_step * lines.stride + k_step() * lines.k_stride;
    slab_step_ = depth * lines.k_stride;
  }

  /// Starts to load the next slab. If it is `Ragged`, only `steps` of it lie within K.
  template <bool Ragged>
  MATLOOM_INLINE Held fetch(int steps) {
    Held held{};
#pragma unroll
    for (int i = 0; i < prefetched; ++i) {
      if (i < inside_ && (!Ragged || k(i) < steps)) held.at[i] = next_[i * step_];
    }
    if (!Ragged || steps != 0) next_ += slab_step_;
    return held;
  }

  MATLOOM_INLINE void store(const Held& held, TileSlab& slab) const {
#pragma unroll
    for (int i = 0; i < prefetched; ++i) {
      reinterpret_cast<T*>(&slab)[place_ + i * place_step_] = read_(held.at[i]);
    }
  }

 private:
  [[nodiscard]] MATLOOM_DEVICE int k_step() const { return along_k_ ? 0 : general_threads / Side; }
  [[nodiscard]] MATLOOM_DEVICE int k(int i) const {
    return static_cast<int>(along_k_ ? thread_id() % depth : thread_id() / Side) + i * k_step();
  }

  Reader read_;
  bool along_k_;
  const Element* next_;
  Index step_;
  Index slab_step_;
  int place_;
  int place_step_;
  int inside_ = 0;  ///< how many of its elements lie on lines of the matrix
};

}  // namespace matloom::gpu::MATLOOM_TARGET
