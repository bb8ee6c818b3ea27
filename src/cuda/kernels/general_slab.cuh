// How the general kernel brings A and B to its threads: through registers into slabs in shared
// memory, which hold them in the type of the sum.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/elements.cuh"
#include "cuda/routes/general.hpp"

namespace matloom::cuda {

/// The threads of a block form a square.
inline constexpr int threads_across = 16;
static_assert(threads_across * threads_across == general_threads);

/// `depth` steps of K for a tile's rows of A or columns of B, which are called its lines.
template <class T, int Tile>
struct Slab {
  /// The elements that each thread holds in registers on their way here.
  static constexpr int prefetched = sizeof(T) == 16 ? 2 : 4;
  static constexpr int depth = prefetched * general_threads / Tile;
  static constexpr int chunk = chunk_bytes / sizeof(T);
  static constexpr int lines_per_thread = Tile / threads_across;

  /// Padded so that threads that write along K reach different banks.
  alignas(chunk_bytes) T at[depth][Tile + chunk];

  /// A thread's lines come in chunks, and neighbouring threads have neighbouring chunks.
  static __device__ int line(int thread, int i) {
    return (i / chunk * threads_across + thread) * chunk + i % chunk;
  }

  __device__ void read(int k, int thread, T (&values)[lines_per_thread]) const {
    struct alignas(chunk_bytes) Chunk {
      T at[chunk];
    };
#pragma unroll
    for (int i = 0; i < lines_per_thread; i += chunk) {
      const Chunk part = *reinterpret_cast<const Chunk*>(&at[k][line(thread, i)]);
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
template <class T, int Tile>
class Loader {
  using TileSlab = Slab<T, Tile>;
  static constexpr int depth = TileSlab::depth;
  static constexpr int prefetched = TileSlab::prefetched;
  /// Elements are converted only as they are stored, so that nothing waits for a load before then.
  using Held = std::conditional_t<sizeof(T) == 4, std::uint32_t, typename WidestElement<T>::Type>;
  template <class Element>
  using Word = std::conditional_t<sizeof(Element) == 1, std::uint8_t,
                                  std::conditional_t<sizeof(Element) == 2, std::uint16_t, Held>>;

 public:
  explicit __device__ Loader(const Lines& lines)
      : type_(lines.type), read_(type_, lines.conjugate) {
    const bool along_k = llabs(lines.k_stride) < llabs(lines.stride) || lines.count == 1;
    const int thread = static_cast<int>(threadIdx.x);
    const int line = along_k ? thread / depth : thread % Tile;
    const int line_step = along_k ? general_threads / depth : 0;
    k_ = along_k ? thread % depth : thread / Tile;
    k_step_ = along_k ? 0 : general_threads / Tile;
    place_ = k_ * (Tile + TileSlab::chunk) + line;
    place_step_ = k_step_ * (Tile + TileSlab::chunk) + line_step;
#pragma unroll
    for (int i = 0; i < prefetched; ++i) inside_ += line + i * line_step < lines.count ? 1 : 0;
    int bytes = 0;
    with_element<T>(type_, [&](auto element) { bytes = sizeof element; });
    next_ =
        offset_by(lines.data, (lines.first + line * lines.stride + k_ * lines.k_stride) * bytes);
    step_ = (line_step * lines.stride + k_step_ * lines.k_stride) * bytes;
    slab_step_ = depth * lines.k_stride * bytes;
  }

  /// Starts to load the next slab, of which only `steps` lie within K.
  __device__ __forceinline__ void fetch(int steps) {
    if (steps < depth) {
#pragma unroll
      for (int i = prefetched - 1; i >= 0; --i) {
        if (k_ + i * k_step_ >= steps) inside_ = min(inside_, i);
      }
    }
    with_element<T>(type_, [&](auto element) {
      const auto* from = static_cast<const Word<decltype(element)>*>(next_);
#pragma unroll
      for (int i = 0; i < prefetched; ++i, from = offset_by(from, step_)) {
        if (i < inside_) held_[i] = *from;
      }
    });
    next_ = offset_by(next_, slab_step_);
  }

  __device__ __forceinline__ void store(TileSlab& slab) const {
    with_element<T>(type_, [&](auto element) {
      using Element = decltype(element);
#pragma unroll
      for (int i = 0; i < prefetched; ++i) {
        reinterpret_cast<T*>(&slab)[place_ + i * place_step_] =
            read_(detail::bit_cast<Element>(static_cast<Word<Element>>(held_[i])));
      }
    });
  }

 private:
  DType type_;
  Reader read_;
  const void* next_;
  Index step_;  ///< in bytes, as is the next
  Index slab_step_;
  int k_;
  int k_step_;
  int place_;
  int place_step_;
  int inside_ = 0;  ///< how many of its elements lie within the matrix; the rest reach no result
  Held held_[prefetched] = {};
};

}  // namespace matloom::cuda
