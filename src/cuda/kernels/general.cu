// The kernel for any sizes and strides. A block sums one tile of C in registers. Slabs of A and B
// pass through two buffers in shared memory, and the next is loaded while this one is multiplied.
#include "cuda/kernels/chain.cuh"
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.hpp"
#include "cuda/kernels/store.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// The threads of a block form a square.
constexpr int threads_across = 16;
static_assert(threads_across * threads_across == general_threads);
/// The elements of a slab that each thread holds in registers on their way to shared memory.
constexpr int prefetched = 4;

/// `depth` steps of K for a tile's rows of A or columns of B, which are called its lines.
template <class T, int Tile>
struct Slab {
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

/// One thread's part in loading an operand's slabs. Neighbouring threads follow the smaller stride.
template <class T, int Tile>
class Loader {
  static constexpr int depth = Slab<T, Tile>::depth;

 public:
  __device__ Loader(const T* tile, Index lines_left, Index line_stride, Index k_stride) {
    const bool along_k = lines_left == 1 || llabs(k_stride) < llabs(line_stride);
    const int thread = static_cast<int>(threadIdx.x);
    line_ = along_k ? thread / depth : thread % Tile;
    k_ = along_k ? thread % depth : thread / Tile;
    line_step_ = along_k ? general_threads / depth : 0;
    k_step_ = along_k ? 0 : general_threads / Tile;
    lines_ = lines_left < Tile ? static_cast<int>(lines_left) : Tile;
    next_ = tile + line_ * line_stride + k_ * k_stride;
    step_ = line_step_ * line_stride + k_step_ * k_stride;
    slab_step_ = depth * k_stride;
  }

  __device__ void fetch(Index k_left, T padding) {
    const int steps = k_left < depth ? static_cast<int>(k_left) : depth;
#pragma unroll
    for (int i = 0; i < prefetched; ++i) {
      const bool inside = line_ + i * line_step_ < lines_ && k_ + i * k_step_ < steps;
      values_[i] = inside ? __ldg(next_ + i * step_) : padding;
    }
    next_ += slab_step_;
  }

  __device__ void store(Slab<T, Tile>& slab) const {
#pragma unroll
    for (int i = 0; i < prefetched; ++i) {
      slab.at[k_ + i * k_step_][line_ + i * line_step_] = values_[i];
    }
  }

 private:
  const T* next_;
  Index step_;
  Index slab_step_;
  int line_;
  int k_;
  int line_step_;
  int k_step_;
  int lines_;
  T values_[prefetched];
};

/// Two blocks share a multiprocessor's 64 K registers unless the sums alone need half of them.
template <class T, int Tile>
constexpr int resident_blocks = sizeof(T) * Tile* Tile > 64 * 1024 ? 1 : 2;

template <class T, int Tile>
__global__ void __launch_bounds__(general_threads, resident_blocks<T, Tile>)
    multiply_tiles(const GeneralArguments general, const Operands operands,
                   const Index first_block) {
  const Product& args = general.product;
  wait_for_earlier_kernel();
  using TileSlab = Slab<T, Tile>;
  constexpr int lines = TileSlab::lines_per_thread;
  __shared__ TileSlab a_slabs[2];
  __shared__ TileSlab b_slabs[2];

  Index number = first_block + blockIdx.x;
  const Index left = take_digit(number, (args.n + Tile - 1) / Tile) * Tile;
  const Index top = take_digit(number, (args.m + Tile - 1) / Tile) * Tile;
  const int triangle = args.c.mirror == Symmetry::none ? args.c.side : 0;
  if (triangle * (left - top) < 0) return;
  const BatchOffset item = locate(args.batch, 0, number);
  const Scaling<T> scaling(operands, args.c.arithmetic, args.k != 0);
  const int down = static_cast<int>(threadIdx.x) / threads_across;
  const int across = static_cast<int>(threadIdx.x) % threads_across;

  T sums[lines][lines] = {};
  if (scaling.reads_inputs()) {
    Loader<T, Tile> a(static_cast<const T*>(operands.a) + item.a + top * args.a.row, args.m - top,
                      args.a.row, args.a.col);
    Loader<T, Tile> b(static_cast<const T*>(operands.b) + item.b + left * args.b.col, args.n - left,
                      args.b.col, args.b.row);
    // Past the end of K the terms are -0, the one value whose addition changes no bit.
    const auto fetch = [&](Index k_left) {
      a.fetch(k_left, -T{});
      b.fetch(k_left, T{});
    };
    fetch(args.k);
    int buffer = 0;
    for (Index k_left = args.k; k_left > 0; buffer ^= 1) {
      a.store(a_slabs[buffer]);
      b.store(b_slabs[buffer]);
      __syncthreads();
      k_left -= TileSlab::depth;
      fetch(k_left);
#pragma unroll
      for (int k = 0; k < TileSlab::depth; ++k) {
        T a_values[lines];
        T b_values[lines];
        a_slabs[buffer].read(k, down, a_values);
        b_slabs[buffer].read(k, across, b_values);
        add_outer_product(sums, a_values, b_values);
      }
    }
  }

  T* const c =
      static_cast<T*>(operands.c) + item.c + top * args.c.strides.row + left * args.c.strides.col;
  const int rows = args.m - top < Tile ? static_cast<int>(args.m - top) : Tile;
  const int cols = args.n - left < Tile ? static_cast<int>(args.n - left) : Tile;
  const int side = top == left ? triangle : 0;
#pragma unroll
  for (int i = 0; i < lines; ++i) {
#pragma unroll
    for (int j = 0; j < lines; ++j) {
      const int row = TileSlab::line(down, i);
      const int col = TileSlab::line(across, j);
      if (row < rows && col < cols && side * (col - row) >= 0) {
        T& element = c[row * args.c.strides.row + col * args.c.strides.col];
        const T scaled = scaling.scale(sums[i][j]);
        element = scaling.reads_c() ? scaling.add(element, scaled) : scaled;
      }
    }
  }
}

template <class T>
const void* entry_for(int tile) {
  return reinterpret_cast<const void*>(tile == wide_tile ? multiply_tiles<T, wide_tile>
                                                         : multiply_tiles<T, narrow_tile>);
}

}  // namespace

Kernel kernel_for(const GeneralArguments& args) {
  const Product& p = args.product;
  return {args.format == DType::f32 ? entry_for<float>(args.tile) : entry_for<double>(args.tile),
          ceil_div(p.m, args.tile) * ceil_div(p.n, args.tile) * p.batch.count(), general_threads};
}

}  // namespace matloom::cuda
