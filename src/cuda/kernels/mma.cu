// The kernel of the mma route. A block sums one tile of C, and each of its warps a rectangle of
// that. Slabs of A and B stream through a ring of stages in shared memory, and the fragments of the
// next step are loaded while this one is multiplied.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.hpp"
#include "cuda/kernels/mma_engines.cuh"
#include "cuda/kernels/mma_store.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// Blocks that run together work down this many rows of tiles, and so share their inputs in L2.
constexpr int band_tiles = 16;

/// A warp's `Lines` lines of the slabs of one operand.
template <class Engine, bool IsA, int Lines>
class FragmentReader {
  using Layout = Square<typename Engine::Element>;

 public:
  using Fragments = typename Engine::Fragment[Lines / 16];

  __device__ FragmentReader(unsigned first_line, bool across) : across_(across) {
    const Spot lane = Engine::template spot_of_lane<IsA>(threadIdx.x % 32, across);
    offset_ = Layout::place(across, first_line + lane.line, lane.k);
  }

  /// From the slab at `shared + stage`.
  __device__ void read(Fragments& fragments, const char* shared, unsigned stage, int step) const {
    const unsigned first = (offset_ + stage) ^ Layout::place(across_, 0, step * Engine::depth);
#pragma unroll
    for (int i = 0; i < Lines / 16; ++i) {
      Engine::template load<IsA>(fragments[i], across_, [&](Spot spot) {
        const unsigned line = 16 * i + spot.line;
        return shared + (first ^ Layout::place(across_, line % Layout::side, spot.k)) +
               line / Layout::side * Layout::bytes;
      });
    }
  }

 private:
  bool across_;
  unsigned offset_;
};

/// `Unit` is the bytes of one copy.
template <class Engine, MmaTile Tile, int Unit>
class Block {
  using Element = typename Engine::Element;
  using Sum = typename Engine::Sum;
  using Staged = SumTile<Sum, Tile.rows, Tile.cols, Tile.threads()>;
  static constexpr int warp_rows = Tile.rows / Tile.warps_down;
  static constexpr int warp_cols = Tile.cols / Tile.warps_across;
  static constexpr int slab_depth = Square<Element>::side;
  static constexpr int steps = slab_depth / Engine::depth;
  static constexpr unsigned b_offset = Tile.rows * slab_bytes;
  static constexpr unsigned stage_bytes = (Tile.rows + Tile.cols) * slab_bytes;
  static constexpr unsigned ring_bytes = Tile.stages * stage_bytes;
  /// Formats that are never copied by the element must take any size in chunks.
  static constexpr bool ragged = !Engine::is_wide;
  static_assert(steps % 2 == 0, "a slab starts with the first of the two sets of fragments");

 public:
  /// A short K needs only some of the stages. The loop reads fragments one step past its end.
  static int shared_bytes(Index k) {
    const Index stages = std::min<Index>(Tile.stages, k / slab_depth + 1);
    return std::max<int>(stages * stage_bytes, sizeof(Staged));
  }

  __device__ explicit Block(char* shared)
      : shared_(shared),
        top_(warp() / Tile.warps_across * warp_rows),
        left_(warp() % Tile.warps_across * warp_cols) {}

  /// Sums `k` steps, from the corners `a` and `b`.
  __device__ void multiply(const MmaArguments& args, const Element* a, const Element* b,
                           const Patch& patch, Index k) {
    const Product& p = args.product;
    const bool a_across = sizeof(Element) > 1 && args.a.across;
    const bool b_across = sizeof(Element) > 1 && args.b.across;
    SlabCopier<Element, Tile.rows, Tile.threads(), Unit, ragged> a_copier(a, patch.rows, p.a.row,
                                                                          p.a.col, a_across);
    SlabCopier<Element, Tile.cols, Tile.threads(), Unit, ragged> b_copier(b, patch.cols, p.b.col,
                                                                          p.b.row, b_across);
    const auto copy = [&](unsigned stage, int depth) {
      a_copier.copy(shared_address(shared_) + stage, depth);
      b_copier.copy(shared_address(shared_) + stage + b_offset, depth);
    };
    // All that the loop needs to know of the steps that are left.
    const auto clamp = [](Index left) { return static_cast<int>(min(left, Index{1} << 20)); };
#pragma unroll 1
    for (int i = 0; i < Tile.stages; ++i) {
      const int depth = clamp(k) - i * slab_depth;
      if (depth > 0) copy(i * stage_bytes, depth);
      close_copy_group();
    }

    using ReaderA = FragmentReader<Engine, true, warp_rows>;
    using ReaderB = FragmentReader<Engine, false, warp_cols>;
    const ReaderA a_reader(top_, a_across);
    const ReaderB b_reader(left_, b_across);
    typename ReaderA::Fragments a_fragments[2];
    typename ReaderB::Fragments b_fragments[2];
    unsigned stage = 0;
    const auto read = [&](int step) {
      a_reader.read(a_fragments[step % 2], shared_, stage, step);
      b_reader.read(b_fragments[step % 2], shared_ + b_offset, stage, step);
    };
    wait_for_copy_groups<Tile.stages - 1>();
    __syncthreads();
    read(0);
    const bool works =
        !(Tile.variant & 2) || __any_sync(~0U, top_ < patch.rows && left_ < patch.cols);
#pragma unroll 1
    for (; k >= slab_depth; k -= slab_depth) {
      if (works) {
#pragma unroll
        for (int step = 0; step + 1 < steps; ++step) {
          read(step + 1);
          Engine::multiply(sums_, a_fragments[step % 2], b_fragments[step % 2], args);
        }
      }
      // Every warp holds its last fragments of this stage, so it can be filled again.
      wait_for_copy_groups<Tile.stages - 2>();
      __syncthreads();
      const unsigned spent = stage;
      stage = stage + stage_bytes == ring_bytes ? 0 : stage + stage_bytes;
      const int depth = clamp(k) - Tile.stages * slab_depth;
      if (!(Tile.variant & 1)) {
        read(0);
        copy(spent, depth);
        close_copy_group();
        Engine::multiply(sums_, a_fragments[1], b_fragments[1], args);
      } else {
        if (works) {
          read(0);
          Engine::multiply(sums_, a_fragments[1], b_fragments[1], args);
        }
        if (depth > 0) copy(spent, depth);
        close_copy_group();
      }
    }
    if (!works) return;
#pragma unroll 1
    for (int step = 0; step * Engine::depth < static_cast<int>(k); ++step) {
      a_reader.read(a_fragments[0], shared_, stage, step);
      b_reader.read(b_fragments[0], shared_ + b_offset, stage, step);
      Engine::multiply(sums_, a_fragments[0], b_fragments[0], args);
    }
  }

  __device__ void store(const MmaArguments& args, const Operands& operands, const Store<Sum>& store,
                        const Patch& patch) const {
    struct alignas(sizeof(Sum) < chunk_bytes ? 2 * sizeof(Sum) : chunk_bytes) Pair {
      Sum first;
      Sum second;
    };
    Staged& staged = *reinterpret_cast<Staged*>(shared_);
    const unsigned row = top_ + threadIdx.x % 32 / 4;
    const unsigned col = left_ + threadIdx.x % 4 * 2;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < warp_rows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < warp_cols / 8; ++j) {
        const auto& sums = sums_[i / 2][j];
        *reinterpret_cast<Pair*>(&staged.at[row + 8 * i][col + 8 * j]) = {
            Engine::sum(sums, i % 2 * 2), Engine::sum(sums, i % 2 * 2 + 1)};
      }
    }
    __syncthreads();
    staged.template store<Element>(args, operands.c, store, patch);
  }

 private:
  static __device__ unsigned warp() {
    return (threadIdx.x / 32 + (Tile.variant & 2 ? blockIdx.x * 0x9e3779b9 >> 29 : 0)) %
           (Tile.threads() / 32);
  }

  char* shared_;
  unsigned top_;
  unsigned left_;
  typename Engine::Sums sums_[warp_rows / 16][warp_cols / 8] = {};
};

/// Like `take_digit`, but most extents here are 1.
__device__ __forceinline__ Index take_rare_digit(Index& number, Index extent) {
  return extent == 1 ? 0 : take_digit(number, extent);
}

/// A kernel's own parameters cannot be of class type.
template <const auto& Tiles, std::size_t Place>
struct TileAt {
  static constexpr MmaTile value = Tiles[Place];
};

template <class Engine, class Chosen, int Unit>
__global__ void __launch_bounds__(Chosen::value.threads(), Chosen::value.resident)
    multiply_fragments(const __grid_constant__ MmaArguments args,
                       const __grid_constant__ Operands operands, const Index first_block) {
#if __CUDA_ARCH__ >= 800
  using Element = typename Engine::Element;
  constexpr MmaTile Tile = Chosen::value;
  extern __shared__ __align__(slab_bytes) char ring[];
  const Product& p = args.product;
  if (p.parts.count > 1) admit_next_kernel();

  Index number = first_block + blockIdx.x;
  Index tile = take_rare_digit(number, args.tiles_down * args.tiles_across);
  const Index part = take_rare_digit(number, p.parts.count);
  Index band = tile;
  if (args.tiles_down > band_tiles) {
    tile = take_digit(band, band_tiles * args.tiles_across);
  } else {
    band = 0;
  }
  const Index height = min(args.tiles_down - band * band_tiles, Index{band_tiles});
  const Index top = (band * band_tiles + take_rare_digit(tile, height)) * Tile.rows;
  const Index left = tile * Tile.cols;
  const BatchOffset item = locate(p.batch, 0, number);
  const Patch patch{item.c + part * p.parts.stride, top, left,
                    static_cast<int>(min(p.m - top, Index{Tile.rows})),
                    static_cast<int>(min(p.n - left, Index{Tile.cols}))};
  wait_for_earlier_kernel();
  if (is_stored(p, operands, number, top, left)) return;
  if (p.c.side > 0 ? top >= left + patch.cols : p.c.side < 0 && left >= top + patch.rows) return;

  const Store<typename Engine::Sum> store(p, operands);
  Block<Engine, Tile, Unit> block(ring);
  if (store.reads_inputs()) {
    const Index first = part * p.parts.length;
    block.multiply(
        args, static_cast<const Element*>(operands.a) + item.a + top * p.a.row + first * p.a.col,
        static_cast<const Element*>(operands.b) + item.b + left * p.b.col + first * p.b.row, patch,
        min(p.k - first, p.parts.length));
  }
  block.store(args, operands, store, patch);
#endif
}

template <class Engine, class Chosen, int Unit>
Kernel instance(const MmaArguments& args) {
  constexpr MmaTile Tile = Chosen::value;
  const Product& p = args.product;
  return {reinterpret_cast<const void*>(multiply_fragments<Engine, Chosen, Unit>),
          args.tiles_down * args.tiles_across * p.parts.count * p.batch.count(), Tile.threads(),
          Block<Engine, Tile, Unit>::shared_bytes(p.parts.length)};
}

/// Calls `visit.operator()<Tile>()` with `Tiles[index]`.
template <const auto& Tiles, std::size_t First = 0, class Visit>
Kernel with_tile(std::size_t index, Visit visit) {
  if constexpr (First + 1 < Tiles.size()) {
    if (index != First) return with_tile<Tiles, First + 1>(index, visit);
  }
  return visit(TileAt<Tiles, First>{});
}

template <template <class, int> class Engine, class T, const auto& Tiles>
Kernel wide(const MmaArguments& args) {
  return with_tile<Tiles>(args.tile, [&]<class Chosen>(Chosen) {
    using E =
        Engine<T, Chosen::value.rows == 128 && (sizeof(T) == 8 || Chosen::value.variant) ? 8 : 4>;
    if (!args.chunks) return instance<E, Chosen, sizeof(typename E::Element)>(args);
    return instance<E, Chosen, chunk_bytes>(args);
  });
}

template <class Engine>
Kernel narrow(const MmaArguments& args) {
  return with_tile<narrow_mma_tiles>(
      args.tile, [&]<class Chosen>(Chosen) { return instance<Engine, Chosen, chunk_bytes>(args); });
}

}  // namespace

Kernel kernel_for(const MmaArguments& args) {
  switch (args.format) {
    case DType::f16: return narrow<HalfEngine<f16>>(args);
    case DType::bf16: return narrow<HalfEngine<bf16>>(args);
    case DType::f32:
      return args.tf32 ? narrow<Tf32Engine>(args) : wide<RealEngine, float, real_mma_tiles>(args);
    case DType::f64: return wide<RealEngine, double, real_mma_tiles>(args);
    case DType::c64: return wide<ComplexEngine, float, complex_mma_tiles>(args);
    case DType::c128: return wide<ComplexEngine, double, complex_mma_tiles>(args);
    default: return narrow<ByteEngine>(args);
  }
}

}  // namespace matloom::cuda
