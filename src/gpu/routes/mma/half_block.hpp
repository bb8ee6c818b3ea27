// The block for f16 and bf16, which reads and writes rows of any alignment in place. Most products
// that need this are limited by latency or by memory, so its loop is short, and has each part once:
// a block's first pass through any code waits for that to be fetched.
#pragma once

#include <algorithm>

#include "gpu/device/common.hpp"
#include "gpu/routes/mma/formats.hpp"
#include "gpu/routes/mma/half_output.hpp"
#include "gpu/routes/mma/half_slab.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A sub-group's `Lines` lines of a slab that has `SlabLines`.
template <class Format, bool IsA, int SlabLines, int Lines>
class HalfReader {
  using Slab = HalfSlab<SlabLines>;
  using Loads = FragmentLoads<typename Format::Instruction, typename Format::Element, IsA>;
  static_assert(Lines <= Slab::panel_lines);

 public:
  using Fragments = typename Loads::Fragment[Lines / engine_side];

  MATLOOM_DEVICE HalfReader(unsigned first_line, bool across) : across_(across) {
    const Spot lane = Loads::lane_spot(across);
    offset_ =
        opaque(static_cast<int>(first_line / half_side * Slab::panel_bytes +
                                Slab::place(across, first_line % half_side + lane.line, lane.k)));
  }

  MATLOOM_DEVICE void read(Fragments& fragments, unsigned slab, int k) const {
    const auto* const first =
        static_cast<const char*>(shared_pointer(slab + offset_ + k * Slab::place(across_, 0, 1)));
    MATLOOM_UNROLL_ENGINE
    for (int i = 0; i < Lines / engine_side; ++i) {
      Loads::load(fragments[i], across_, [&](int access) {
        const Spot spot = Loads::spot(access);
        return first + Slab::place(across_, engine_side * i + spot.line, spot.k);
      });
    }
  }

 private:
  bool across_;
  unsigned offset_;
};

template <class Format, MmaTile Shape>
class HalfBlock {
  using Element = typename Format::Element;
  using Instruction = typename Format::Instruction;
  static constexpr int threads = Shape.wanted_threads;
  /// The sub-groups that have sums, each of a rectangle that is as nearly square as can be.
  static constexpr int subgroups = Shape.subgroups(subgroup_lanes);
  static constexpr int subgroup_area = Shape.rows * Shape.cols / subgroups;
  static constexpr int square_side = 1 << std::countr_zero(unsigned{subgroup_area}) / 2;
  static constexpr int subgroup_cols =
      std::clamp(square_side, subgroup_area / Shape.rows, Shape.cols);
  static constexpr int subgroup_rows = subgroup_area / subgroup_cols;
  static constexpr int squares_down = subgroup_rows / engine_side;
  static constexpr int squares_across = subgroup_cols / engine_side;
  static constexpr int squares = squares_down * squares_across;
  static constexpr int b_offset = half_slab_bytes(Shape.rows);
  static constexpr int stage_bytes = b_offset + half_slab_bytes(Shape.cols);
  /// The steps of K that are multiplied without a branch.
  static constexpr int burst = 2 * Instruction::depth;
  static constexpr int run = Instruction::sum_run;

 public:
  /// Sums `k` steps.
  MATLOOM_DEVICE void multiply(const MmaArguments& args, const HalfTile& a, const HalfTile& b,
                               int k) {
    using Tails = HalfTails<Shape.rows, Shape.cols>;
    static_assert(threads >= Tails::threads);
    const Tails tails(a, b, k);
    HalfCopier<Shape.rows, threads> a_copier(a);
    HalfCopier<Shape.cols, threads> b_copier(b);
    using ReaderA = HalfReader<Format, true, Shape.rows, subgroup_rows>;
    using ReaderB = HalfReader<Format, false, Shape.cols, subgroup_cols>;
    const ReaderA a_reader(top(), args.a.across);
    const ReaderB b_reader(left(), args.b.across);

    // Each turn fills one stage and multiplies the next, except for the first few, which only fill.
    const int stages = args.halves.stages;
    const int ahead = (stages - 1) * half_side;
    const unsigned ring = shared_address(shared_memory());
    unsigned stage = ring;
    int steps = k + ahead;
#pragma unroll 1
    do {
      const unsigned filled = stage;
      stage = stage + stage_bytes == ring + stages * stage_bytes ? ring : stage + stage_bytes;
      if (steps <= k) {
        wait_for_oldest(stages);
        a_copier.straighten(stage, steps);
        b_copier.straighten(stage + b_offset, steps);
        tails.put(stage, steps);
        sync_block();
      }
      if (steps > ahead) {
        a_copier.copy(filled, steps - ahead);
        b_copier.copy(filled + b_offset, steps - ahead);
      }
      close_copy_group();
      if (steps > k || !has_sums()) continue;
#pragma unroll 1
      for (int first = 0; first < min(steps, half_side); first += burst) {
        MATLOOM_UNROLL_ENGINE
        for (int step = 0; step < burst; step += Instruction::depth) {
          typename ReaderA::Fragments a_fragments;
          typename ReaderB::Fragments b_fragments;
          a_reader.read(a_fragments, stage, first + step);
          b_reader.read(b_fragments, stage + b_offset, first + step);
          Format::multiply(sums_, a_fragments, b_fragments, args);
        }
      }
    } while ((steps -= half_side) > 0);
  }

  MATLOOM_DEVICE void store(const MmaArguments& args, const Operands& operands,
                            const TileOfC& tile) const {
    const bool plain = is_plain<Shape.rows, Shape.cols>(args, tile);
    sync_block();
    const bool stores_halves = plain && args.c.type == MmaOutput::Type::halves;
    // The usual case has code of its own, which need not jump over that of the others.
    if (stores_halves && operands.factors.is_identity)
      return store_as<Element, true>(args, operands, tile, true);
    if (stores_halves) return store_as<Element>(args, operands, tile, true);
    store_as<float>(args, operands, tile, plain);
  }

 private:
  /// The corner of the sub-group's rectangle.
  static MATLOOM_DEVICE unsigned top() {
    return subgroup_id() / (Shape.cols / subgroup_cols) * subgroup_rows;
  }
  static MATLOOM_DEVICE unsigned left() {
    return subgroup_id() % (Shape.cols / subgroup_cols) * subgroup_cols;
  }
  [[nodiscard]] MATLOOM_DEVICE bool has_sums() const {
    return subgroups * subgroup_lanes == threads || subgroup_ < subgroups;
  }

  /// Of the groups of copies that fill all stages but one. The count must be a constant, so with 5
  /// or 7 stages it waits for one more.
  static MATLOOM_DEVICE void wait_for_oldest(int stages) {
    wait_for_copy_groups<Shape.stages - 2>();
    if (Shape.stages > 6 && stages < 8) wait_for_copy_groups<4>();
    if (Shape.stages > 4 && stages < 6) wait_for_copy_groups<2>();
    if (stages < 4) wait_for_copy_groups<1>();
    if (stages < 3) wait_for_copy_groups<0>();
  }

  /// Where a lane's sum `i` is, from its first.
  static MATLOOM_DEVICE SumCell cell_of(int i) {
    const SumCell cell = Instruction::cell(i % lane_sums);
    return {i / lane_sums / squares_across * engine_side + cell.row,
            i / lane_sums % squares_across * engine_side + cell.col};
  }

  /// If `plain`, shared memory gets the finished elements of C, which for halves is half the
  /// traffic. If not, it gets the sums.
  template <class Out, bool IsIdentity = false>
  MATLOOM_DEVICE void store_as(const MmaArguments& args, const Operands& operands,
                               const TileOfC& tile, bool plain) const {
    using Mover = RowMover<Out, Shape.cols, threads>;
    char* const shared = shared_memory();
    const Mover mover(shared, operands.c, args.problem.c.strides.row, tile);
    const SumCell lane = Instruction::lane_cell();
    const SumCell own{top() + lane.row, left() + lane.col};
    Out* const first = reinterpret_cast<Out*>(shared + own.row * Mover::pitch) + own.col;
    const auto staged = [&](int i) {
      const SumCell cell = cell_of(i);
      return reinterpret_cast<Pack<Out, run>*>(offset_by(first, cell.row * Mover::pitch) +
                                               cell.col);
    };
    float values[squares * lane_sums];
    MATLOOM_UNROLL_ENGINE
    for (int i = 0; i < squares * lane_sums; ++i) {
      const int square = i / lane_sums;
      values[i] = sums_[square / squares_across][square % squares_across][i % lane_sums];
    }
    if (!IsIdentity && !operands.factors.is_identity) {
      const ProblemStore<float> store(args.problem, operands);
      // The loads did not wait to learn this, since alpha may lie in the device's memory.
      if (!store.reads_inputs()) {
        MATLOOM_UNROLL_ENGINE
        for (float& value : values) value = 0;
      }
      if (plain && store.reads_c()) {
        mover.read();
        sync_block();
      }
      if (plain && has_sums()) {
        store.template apply<Out, lane_sums>(
            values,
            [&](int i) {
              const SumCell cell = cell_of(i);
              return Cell{tile.top + own.row + cell.row, tile.left + own.col + cell.col};
            },
            [&](auto& old, int from) {
              MATLOOM_UNROLL_ENGINE
              for (int i = 0; i < lane_sums; i += run) unpack(*staged(from + i), old + i);
            });
      }
    }
    if (has_sums()) {
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < squares * lane_sums; i += run) {
        *staged(i) = Store<float>::identity().round<Out, run>(values + i);
      }
    }
    sync_block();
    if (plain) return mover.write(args.c.in_runs);
    if constexpr (std::is_same_v<Out, float>) {
      using Staged = SumTile<float, Shape.rows, Shape.cols, threads>;
      reinterpret_cast<const Staged*>(shared)->store_each({args.problem, operands}, tile);
    }
  }

  int subgroup_ =
      subgroups * subgroup_lanes == threads ? 0 : uniform(static_cast<int>(subgroup_id()));
  typename Format::Sums sums_[squares_down][squares_across] = {};
};

}  // namespace matloom::gpu::MATLOOM_TARGET
