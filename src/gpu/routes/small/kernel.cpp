// The kernel for small matrices in which each thread sums tiles of its own.
#include "gpu/device/chain.hpp"

#include "gpu/routes/small/box.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// The tiles of a matrix are interleaved, so that neighbouring threads use neighbouring rows and
/// columns.
template <int Rows, int Cols, class In, class Out>
MATLOOM_INLINE void sum_thread_tiles(const SmallArguments& args, const Work<In, Out>& work) {
  using Sum = SumOf<In>;
  const Reader read_a(args.a_type, args.conjugate_a);
  const Reader read_b(args.b_type, args.conjugate_b);
  const int down = static_cast<int>(args.tiles_down.value);
  const int across = static_cast<int>(args.tiles_across.value);
#pragma unroll 1
  for (int tile = thread_id(); tile < work.box.items * down * across; tile += small_threads) {
    const auto [strip, left] = divide(tile, args.tiles_across);
    const auto [item, top] = divide(strip, args.tiles_down);
    if (top >= work.box.rows || left >= work.box.cols) continue;
    // Past the edge a tile repeats its own first row or column, so nothing below needs a branch.
    const auto row_of = [&, top = top](int i) {
      return top + i * down < work.box.rows ? top + i * down : top;
    };
    const auto col_of = [&, left = left](int j) {
      return left + j * across < work.box.cols ? left + j * across : left;
    };
    int a_rows[Rows];
    int b_cols[Cols];
    int c_rows[Rows];
    int c_cols[Cols];
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const int row = row_of(i);
      a_rows[i] = item * args.a.item + row * args.a.row;
      c_rows[i] = item * args.c.item + row * args.c.row;
    }
#pragma unroll
    for (int j = 0; j < Cols; ++j) {
      const int col = col_of(j);
      b_cols[j] = item * args.b.item + col * args.b.col;
      c_cols[j] = col * args.c.col;
    }

    // All threads share these two pointers, so a load adds a thread's offset at no cost.
    const In* a = work.a;
    const In* b = work.b;
    Chain<Sum> chains[Rows][Cols] = {};
#pragma unroll 2
    for (int k = 0; k < work.k; ++k) {
      Sum a_values[Rows];
      Sum b_values[Cols];
#pragma unroll
      for (int i = 0; i < Rows; ++i) a_values[i] = read_a(*offset_by(opaque(a), a_rows[i]));
#pragma unroll
      for (int j = 0; j < Cols; ++j) b_values[j] = read_b(*offset_by(opaque(b), b_cols[j]));
      a = offset_by(a, args.a.col);
      b = offset_by(b, args.b.row);
      add_outer_product(chains, a_values, b_values);
    }

    Sum sums[Rows * Cols];
#pragma unroll
    for (int i = 0; i < Rows * Cols; ++i) sums[i] = chains[i / Cols][i % Cols].total();
    work.finish(
        sums,
        [&](int i) {
          return Cell{row_of(i / Cols), col_of(i % Cols)};
        },
        [&](auto visit) {
#pragma unroll
          for (int i = 0; i < Rows * Cols; ++i)
            visit(i, *offset_by(work.c, c_rows[i / Cols] + c_cols[i % Cols]));
        });
  }
}

/// Caps a thread's registers at 64, or 80 for wider sums, so that they limit the blocks on a
/// multiprocessor about as much as shared memory does.
template <class Sum>
constexpr int resident_threads = sizeof(Sum) <= 4 ? 1024 : 768;

template <class In>
constexpr int longest_square = longest_square_tile(is_complex_sum<SumOf<In>>, sizeof(In));

template <class In, class Out>
MATLOOM_KERNEL(small_threads, resident_threads<SumOf<In>> / small_threads)
multiply_boxes(const Given<SmallArguments> args, const Operands operands, const Index first_block) {
  run_box<In, Out>(args, operands, first_block + block_id(), [&](const auto& work) {
    constexpr int most = longest_square<In>;
    if (args.tile.cols == 1) return sum_thread_tiles<4, 1>(args, work);
    if (args.tile.rows == 1) return sum_thread_tiles<1, 4>(args, work);
    if constexpr (most >= 4) {
      if (args.tile.rows == 4) return sum_thread_tiles<4, 4>(args, work);
    }
    if constexpr (most >= 3) {
      if (args.tile.rows == 3) return sum_thread_tiles<3, 3>(args, work);
    }
    sum_thread_tiles<2, 2>(args, work);
  });
}

template <class In>
const void* thread_tiles_entry(const SmallArguments& args) {
  if constexpr (sizeof(In) == 1 || std::is_same_v<In, f16> || std::is_same_v<In, bf16>) {
    if (size_of(args.result.type) == 4) {
      return entry_of<multiply_boxes<In, SumOf<In>>>();
    }
  }
  return entry_of<multiply_boxes<In, In>>();
}

const void* small_entry(const SmallArguments& args) {
  if (args.tile.is_for_subgroup()) return small_engine_entry(args);
  switch (args.a_type) {
    case DType::boolean:
    case DType::i8:
    case DType::u8: return thread_tiles_entry<std::int8_t>(args);
    case DType::i16:
    case DType::u16: return thread_tiles_entry<std::uint16_t>(args);
    case DType::i32:
    case DType::u32: return thread_tiles_entry<std::uint32_t>(args);
    case DType::i64:
    case DType::u64: return thread_tiles_entry<std::uint64_t>(args);
    case DType::f16: return thread_tiles_entry<f16>(args);
    case DType::bf16: return thread_tiles_entry<bf16>(args);
    case DType::f32: return thread_tiles_entry<float>(args);
    case DType::f64: return thread_tiles_entry<double>(args);
    case DType::c64: return thread_tiles_entry<AlignedComplex<float>>(args);
    default: return thread_tiles_entry<AlignedComplex<double>>(args);
  }
}

}  // namespace

Kernel kernel_for(const SmallArguments& args) {
  return {small_entry(args), args.walk.count(), small_threads, args.shared_bytes};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
