// The kernel for small matrices in which each sub-group sums tiles on the matrix engine: f16 and
// bf16 in f32, and f32 and f64 in f64. Lanes gather their fragments an element at a time, so rows
// may lie anywhere in shared memory.
#include "gpu/device/engine.hpp"
#include "gpu/routes/small/box.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

template <class In>
using BoxEngine = Engine<std::conditional_t<sizeof(In) == 2, In, double>>;

/// Which of a tile's rows or columns the engine takes as its line `line`.
[[maybe_unused]] MATLOOM_INLINE int spread_out(unsigned line, Spread spread) {
  return static_cast<int>(line % 8) * spread.within + static_cast<int>(line / 8) * spread.between;
}

/// A lane's part in gathering `Count` fragments of A or B.
template <class In, bool IsA, int Count>
class Gatherer {
  using Instruction = BoxEngine<In>;
  static constexpr int words = Instruction::words;
  static constexpr int per_word = Instruction::word_elements;

 public:
  using Fragments = typename Instruction::Word[Count][words];

  /// For the lines from `first` on, of the box's `lines`. Past the edge it repeats the last one.
  MATLOOM_INLINE Gatherer(int first, int lines, Spread spread, int line_stride, int k_stride)
      : k_stride_(k_stride) {
    const Spot lane = Instruction::template lane_spot<IsA>();
#pragma unroll
    for (int i = 0; i < Count * words; ++i) {
      const unsigned line =
          i / words * engine_side + Instruction::template word_spot<IsA>(i % words).line;
      const int place = first + spread_out(lane.line, spread) + spread_out(line, spread);
      offsets_[i] = opaque(step_of(lane.k) * k_stride + min(place, lines - 1) * line_stride);
    }
  }

  /// From the step of K at `from` on. If `Ragged`, the steps from `left` on count as zeros.
  template <bool Ragged>
  MATLOOM_INLINE void gather(Fragments& fragments, const In* from, int left) const {
    using Stored = std::conditional_t<per_word == 2, std::uint16_t, In>;
    using Held = typename ElementLoads<Instruction, In, IsA>::Held;
    const int end = left - step_of(Instruction::template lane_spot<IsA>().k);
    Held held[Count * words][per_word] = {};
#pragma unroll
    for (int i = 0; i < Count * words * per_word; ++i) {
      const int word = i / per_word;
      const int step =
          step_of(Instruction::template word_spot<IsA>(word % words).k) + i % per_word * 4;
      const auto* const at =
          reinterpret_cast<const Stored*>(opaque(offset_by(from, step * k_stride_)));
      if (!Ragged || step < end) held[word][i % per_word] = *offset_by(at, offsets_[word]);
    }
#pragma unroll
    for (int i = 0; i < Count * words; ++i) {
      if constexpr (per_word == 2) {
        fragments[i / words][i % words] = join_halves(held[i][0], held[i][1]);
      } else {
        fragments[i / words][i % words] = held[i][0];
      }
    }
  }

 private:
  /// The step of K for the first element of the word at depth `k`. A word's second half is four
  /// steps further on, so that neighbouring lanes read neighbouring elements. That is not the
  /// engine's own order of K, but any order will do as long as A and B share it.
  static MATLOOM_INLINE int step_of(unsigned k) {
    return static_cast<int>(k % 4 + k / 4 * 4 * per_word);
  }

  int k_stride_;
  int offsets_[Count * words];
};

/// The sums of one tile, for the steps of K from `a` and `b` on.
template <int Count, class In, class Sum>
MATLOOM_INLINE void sum_squares(const SmallArguments& args, const In* a, const In* b, int left,
                                const Gatherer<In, true, Count>& rows,
                                const Gatherer<In, false, Count>& cols,
                                Sum (&sums)[Count * Count][lane_sums]) {
  constexpr int depth = BoxEngine<In>::depth;
  const auto add = [&]<bool Ragged>() {
    typename Gatherer<In, true, Count>::Fragments x;
    typename Gatherer<In, false, Count>::Fragments y;
    rows.template gather<Ragged>(x, a, left);
    cols.template gather<Ragged>(y, b, left);
#pragma unroll
    for (int i = 0; i < Count * Count; ++i)
      BoxEngine<In>::multiply(sums[i], x[i / Count], y[i % Count]);
  };
#pragma unroll 1
  for (; left >= depth; left -= depth) {
    add.template operator()<false>();
    a = offset_by(a, depth * args.a.col);
    b = offset_by(b, depth * args.b.row);
  }
  if (left > 0) add.template operator()<true>();
}

/// A tile is `Count` by `Count` of the engine's squares.
template <int Count, class In, class Out>
MATLOOM_INLINE void sum_subgroup_tiles(const SmallArguments& args, const Work<In, Out>& work) {
  using Instruction = BoxEngine<In>;
  constexpr int side = Count * engine_side;
  constexpr int count = Count * Count * lane_sums;
  const Spread by_row = Count == 2 ? args.row_spread : Spread{};
  const Spread by_col = Count == 2 ? args.col_spread : Spread{};
  const auto tiles =
      work.box.items * static_cast<int>(args.tiles_down.value * args.tiles_across.value);
#pragma unroll 1
  for (int tile = uniform(static_cast<int>(subgroup_id())); tile < tiles;
       tile += small_threads / subgroup_lanes) {
    const auto [strip, across] = divide(tile, args.tiles_across);
    const auto [item, down] = divide(strip, args.tiles_down);
    if (down * side >= work.box.rows || across * side >= work.box.cols) continue;
    typename Instruction::Sum squares[Count * Count][lane_sums] = {};
    sum_squares<Count, In>(args, offset_by(work.a, item * args.a.item),
                           offset_by(work.b, item * args.b.item), work.k,
                           {down * side, work.box.rows, by_row, args.a.row, args.a.col},
                           {across * side, work.box.cols, by_col, args.b.col, args.b.row}, squares);

    SumOf<In> sums[count];
#pragma unroll
    for (int i = 0; i < count; ++i)
      sums[i] = static_cast<SumOf<In>>(squares[i / lane_sums][i % lane_sums]);
    // Sum `i` is so many rows below, and columns right of, the lane's first.
    const auto below = [&](int i) {
      return spread_out(i / lane_sums / Count * engine_side + Instruction::cell(i % lane_sums).row,
                        by_row);
    };
    const auto right = [&](int i) {
      return spread_out(i / lane_sums % Count * engine_side + Instruction::cell(i % lane_sums).col,
                        by_col);
    };
    const int row = down * side + spread_out(Instruction::lane_cell().row, by_row);
    const int col = across * side + spread_out(Instruction::lane_cell().col, by_col);
    const int c_item = item * args.c.item;
    work.finish(
        sums,
        [&](int i) {
          return Cell{row + below(i), col + right(i)};
        },
        [&](auto visit) {
#pragma unroll
          for (int i = 0; i < count; ++i) {
            Out* const c = opaque(offset_by(work.c, c_item + right(i) * args.c.col));
            Out* const element =
                offset_by(c, opaque((row + below(i)) * args.c.row + col * args.c.col));
            if (below(i) < work.box.rows - row && right(i) < work.box.cols - col)
              visit(i, *element);
          }
        });
  }
}

/// With this many blocks on a multiprocessor, a thread can have 80 registers.
constexpr int resident_engine_blocks = 6;

template <class In, class Out>
MATLOOM_KERNEL(small_threads, resident_engine_blocks)
multiply_boxes_on_engine(const Given<SmallArguments> args, const Operands operands,
                         const Index first_block) {
  if constexpr (has_fixed_fragments && engine_has<typename BoxEngine<In>::Input>) {
    run_box<In, Out>(args, operands, first_block + block_id(), [&](const auto& work) {
      if constexpr (sizeof(In) == 2) {
        if (args.tile.rows == 2 * engine_side) return sum_subgroup_tiles<2>(args, work);
      }
      sum_subgroup_tiles<1>(args, work);
    });
  }
}

template <class In>
const void* subgroup_tiles_entry(DType c) {
  return c == DType::f32 ? entry_of<multiply_boxes_on_engine<In, SumOf<In>>>()
                         : entry_of<multiply_boxes_on_engine<In, In>>();
}

}  // namespace

const void* small_engine_entry(const SmallArguments& args) {
  switch (args.a_type) {
    case DType::f16: return subgroup_tiles_entry<f16>(args.result.type);
    case DType::bf16: return subgroup_tiles_entry<bf16>(args.result.type);
    case DType::f32: return subgroup_tiles_entry<float>(args.result.type);
    default: return subgroup_tiles_entry<double>(args.result.type);
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
