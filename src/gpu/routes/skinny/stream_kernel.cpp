// The skinny route's kernel for the matrix engine. A block takes share after share. Some of its
// sub-groups copy steps of both operands to a ring of stages in shared memory, and the others
// multiply.
#include "gpu/routes/skinny/skewed.hpp"
#include "gpu/routes/skinny/tile.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// All threads meet here to hand a step over, which also frees the stage before it.
[[maybe_unused]] constexpr int step_barrier = 1;
[[maybe_unused]] constexpr int consumer_barrier = 2;

/// A share, as steps along K or down the lines. There is at least one.
template <class T>
class Steps {
 public:
  MATLOOM_DEVICE Steps(const SkinnyArguments& args, const Operands& operands, Index number,
                       bool reads_inputs)
      : share(args, operands, number), s_(args.stream) {
    const Index k = reads_inputs ? share.k : 0;
    const Index extent = s_.tall ? share.lines : k;
    last = max(extent - 1, Index{0}) >> (lowest_bit(stride()));
    rest_ = static_cast<int>(extent - last * stride());
    other_ = s_.tall ? static_cast<int>(k) : share.lines;
  }

  [[nodiscard]] MATLOOM_DEVICE int lines(int step) const { return s_.tall ? size(step) : other_; }
  [[nodiscard]] MATLOOM_DEVICE int depth(int step) const { return s_.tall ? other_ : size(step); }

  SkinnyShare<T> share;
  int last;

 private:
  [[nodiscard]] MATLOOM_DEVICE int stride() const { return s_.tall ? s_.lines : s_.depth; }
  [[nodiscard]] MATLOOM_DEVICE int size(int step) const { return step == last ? rest_ : stride(); }

  const SkinnyStream& s_;
  int rest_;
  int other_;
};

template <class T, class Visit>
MATLOOM_INLINE void for_each_share(const SkinnyArguments& args, const Operands& operands,
                                   bool reads_inputs, Visit visit) {
#pragma unroll 1
  for (Index number = block_id(); number < args.shares; number += grid_size()) {
    visit(Steps<T>(args, operands, number, reads_inputs));
  }
}

[[maybe_unused]] MATLOOM_INLINE int next_stage(const SkinnyStream& s, int at) {
  return at + s.stage_bytes == s.sums_start ? 0 : at + s.stage_bytes;
}

template <class T, class Writer>
MATLOOM_INLINE void produce(const SkinnyArguments& args, const Operands& operands,
                            bool reads_inputs, char* stages) {
  const SkinnyStream& s = args.stream;
  int at = 0;
  int lead = stream_stages - 1;
  const auto end_round = [&] {
    close_copy_group();
    if (lead > 0) --lead;
  };
  const auto hand_over = [&] {
    if (lead > 0) return;
    wait_for_copy_groups<stream_stages - 2>();
    sync_subgroups<step_barrier>(static_cast<int>(block_size()));
  };
  for_each_share<T>(args, operands, reads_inputs, [&](const Steps<T>& steps) {
    Writer wide(s.wide, args.exchanged ? operands.b : operands.a, steps.share.wide);
    Writer thin(s.thin, args.exchanged ? operands.a : operands.b, steps.share.thin);
#pragma unroll 1
    for (int step = 0; step <= steps.last; ++step, at = next_stage(s, at)) {
      hand_over();
      if (step == 0 || step == steps.last || (s.tall && step < stream_stages)) {
        wide.resize(stages + at, steps.lines(step), steps.depth(step));
        thin.resize(stages + at, static_cast<int>(args.problem.n), steps.depth(step));
      }
      wide.copy(stages + at);
      thin.copy(stages + at);
      end_round();
    }
  });
#pragma unroll 1
  for (int round = 1; round < stream_stages; ++round) {
    hand_over();
    end_round();
  }
}

/// Adds the sums that the sub-groups have left in `sums`, in their order.
template <class T>
MATLOOM_INLINE void store_totals(const SkinnyArguments& args, const SkinnyShare<T>& share,
                                 const ProblemStore<SumOf<T>>& store, const SumOf<T>* sums) {
  const SkinnyStream& s = args.stream;
  const auto n = static_cast<int>(args.problem.n);
  const bool down = std::abs(args.problem.c.strides.row) < std::abs(args.problem.c.strides.col);
  const int count = share.lines * n;
  const int subgroup_sums = (engine_side << s.wide_subgroups_log) * s.sums_pitch;
#pragma unroll 1
  for (int e = static_cast<int>(thread_id()) - stream_producers; e < count;
       e += static_cast<int>(block_size()) - stream_producers) {
    const int inner = down ? share.lines : n;
    const int outer = e / inner;
    const int row = down ? e - outer * inner : outer;
    const int col = down ? outer : e - outer * inner;
    SumOf<T> sum = 0;
#pragma unroll 4
    for (int subgroup = 0; subgroup < 1 << s.k_subgroups_log; ++subgroup) {
      sum += sums[subgroup * subgroup_sums + row * s.sums_pitch + col];
    }
    store.put(share.item, {share.first_line + row, col}, sum);
  }
}

template <class T, bool Skewed>
MATLOOM_INLINE void consume(const SkinnyArguments& args, const Operands& operands,
                            const ProblemStore<SumOf<T>>& store, char* stages) {
  const SkinnyStream& s = args.stream;
  const auto n = static_cast<int>(args.problem.n);
  const int threads = static_cast<int>(block_size());
  const int subgroup = (static_cast<int>(thread_id()) - stream_producers) / subgroup_lanes;
  const int first_col = (subgroup & ((1 << s.thin_subgroups_log) - 1)) * engine_side;
  const int k_subgroup = subgroup >> (s.thin_subgroups_log + s.wide_subgroups_log);
  const int pass_lines = engine_side << s.wide_subgroups_log;
  const int first_line = (subgroup >> s.thin_subgroups_log) * engine_side & (pass_lines - 1);
  using ThinReader = PanelReader<T, false, Skewed>;
  const PanelReader<T, true, Skewed> wide(s.wide, first_line, s.lines);
  const ThinReader thin(s.thin, first_col, n);
  int at = 0;
  const auto add = [&](SkinnyTile<T>& tile, const SkinnyShare<T>& share, int line, int depth) {
    const char* const wide_panel = stages + at + (Skewed ? skew_of(share.wide) : 0);
    const char* const thin_panel = stages + at + s.thin.start + (Skewed ? skew_of(share.thin) : 0);
    // Leaving out half of the thin lines saves nothing where one access reads them all.
    tile.add(ThinReader::Loads::accesses == 1 || n - first_col > 8, k_subgroup * engine_depth<T>,
             engine_depth<T> << s.k_subgroups_log, depth,
             [&](int k, bool both_halves, auto& a, auto& b) {
               wide.read(wide_panel, line, k, true, a);
               thin.read(thin_panel, 0, k, both_halves, b);
             });
  };

  if (s.stores != SkinnyStores::totals) {
    for_each_share<T>(args, operands, store.reads_inputs(), [&](const Steps<T>& steps) {
      const TileWriter<T> writer(args, operands, store, steps.share, first_col);
      SkinnyTile<T> tile;
#pragma unroll 1
      for (int step = 0; step <= steps.last; ++step, at = next_stage(s, at)) {
        const int lines = steps.lines(step) - first_line;
        sync_subgroups<step_barrier>(threads);
#pragma unroll 1
        for (int line = 0; line < lines; line += pass_lines) {
          add(tile, steps.share, line, steps.depth(step));
          if (!s.tall && step != steps.last) break;
          writer.write(tile, (s.tall ? step * s.lines : 0) + first_line + line);
          tile = {};
        }
      }
    });
    return;
  }
  auto* const sums = reinterpret_cast<SumOf<T>*>(stages + s.sums_start);
  for_each_share<T>(args, operands, store.reads_inputs(), [&](const Steps<T>& steps) {
    SkinnyTile<T> tile;
#pragma unroll 1
    for (int step = 0; step <= steps.last; ++step, at = next_stage(s, at)) {
      sync_subgroups<step_barrier>(threads);
      if (first_line < steps.share.lines) add(tile, steps.share, 0, steps.depth(step));
    }
#pragma unroll
    for (int i = 0; i < lane_sums; ++i) {
      const int line = k_subgroup * pass_lines + first_line + tile.row(i);
      sums[line * s.sums_pitch + first_col + tile.col(i)] = tile.sum(i);
    }
    sync_subgroups<consumer_barrier>(threads - stream_producers);
    store_totals(args, steps.share, store, sums);
  });
}

template <class T, bool Skewed = false>
MATLOOM_KERNEL(stream_producers + subgroup_lanes * stream_max_subgroups(subgroup_lanes), 1)
stream_lines(const Given<SkinnyArguments> args, const Operands operands,
             const Index /*first_block*/) {
  if constexpr (has_subgroup_barriers && engine_has<typename StreamEngine<T>::Input>) {
    char* const stages = shared_memory();
    admit_next_kernel();
    wait_for_earlier_kernel();
    const ProblemStore<SumOf<T>> store(args.problem, operands);
    if (thread_id() < stream_producers) {
      using Writer = std::conditional_t<Skewed, SkewedWriter, PanelWriter<T>>;
      produce<T, Writer>(args, operands, store.reads_inputs(), stages);
    } else {
      consume<T, Skewed>(args, operands, store, stages);
    }
  }
}

const void* stream_entry(DType format, bool skewed) {
  switch (format) {
    case DType::f16:
      return skewed ? entry_of<stream_lines<f16, true>>() : entry_of<stream_lines<f16>>();
    case DType::bf16:
      return skewed ? entry_of<stream_lines<bf16, true>>() : entry_of<stream_lines<bf16>>();
    case DType::f32: return entry_of<stream_lines<float>>();
    default: return entry_of<stream_lines<double>>();
  }
}

}  // namespace

Kernel stream_kernel(const SkinnyArguments& args) {
  const SkinnyStream& s = args.stream;
  return {.entry = stream_entry(args.wide_type, s.skewed),
          .blocks = s.blocks,
          .threads = s.threads,
          .shared_bytes = s.shared_bytes,
          .is_one_launch = true};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
