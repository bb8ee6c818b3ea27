// The kernel for small matrices in which each warp sums tiles on the tensor cores: f16 and bf16 in
// f32, and f32 and f64 in f64. Lanes gather their fragments an element at a time, so rows may lie
// anywhere in shared memory.
#include "gpu/routes/small/box.hpp"
#include "platforms/cuda/ptx/mma.cuh"

namespace matloom::cuda {
namespace {

/// A lane's share of one `mma`'s steps of K: every fourth, on each of its lines. For halves that is
/// not the order that the instruction has in mind, but any will do that A and B share.
template <class In, int Lines>
struct Fragments {
  static constexpr bool is_half = sizeof(In) == 2;
  static constexpr int depth = is_half ? 16 : 8;
  using Held = std::conditional_t<is_half, std::uint32_t, In>;
  using Word = std::conditional_t<is_half, std::uint32_t, double>;
  using Sum = std::conditional_t<is_half, float, double>;

  Held at[depth / 4][Lines] = {};

  __device__ __forceinline__ void read(int step, const In* from, const int (&lines)[Lines]) {
    using Stored = std::conditional_t<is_half, std::uint16_t, In>;
#pragma unroll
    for (int i = 0; i < Lines; ++i) {
      at[step][i] = *offset_by(reinterpret_cast<const Stored*>(from), lines[i]);
    }
  }

  [[nodiscard]] __device__ Word word(int line, int i) const {
    if constexpr (is_half) {
      return __byte_perm(at[2 * i][line], at[2 * i + 1][line], 0x5410);
    } else {
      return at[i][line];
    }
  }
};

/// Adds the steps of K from `a` and `b` on. Those from `end` on count as zeros.
template <bool Ragged, class In, int Lines, class Sum>
__device__ __forceinline__ void add_steps(const SmallArguments& args, const In* a, const In* b,
                                          const int (&rows)[Lines], const int (&cols)[Lines],
                                          int end, Sum (&sums)[Lines / 2][Lines][4]) {
  using Share = Fragments<In, Lines>;
  Share x;
  Share y;
#pragma unroll
  for (int step = 0; step < Share::depth / 4; ++step) {
    const In* const from_a = opaque(offset_by(a, 4 * step * args.a.col));
    const In* const from_b = opaque(offset_by(b, 4 * step * args.b.row));
    if (Ragged && 4 * step >= end) continue;
    x.read(step, from_a, rows);
    y.read(step, from_b, cols);
  }
#pragma unroll
  for (int i = 0; i < Lines; i += 2) {
    const typename Share::Word left[] = {x.word(i, 0), x.word(i + 1, 0), x.word(i, 1),
                                         x.word(i + 1, 1)};
#pragma unroll
    for (int j = 0; j < Lines; ++j) {
      const typename Share::Word right[] = {y.word(j, 0), y.word(j, 1)};
      if constexpr (Share::is_half) {
        mma<In>(sums[i / 2][j], left, right);
      } else {
        mma<Share::depth>(sums[i / 2][j], left, right);
      }
    }
  }
}

template <int Side, class In, class Out>
__device__ __forceinline__ void sum_warp_tiles(const SmallArguments& args,
                                               const Work<In, Out>& work) {
  constexpr int lines = Side / 8;
  using Share = Fragments<In, lines>;
  const auto group = static_cast<int>(threadIdx.x % small_lanes / 4);
  const auto member = static_cast<int>(threadIdx.x % 4);
  const Spread by_row = Side == 32 ? args.row_spread : Spread{};
  const Spread by_col = Side == 32 ? args.col_spread : Spread{};
  const auto tiles =
      work.box.items * static_cast<int>(args.tiles_down.value * args.tiles_across.value);
#pragma unroll 1
  for (int tile = warp_number(); tile < tiles; tile += small_threads / small_lanes) {
    const auto [strip, across] = divide(tile, args.tiles_across);
    const auto [item, down] = divide(strip, args.tiles_down);
    if (down * Side >= work.box.rows || across * Side >= work.box.cols) continue;
    const int row = down * Side + group * by_row.group;
    // Past the edge a tile repeats the last row or column.
    int rows[lines];
    int cols[lines];
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      rows[i] =
          opaque(member * args.a.col + min(row + i * by_row.line, work.box.rows - 1) * args.a.row);
      cols[i] =
          opaque(member * args.b.row +
                 min(across * Side + group * by_col.group + i * by_col.line, work.box.cols - 1) *
                     args.b.col);
    }

    typename Share::Sum totals[lines / 2][lines][4] = {};
    const In* a = offset_by(work.a, item * args.a.item);
    const In* b = offset_by(work.b, item * args.b.item);
    int left = work.k;
#pragma unroll 1
    for (; left >= Share::depth; left -= Share::depth) {
      add_steps<false>(args, a, b, rows, cols, 0, totals);
      a = offset_by(a, Share::depth * args.a.col);
      b = offset_by(b, Share::depth * args.b.row);
    }
    if (left > 0) add_steps<true>(args, a, b, rows, cols, left - member, totals);

    SumOf<In> sums[lines][2 * lines];
#pragma unroll
    for (int i = 0; i < lines; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * lines; ++j) {
        const auto total = totals[i / 2][j / 2][i % 2 * 2 + j % 2];
        sums[i][j] = work.scaling.scale(static_cast<SumOf<In>>(total));
      }
    }
    const int col = across * Side + 2 * member * by_col.group;
    const int c_item = item * args.c.item;
    work.finish([&](auto visit) {
#pragma unroll
      for (int j = 0; j < 2 * lines; ++j) {
        const int step = j / 2 * by_col.line + j % 2 * by_col.group;
        Out* const c = opaque(offset_by(work.c, c_item + step * args.c.col));
#pragma unroll
        for (int i = 0; i < lines; ++i) {
          Out& element =
              *offset_by(c, opaque((row + i * by_row.line) * args.c.row + col * args.c.col));
          if (i * by_row.line < work.box.rows - row && step < work.box.cols - col)
            visit(sums[i][j], element);
        }
      }
    });
  }
}

/// Leaves a thread 80 registers.
constexpr int resident_warp_blocks = 6;

template <class In, class Out>
__global__ void __launch_bounds__(small_threads, resident_warp_blocks)
    multiply_boxes_by_warps(const SmallArguments args, const Operands operands,
                            const Index first_block) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  extern __shared__ uint4 chunks[];
  run_box<In, Out>(args, operands, first_block + blockIdx.x, chunks, [&](const auto& work) {
    if constexpr (sizeof(In) == 2) {
      if (args.tile.rows == 32) return sum_warp_tiles<32>(args, work);
    }
    sum_warp_tiles<16>(args, work);
  });
#endif
}

template <class In>
const void* warp_entry_for(DType c) {
  return reinterpret_cast<const void*>(c == DType::f32 ? multiply_boxes_by_warps<In, SumOf<In>>
                                                       : multiply_boxes_by_warps<In, In>);
}

}  // namespace

const void* small_mma_entry(const SmallArguments& args) {
  switch (args.a_type) {
    case DType::f16: return warp_entry_for<f16>(args.c_type);
    case DType::bf16: return warp_entry_for<bf16>(args.c_type);
    case DType::f32: return warp_entry_for<float>(args.c_type);
    default: return warp_entry_for<double>(args.c_type);
  }
}

}  // namespace matloom::cuda
