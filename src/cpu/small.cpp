// The driver for batches of small matrices. One kernel call covers a run of items along the
// innermost batch axis, so nothing is decided per matrix. A tall product with a small B is treated
// as a batch of its rows.
//
// An operand that the kernels cannot reach in place is staged: a run of its items is converted to a
// dense copy in the L1 cache.
#include <algorithm>
#include <bit>
#include <optional>

#include "cpu/convert.hpp"
#include "cpu/lines.hpp"
#include "cpu/plan.hpp"
#include "cpu/store.hpp"
#include "cpu/tune.hpp"

namespace matloom::cpu {
namespace {

/// How far ahead of the kernels memory is requested: its latency times a core's bandwidth, twice.
#define prefetch_bytes TUNE(SPF, 4096)

class Runner {
 public:
  Runner(const SmallPlan& plan, const Problem& p, std::byte* scratch)
      : plan_(plan), format_(*plan.format), p_(p), scratch_(scratch), word_(format_.word_bytes) {
    tile_.k = p.k;
    tile_.a_row = (plan.stage_a ? p.k : p.a.row) * word_;
    tile_.a_step = (plan.stage_a ? 1 : p.a.col) * word_;
    tile_.b_step = (plan.stage_b ? p.n : p.b.row) * word_;
    tile_.c_row = (plan.stage_c ? p.n : p.c.row) * word_;
    tile_.conjugate_a = p.a.conjugate;
    tile_.conjugate_b = p.b.conjugate;
    tile_.scaling =
        plan.stage_c ? scaling_of(1, 0, format_.sum) : scaling_of(p.alpha, p.beta, format_.sum);
    if (plan.stage_c) store_.emplace(*plan.isa, p, format_.sum);
  }

  /// `axis.extent` items of `rows` rows each, starting at `at`.
  void run(BatchOffset at, const BatchAxis& axis, Index rows) {
    for (Index done = 0; done < axis.extent; done += plan_.run) {
      const Index count = std::min(plan_.run, axis.extent - done);
      const Matrix a = p_.a.shifted(at.a + done * axis.a);
      const Matrix b = p_.b.shifted(at.b + done * axis.b);
      const Matrix c = p_.c.shifted(at.c + done * axis.c);
      if (plan_.streams) {
        prefetch(a, axis.a, rows * p_.k, count);
        prefetch(b, axis.b, p_.k * p_.n, count);
        prefetch(c, axis.c, rows * p_.n, count);
      }
      Place in_a{a.data, axis.a * word_};
      Place in_b{b.data, axis.b * word_};
      Place in_c{c.data, axis.c * word_};
      if (plan_.stage_a) in_a = stage(a, axis.a, count, rows, p_.k, plan_.a_offset, done > 0);
      if (plan_.stage_b) in_b = stage(b, axis.b, count, p_.k, p_.n, plan_.b_offset, done > 0);
      if (plan_.stage_c) in_c = {scratch_ + plan_.c_offset, rows * p_.n * word_};
      multiply(in_a, in_b, in_c, count, rows);
      if (plan_.stage_c) {
        store_->write(in_c.data, c.data,
                      {{{count, rows * p_.n, axis.c}, {rows, p_.n, c.row}, {p_.n, 1, c.col}}});
      }
    }
  }

 private:
  struct Place {
    std::byte* data;
    Index next;
  };

  /// The hardware prefetcher stops at each page's end. Only nearly dense batches are worth it.
  static void prefetch(const Matrix& x, Index next, Index elements, Index count) {
    if (next > 2 * elements) return;
    const auto first = reinterpret_cast<std::uintptr_t>(x.data) + prefetch_bytes;
    const Index bytes = count * next * size_of(x.type);
    for (Index at = 0; at < bytes; at += cache_line) {
      if (TUNE(SPL, 0))
        __builtin_prefetch(reinterpret_cast<const void*>(first + at), 0, 3);
      else
        __builtin_prefetch(reinterpret_cast<const void*>(first + at), 0, 2);
    }
  }

  [[nodiscard]] Place stage(const Matrix& x, Index next, Index count, Index rows, Index cols,
                            Index offset, bool staged_before) const {
    const Place place{scratch_ + offset, next == 0 ? 0 : rows * cols * word_};
    if (next == 0 && staged_before) return place;
    if (next == 0) count = 1;
    constexpr Index worth_a_transpose = 36;
    if (reads_as(x, format_.sum) && x.row == 1 && x.col != 1 && rows * cols >= worth_a_transpose) {
      const Transpose transpose =
          plan_.isa->vector->transpose[std::countr_zero<std::uint64_t>(word_ / 4)];
      for (Index i = 0; i < count; ++i) {
        transpose(x.shifted(i * next).data, x.col * word_, place.data + i * place.next,
                  cols * word_, cols, rows);
      }
      return place;
    }
    const Converter convert(*plan_.isa, x.type, x.cast, format_.sum);
    for_each_line({{{count, next, rows * cols}, {rows, x.row, cols}, {cols, x.col, 1}}},
                  [&](Index from, Index to, const Copy::Axis& line) {
                    convert(x.shifted(from).data, line.from, place.data + to * word_, line.to,
                            line.extent);
                  });
    return place;
  }

  void multiply(Place a, Place b, Place c, Index count, Index rows) {
    tile_.count = count;
    tile_.a_next = a.next;
    tile_.b_next = b.next;
    tile_.c_next = c.next;
    const auto call = [&](Kernel kernel, Index row, Index col) {
      tile_.a = a.data + row * tile_.a_row;
      tile_.b = b.data + col * word_;
      tile_.c = c.data + row * tile_.c_row + col * word_;
      kernel(tile_);
    };
    const auto n = static_cast<int>(p_.n);
    const auto m = static_cast<int>(rows);
    if (plan_.fixed_size) {
      tile_.rows = m;
      return call(format_.small(n, static_cast<int>(p_.k)), 0, 0);
    }
    for (int col = 0; col < n; col += tile_.cols) {
      tile_.cols = std::min(n - col, format_.tile_vectors * format_.lanes);
      const int most = format_.tile_rows[(tile_.cols - 1) / format_.lanes];
      for (int row = 0, tiles = (m + most - 1) / most; tiles > 0; row += tile_.rows, --tiles) {
        tile_.rows = (m - row) / tiles;
        call(format_.tile(tile_.rows, tile_.cols), row, col);
      }
    }
  }

  const SmallPlan& plan_;
  const Format& format_;
  const Problem& p_;
  std::byte* scratch_;
  Index word_;
  Tile tile_{};
  std::optional<Store> store_;
};

}  // namespace

void run(const SmallPlan& plan, const Problem& p) {
  parallel_for(plan.work, [&](Index task, std::byte* scratch) {
    Runner runner(plan, p, scratch);
    if (p.batch.empty()) {
      const Index first = task * plan.task_items * plan.rows;
      const Index rows = std::min(plan.task_items * plan.rows, p.m - first);
      const Index whole = rows == plan.rows ? 1 : rows / plan.rows;
      const Index rest = first + whole * plan.rows;
      runner.run({first * p.a.row, 0, first * p.c.row},
                 {whole, plan.rows * p.a.row, 0, plan.rows * p.c.row}, plan.rows);
      if (rest < first + rows)
        runner.run({rest * p.a.row, 0, rest * p.c.row}, {1, 0, 0, 0}, first + rows - rest);
      return;
    }
    const Index last = std::min(batch_count(p.batch), (task + 1) * plan.task_items);
    BatchAxis axis = p.batch.back();
    for (Index item = task * plan.task_items; item < last; item += axis.extent) {
      axis.extent = std::min(last - item, p.batch.back().extent - item % p.batch.back().extent);
      runner.run(batch_offset(p.batch, item), axis, p.m);
    }
  });
}

}  // namespace matloom::cpu
