// A block of the mma route sums one tile of C, and each of its sub-groups a rectangle of that.
// Slabs of A and B stream through a ring of stages in shared memory, and the fragments of the next
// step are loaded while this one is multiplied. f16 and bf16 have a block of their own, in
// half_block.hpp.
#pragma once

#include "gpu/routes/mma/formats.hpp"
#include "gpu/routes/mma/output.hpp"
#include "gpu/routes/mma/slab.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A sub-group's `Lines` lines of the slabs of one operand.
template <class Format, bool IsA, int Lines>
class FragmentReader {
  using Layout = Square<typename Format::Element>;
  using Instruction = typename Format::Instruction;
  using Loads = FragmentLoads<Instruction, typename Format::Element, IsA>;

 public:
  using Fragments = typename Loads::Fragment[Lines / engine_side];

  MATLOOM_DEVICE FragmentReader(unsigned first_line, bool across) : across_(across) {
    const Spot lane = Loads::lane_spot(across);
    offset_ = Layout::place(across, first_line + lane.line, lane.k);
  }

  /// From the slab at `shared + stage`.
  MATLOOM_DEVICE void read(Fragments& fragments, const char* shared, unsigned stage,
                           int step) const {
    const unsigned first = (offset_ + stage) ^ Layout::place(across_, 0, step * Instruction::depth);
    MATLOOM_UNROLL_ENGINE
    for (int i = 0; i < Lines / engine_side; ++i) {
      Loads::load(fragments[i], across_, [&](int access) {
        const Spot spot = Loads::spot(access);
        const unsigned line = engine_side * i + spot.line;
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
template <class Format, MmaTile Shape, int Unit>
class MmaBlock {
  using Element = typename Format::Element;
  using Sum = typename Format::Sum;
  using Instruction = typename Format::Instruction;
  static constexpr int threads = Shape.threads(subgroup_lanes);
  static constexpr int subgroups_down = Shape.subgroups_down(subgroup_lanes);
  static constexpr int subgroups_across = Shape.subgroups(subgroup_lanes) / subgroups_down;
  using Staged = SumTile<Sum, Shape.rows, Shape.cols, threads>;
  static constexpr int subgroup_rows = Shape.rows / subgroups_down;
  static constexpr int subgroup_cols = Shape.cols / subgroups_across;
  static constexpr int squares_down = subgroup_rows / engine_side;
  static constexpr int squares_across = subgroup_cols / engine_side;
  static constexpr int slab_depth = Square<Element>::side;
  static constexpr int steps = slab_depth / Instruction::depth;
  static constexpr unsigned b_offset = Shape.rows * slab_bytes;
  static constexpr unsigned stage_bytes = (Shape.rows + Shape.cols) * slab_bytes;
  static constexpr unsigned ring_bytes = Shape.stages * stage_bytes;
  /// Whether an edge of the matrix may fall inside a copy. The formats that are summed in f64 avoid
  /// that by copying single elements. The others always copy chunks, whatever the sizes are.
  static constexpr bool ragged = !std::is_same_v<typename Instruction::Word, double>;
  static_assert(steps % 2 == 0, "a slab starts with the first of the two sets of fragments");

 public:
  MATLOOM_DEVICE explicit MmaBlock(char* shared)
      : shared_(shared),
        top_(subgroup_id() / subgroups_across * subgroup_rows),
        left_(subgroup_id() % subgroups_across * subgroup_cols) {}

  /// Sums `k` steps, from the corners `a` and `b`.
  MATLOOM_DEVICE void multiply(const MmaArguments& args, const Element* a, const Element* b,
                               const TileOfC& tile, Index k) {
    const DeviceProblem& p = args.problem;
    const bool a_across = sizeof(Element) > 1 && args.a.across;
    const bool b_across = sizeof(Element) > 1 && args.b.across;
    SlabCopier<Element, Shape.rows, threads, Unit, ragged> a_copier(a, tile.rows, p.a.row, p.a.col,
                                                                    a_across);
    SlabCopier<Element, Shape.cols, threads, Unit, ragged> b_copier(b, tile.cols, p.b.col, p.b.row,
                                                                    b_across);
    const auto copy = [&](unsigned stage, int depth) {
      if (depth > 0) {
        a_copier.copy(shared_address(shared_) + stage, depth);
        b_copier.copy(shared_address(shared_) + stage + b_offset, depth);
      }
      close_copy_group();
    };
    const auto depth_of = [&](int slabs_ahead) {
      return static_cast<int>(min(k - slabs_ahead * slab_depth, Index{slab_depth}));
    };
#pragma unroll 1
    for (int i = 0; i < Shape.stages; ++i) copy(i * stage_bytes, depth_of(i));

    using ReaderA = FragmentReader<Format, true, subgroup_rows>;
    using ReaderB = FragmentReader<Format, false, subgroup_cols>;
    const ReaderA a_reader(top_, a_across);
    const ReaderB b_reader(left_, b_across);
    typename ReaderA::Fragments a_fragments[2];
    typename ReaderB::Fragments b_fragments[2];
    unsigned stage = 0;
    const auto read = [&](int step) {
      a_reader.read(a_fragments[step % 2], shared_, stage, step);
      b_reader.read(b_fragments[step % 2], shared_ + b_offset, stage, step);
    };
    wait_for_copy_groups<Shape.stages - 1>();
    sync_block();
    read(0);
    // Returns the stage that it has freed.
    const auto multiply_slab = [&] {
      MATLOOM_UNROLL_ENGINE
      for (int step = 0; step + 1 < steps; ++step) {
        read(step + 1);
        Format::multiply(sums_, a_fragments[step % 2], b_fragments[step % 2], args);
      }
      // Every sub-group then holds its last fragments of this stage.
      wait_for_copy_groups<Shape.stages - 2>();
      sync_block();
      const unsigned spent = stage;
      stage = stage + stage_bytes == ring_bytes ? 0 : stage + stage_bytes;
      read(0);
      Format::multiply(sums_, a_fragments[1], b_fragments[1], args);
      return spent;
    };
    if constexpr (is_complex_sum<Element>) {
      // This loop has no branch, so the compiler can place the copies between the products. Real
// formats are slower with a second loop.
#pragma unroll 1
      for (; k >= (Shape.stages + 1) * slab_depth; k -= slab_depth)
        copy(multiply_slab(), slab_depth);
    }
#pragma unroll 1
    for (; k >= slab_depth; k -= slab_depth) copy(multiply_slab(), depth_of(Shape.stages));
#pragma unroll 1
    for (int step = 0; step * Instruction::depth < static_cast<int>(k); ++step) {
      a_reader.read(a_fragments[0], shared_, stage, step);
      b_reader.read(b_fragments[0], shared_ + b_offset, stage, step);
      Format::multiply(sums_, a_fragments[0], b_fragments[0], args);
    }
  }

  MATLOOM_DEVICE void store(const MmaArguments& args, const Operands& operands,
                            const ProblemStore<Sum>& store, const TileOfC& tile) const {
    // Neighbours in a row go to shared memory together, unless each is a chunk already.
    constexpr int run = sizeof(Sum) < chunk_bytes ? Instruction::sum_run : 1;
    Staged& staged = *reinterpret_cast<Staged*>(shared_);
    const SumCell lane = Instruction::lane_cell();
    sync_block();
    MATLOOM_UNROLL_ENGINE
    for (int square = 0; square < squares_down * squares_across; ++square) {
      const int down = square / squares_across;
      const int across = square % squares_across;
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < lane_sums; i += run) {
        Pack<Sum, run> sums;
#pragma unroll
        for (int j = 0; j < run; ++j) sums.at[j] = Format::sum(sums_[down][across], i + j);
        const SumCell cell = Instruction::cell(i);
        Sum* const first = &staged.at[top_ + lane.row][left_ + lane.col];
        *reinterpret_cast<Pack<Sum, run>*>(first + (down * engine_side + cell.row) * Staged::pitch +
                                           across * engine_side + cell.col) = sums;
      }
    }
    sync_block();
    staged.store(args, operands.c, store, tile);
  }

 private:
  char* shared_;
  unsigned top_;
  unsigned left_;
  typename Format::Sums sums_[squares_down][squares_across] = {};
};

}  // namespace matloom::gpu::MATLOOM_TARGET
