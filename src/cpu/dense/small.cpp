// The driver for batches of small matrices. One kernel call covers a run of items along the
// innermost batch axis, so nothing is decided per matrix. A tall product with a small B is treated
// as a batch of its rows.
//
// An operand that the kernels cannot reach in place is staged: a run of its items is converted to a
// dense copy in the L1 cache.
#include <algorithm>
#include <optional>
#include <span>

#include "cpu/convert.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/dense/streams.hpp"
#include "cpu/store.hpp"
#include "cpu/strands.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

/// Multiplies items of `rows` rows along one batch axis.
class Runner {
 public:
  Runner(const SmallPlan& plan, const Problem& p, const BatchAxis& axis, Index rows,
         std::byte* scratch)
      : plan_(plan),
        format_(*plan.format),
        p_(p),
        axis_(axis),
        rows_(rows),
        scratch_(scratch),
        word_(format_.word_bytes) {
    const auto next = [&](bool staged, Index stride, Index size) {
      return (staged && stride != 0 ? size : stride) * word_;
    };
    tile_.k = p.k;
    tile_.a_row = (plan.stage_a ? p.k : p.a.row) * word_;
    tile_.a_step = (plan.stage_a ? 1 : p.a.col) * word_;
    tile_.b_step = (plan.stage_b ? p.n : p.b.row) * word_;
    tile_.c_row = (plan.stage_c ? p.n : p.c.row) * word_;
    tile_.outer = {1, next(plan.stage_a, axis.a, rows * p.k), next(plan.stage_b, axis.b, p.k * p.n),
                   next(plan.stage_c, axis.c, rows * p.n)};

    tile_.conjugate_a = p.a.conjugate;
    tile_.conjugate_b = p.b.conjugate;
    tile_.corrected = false;
    tile_.scaling = plan.stage_c ? unscaled : scaling_of(p.epilogue, format_.sum);
    if (plan.stage_c) store_.emplace(*plan.isa, p, format_.sum);
    plan.kernel == SmallPlan::Kernel::shuffled ? choose_lanes() : choose_calls();
  }

  /// Multiplies `count` items, of which the first starts at `at`. Where the items are cut from one
  /// tall product, that is its row `first_row`.
  void run(BatchOffset at, Index count, Index first_row = 0) {
    first_row_ = first_row;
    a_ = p_.a.shifted(at.a);
    b_ = p_.b.shifted(at.b);
    c_ = p_.c.shifted(at.c);
    bias_ = at.bias;
    if (plan_.stage_a && axis_.a == 0) stage(a_, 0, 1, rows_, p_.k, plan_.a_offset);
    if (plan_.stage_b && axis_.b == 0) stage(b_, 0, 1, p_.k, p_.n, plan_.b_offset);
    if (plan_.streams) return stream(count);
    for (Index done = 0; done < count; done += plan_.run) {
      multiply(done, std::min(plan_.run, count - done), nullptr, [](int) {});
    }
  }

 private:
  /// Equal tiles, one below the other, of every item in a run.
  struct Call {
    Kernel kernel;
    int row, col, rows, cols, tiles;
  };

  void choose_calls() {
    const auto n = static_cast<int>(p_.n);
    const auto m = static_cast<int>(rows_);
    if (plan_.kernel == SmallPlan::Kernel::b_in_registers) {
      calls_[call_count_++] = {format_.small(n, static_cast<int>(p_.k)), 0, 0, m, n, 1};
      return;
    }
    for (int col = 0, cols = 0; col < n; col += cols) {
      cols = static_cast<int>(panel_cols(format_, n - col));
      const int most = format_.tile_rows[(cols - 1) / format_.lanes];
      const int tiles = (m + most - 1) / most;
      const int rows = m / tiles;
      const int taller = m % tiles;
      if (taller > 0)
        calls_[call_count_++] = {format_.tile(rows + 1, cols), 0, col, rows + 1, cols, taller};
      calls_[call_count_++] = {
          format_.tile(rows, cols), taller * (rows + 1), col, rows, cols, tiles - taller};
      tile_count_ += tiles;
    }
  }

  void choose_lanes() {
    const Repeat& next = tile_.outer;
    const Index vector_bytes = format_.lanes * word_;
    const Index b_col = (plan_.stage_b ? 1 : p_.b.col) * word_;
    group_ = vector_bytes / std::max({next.a, next.b, next.c});
    shuffled_.a_step = static_cast<std::uint32_t>(tile_.a_step / 4);
    shuffled_.b_step = static_cast<std::uint32_t>(tile_.b_step / 4);
    shuffled_.repeat = {1, group_ * next.a, group_ * next.b, group_ * next.c};
    shuffled_.scaling = tile_.scaling;
    for (Index at = 0; at < vector_bytes; at += 4) {
      // Lanes beyond the last item repeat the work of the first lanes. They then raise no
      // floating-point flag that the real work would not.
      const Index element = at % (group_ * next.c) / word_;
      const Index item = element / (rows_ * p_.n);
      shuffled_.a_lanes[at / 4] = static_cast<std::uint32_t>(
          (item * next.a + element / p_.n % rows_ * tile_.a_row + at % word_) / 4);
      shuffled_.b_lanes[at / 4] =
          static_cast<std::uint32_t>((item * next.b + element % p_.n * b_col + at % word_) / 4);
    }
  }

  /// For operands larger than the caches: prefetches a later run while each one is computed.
  void stream(Index count) {
    constexpr Index runs_ahead = 2;
    std::optional<Outflow> results;
    if (plan_.bypasses) results.emplace(*plan_.isa->vector, scratch_ + plan_.c_offset, c_.data);
    for (Index first = 0; first < count; first += plan_.run) {
      const Index items = std::min(plan_.run, count - first);
      const auto inflow = [&](const Matrix& x, Index next, Index size) {
        if (next <= 0 || next > 2 * size) return Inflow();
        return Inflow(x.shifted((first + runs_ahead * items) * next).data,
                      items * next * size_of(x.type));
      };
      Inflow inflows[] = {inflow(a_, axis_.a, rows_ * p_.k), inflow(b_, axis_.b, p_.k * p_.n),
                          inflow(c_, results ? 0 : axis_.c, rows_ * p_.n)};
      multiply(first, items, results ? results->append(items * tile_.outer.c) : nullptr,
               [&](int shares) {
                 for (Inflow& flow : inflows) flow.request(shares);
               });
    }
    if (results) results->finish();
  }

  void stage(const Matrix& x, Index next, Index count, Index rows, Index cols, Index offset) const {
    std::byte* const to = scratch_ + offset;
    constexpr Index worth_a_transpose = 36;
    if (reads_as(x, format_.sum) && x.row == 1 && x.col != 1 && rows * cols >= worth_a_transpose) {
      const Transpose transpose = transposer(*plan_.isa, word_);
      for (Index i = 0; i < count; ++i) {
        transpose(x.shifted(i * next).data, x.col * word_, to + i * rows * cols * word_,
                  cols * word_, cols, rows);
      }
      return;
    }
    const Converter convert(*plan_.isa, x.type, x.cast, format_.sum);
    for_each_strand({{{count, next, rows * cols}, {rows, x.row, cols}, {cols, x.col, 1}}},
                    [&](Index from, Index at, const Copy::Axis& strand) {
                      convert(x.shifted(from).data, strand.from, to + at * word_, strand.to,
                              strand.extent);
                    });
  }

  /// Multiplies one run of items. Its results go to `buffer` if there is one. `between(n)` is
  /// called before each kernel call, with the number of calls that are left.
  template <class Between>
  void multiply(Index first, Index count, std::byte* buffer, Between between) {
    const Matrix a = a_.shifted(first * axis_.a);
    const Matrix b = b_.shifted(first * axis_.b);
    const Matrix c = c_.shifted(first * axis_.c);
    if (plan_.stage_a && axis_.a != 0) stage(a, axis_.a, count, rows_, p_.k, plan_.a_offset);
    if (plan_.stage_b && axis_.b != 0) stage(b, axis_.b, count, p_.k, p_.n, plan_.b_offset);
    const std::byte* const in_a = plan_.stage_a ? scratch_ + plan_.a_offset : a.data;
    const std::byte* const in_b = plan_.stage_b ? scratch_ + plan_.b_offset : b.data;
    std::byte* const out = plan_.stage_c       ? scratch_ + plan_.c_offset
                           : buffer != nullptr ? buffer
                                               : c.data;

    if (plan_.kernel == SmallPlan::Kernel::shuffled) {
      between(1);
      const Index vectors = static_cast<std::uint64_t>(count) / group_;
      shuffle(in_a, in_b, out, 0, group_, vectors);
      shuffle(in_a, in_b, out, vectors * group_, count - vectors * group_, 1);
    }
    tile_.outer.count = count;
    int left = std::max(tile_count_, 1);
    for (const Call& call : std::span(calls_.data(), call_count_)) {
      tile_.rows = call.rows;
      tile_.cols = call.cols;
      tile_.inner = {plan_.streams ? 1 : call.tiles, call.rows * tile_.a_row, 0,
                     call.rows * tile_.c_row};
      for (Index done = 0; done < call.tiles; done += tile_.inner.count) {
        between(left--);
        const Index row = call.row + done * call.rows;
        tile_.a = in_a + row * tile_.a_row;
        tile_.b = in_b + call.col * word_;
        tile_.c = out + row * tile_.c_row + call.col * word_;
        call.kernel(tile_);
      }
    }
    if (!plan_.stage_c) return;
    if (p_.batch.empty())
      return store_->write_whole(out, p_.n, {p_.c, 0},
                                 {first_row_ + first * rows_, 0, count * rows_, p_.n});
    store_->write_whole(out, p_.n, {c, bias_ + first * axis_.bias}, {0, 0, rows_, p_.n},
                        {count, rows_ * p_.n, axis_.c, axis_.bias});
  }

  /// Runs the shuffled kernel from item `first` on, for `vectors` vectors that hold `items` items
  /// each.
  void shuffle(const std::byte* a, const std::byte* b, std::byte* c, Index first, Index items,
               Index vectors) {
    if (items == 0) return;
    const Repeat& next = tile_.outer;
    shuffled_.a = a + first * next.a;
    shuffled_.b = b + first * next.b;
    shuffled_.c = c + first * next.c;
    shuffled_.a_bytes = static_cast<int>((items - 1) * next.a + rows_ * p_.k * word_);
    shuffled_.b_bytes = static_cast<int>((items - 1) * next.b + p_.k * p_.n * word_);
    shuffled_.c_bytes = static_cast<int>(items * next.c);
    shuffled_.repeat.count = vectors;
    format_.shuffled[p_.k - 1](shuffled_);
  }

  const SmallPlan& plan_;
  const Format& format_;
  const Problem& p_;
  BatchAxis axis_;
  Index rows_;
  std::byte* scratch_;
  Index word_;
  Matrix a_, b_, c_;
  Index bias_ = 0;  ///< see `Destination`
  Index first_row_ = 0;
  Tile tile_;
  std::array<Call, 32> calls_;  ///< two heights of tile for each of at most sixteen panels
  int call_count_ = 0;
  int tile_count_ = 0;
  Shuffled shuffled_;
  Index group_ = 1;  ///< shuffled items in a vector
  std::optional<Store> store_;
};

}  // namespace

void run_task(const SmallPlan& plan, const Problem& p, Index task, std::byte* scratch) {
  const Index first = task * plan.task_items;
  if (p.batch.empty()) {
    const auto run_rows = [&](Index row, Index rows, Index count) {
      if (rows == 0 || count == 0) return;
      Runner(plan, p, {count, rows * p.a.row, 0, rows * p.c.row, 0, 0, 0}, rows, scratch)
          .run({row * p.a.row, 0, row * p.c.row}, count, row);
    };
    if (plan.rows == p.m) return run_rows(0, p.m, 1);
    const Index rows = std::min(plan.task_items * plan.rows, p.m - first * plan.rows);
    run_rows(first * plan.rows, plan.rows, rows / plan.rows);
    run_rows(first * plan.rows + round_down(rows, plan.rows), rows % plan.rows, 1);
    return;
  }
  const BatchAxis& axis = p.batch.back();
  Runner runner(plan, p, axis, p.m, scratch);
  const Index last = std::min(batch_count(p.batch), first + plan.task_items);
  for (Index item = first, count = 0; item < last; item += count) {
    count = std::min(last - item, axis.extent - item % axis.extent);
    runner.run(batch_offset(p.batch, item), count);
  }
}

void run(const SmallPlan& plan, const Problem& p) {
  const bool long_enough = plan.work.tasks > plan.work.threads;
  if (long_enough) Watch::expect(multiply_adds(p));
  parallel_for(plan.work, [&](Index task, std::byte* scratch) {
    if (long_enough) Watch::report(multiply_adds(p) / static_cast<double>(plan.work.tasks));
    run_task(plan, p, task, scratch);
  });
}

}  // namespace matloom::cpu
