// Threads take equal shares of the entries. A row or a piece is summed by one thread, in one order,
// so the shares change no bit.
#include "cpu/sparse/driver.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include "cpu/shares.hpp"
#include "cpu/sparse/in_place.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/prepared.hpp"
#include "cpu/sparse/scatter.hpp"
#include "cpu/store.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

/// The most scratch that a thread keeps for its next product.
constexpr Index kept_bytes = 16 * MiB;

/// The columns of one batch item's C from `col` on.
struct StripOfC {
  Destination item;
  Index col;

  [[nodiscard]] std::byte* at(Index row) const { return item.c.at(row, col); }
};

class Driver {
 public:
  /// Allocates all that the product needs, so that a failure comes before C is written.
  Driver(const Problem& p, const SparsePlan& plan, const RowSource& source, Index entries,
         const Machine& machine)
      : p_(p), plan_(plan), source_(source), machine_(machine), size_(size_of(plan.type)) {
    const Index pieces = std::ssize(source.long_rows().pieces());
    first_pass_ = sparse_work(plan, entries, p.m, machine);
    const Index long_rows = std::ssize(source.long_rows().rows());
    second_pass_ = sparse_work(plan, pieces, long_rows, machine);
    second_pass_.scratch_bytes = 0;
    Layout layout;
    layout.add(plan.b_bytes);
    const Index staged = layout.add(plan.c_bytes);
    const Index sums = layout.add((source.long_rows().partial_sums() + long_rows) * plan.strip_row);
    if (layout.size() > kept_bytes) own_ = allocate_memory(layout.size());
    b_copy_ = own_ || layout.size() == 0 ? own_.get() : thread_scratch(Use::shared, layout.size());
    staged_c_ = b_copy_ + staged;
    piece_sums_ = b_copy_ + sums;
    if (plan.buffered || (long_rows > 0 && is_complex(plan.type)))
      store_.emplace(*machine.isa, p, plan.type);
    const auto column_work = static_cast<double>(entries + p.m + (plan.copy_b ? plan.b_rows : 0));
    task_work_ = column_work / static_cast<double>(first_pass_.tasks);
    Watch::expect(column_work * area(p.n, batch_count(p.batch)));
  }

  void run() {
    for (Index item = 0, items = batch_count(p_.batch); item < items; ++item) {
      const BatchOffset offset = batch_offset(p_.batch, item);
      for (Index col = 0; col < p_.n; col += plan_.strip_cols) {
        multiply(p_.b.shifted(offset.b).from(0, col), {destination_of(p_, offset), col},
                 std::min(plan_.strip_cols, p_.n - col));
      }
    }
  }

  /// C is written once the product has found all of the matrix's columns good.
  void run_staged(const SparseOperand& matrix) const {
    multiply(p_.b, {{{staged_c_, 1, 1, p_.c.type, p_.c.cast, false}, 0}, 0}, 1);
    if (source_.met_bad_column()) refuse_indices(matrix, machine_);
    const Converter move(*machine_.isa, plan_.type, plan_.type);
    const double cycles = static_cast<double>(plan_.c_bytes) / bytes_per_cycle;
    for_each_share(p_.m, cycles, machine_, [&](Index first, Index last) {
      move(staged_c_ + first * size_, 1, p_.c.at(first, 0), p_.c.row, last - first);
    });
  }

 private:
  void multiply(const Matrix& b, const StripOfC& c, Index cols) const {
    if (plan_.copy_b) copy(b, cols);
    DenseStrip strip{.b = plan_.copy_b ? b_copy_ : b.data,
                     .b_row = plan_.copy_b && b.row != 0 ? plan_.strip_row : b.row * size_,
                     .c = nullptr,
                     .c_row = plan_.buffered ? plan_.strip_row : c.item.c.row * size_,
                     .bytes = cols * size_,
                     .conjugate_a = p_.a.conjugate,
                     .conjugate_b = p_.b.conjugate,
                     .in_order = plan_.in_order,
                     .fetch_b = plan_.fetch_b,
                     .gather = plan_.gather,
                     .bypass = plan_.bypass,
                     .scaling = plan_.buffered ? unscaled : scaling_of(p_.epilogue, plan_.type)};
    parallel_for(first_pass_, [this, strip, c, cols](Index task, std::byte* scratch) {
      const Index tasks = first_pass_.tasks,
                  items = p_.m + std::ssize(source_.long_rows().pieces());
      const Index first = task == 0 ? 0 : source_.share_start(task, tasks);
      const Index last = task + 1 == tasks ? items : source_.share_start(task + 1, tasks);
      multiply_rows(first, std::min(last, p_.m), strip, c, scratch);
      multiply_pieces(std::max(first, p_.m), last, strip, scratch);
      Watch::report(task_work_ * static_cast<double>(cols));
    });
    const Index long_rows = std::ssize(source_.long_rows().rows());
    if (long_rows == 0) return;
    strip.b = piece_sums_;
    strip.b_row = plan_.strip_row;
    strip.conjugate_a = strip.conjugate_b = strip.fetch_b = strip.bypass = false;
    strip.in_order = true;
    add_bunches(strip);
    if (store_) {
      strip.c_row = plan_.strip_row;
      strip.scaling = unscaled;
    }
    parallel_for(second_pass_, [=, this](Index task, std::byte*) {
      add_pieces(share_start(long_rows, task, second_pass_.tasks),
                 share_start(long_rows, task + 1, second_pass_.tasks), strip, c);
    });
  }

  template <class Body>
  void for_each_run(Index first, Index last, Body body) const {
    for (Index end = 0; first < last; first = end) {
      end = last - first <= plan_.run_items ? last : source_.stop_before(first + plan_.run_items);
      body(first, end);
    }
  }

  void multiply_rows(Index first, Index last, DenseStrip strip, const StripOfC& c,
                     std::byte* scratch) const {
    for_each_run(first, last, [&](Index start, Index end) {
      strip.c = plan_.buffered ? scratch : c.at(start);
      source_.multiply(start, end, *plan_.format, strip, scratch + plan_.buffer_bytes);
      if (!plan_.buffered) return;
      source_.long_rows().for_each_gap(start, end, [&](Index row, Index count) {
        store_->write(scratch + (row - start) * strip.c_row, strip.c_row / size_, c.item,
                      {row, c.col, count, strip.bytes / size_});
      });
    });
    if (strip.bypass) std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  void multiply_pieces(Index first, Index last, DenseStrip strip, std::byte* scratch) const {
    strip.c_row = plan_.strip_row;
    strip.bypass = false;
    strip.scaling = unscaled;
    for_each_run(first, last, [&](Index start, Index end) {
      strip.c = piece_sums_ + (start - p_.m) * strip.c_row;
      source_.multiply(start, end, *plan_.format, strip, scratch + plan_.buffer_bytes);
    });
  }

  void add_bunches(DenseStrip strip) const {
    const LongRows& cut = source_.long_rows();
    if (cut.bunches() == 0) return;
    strip.c_row = plan_.strip_row;
    strip.scaling = unscaled;
    parallel_for({second_pass_.threads, cut.bunches(), 0}, [&](Index bunch, std::byte*) {
      DenseStrip own = strip;
      own.c = piece_sums_ + (std::ssize(cut.pieces()) + bunch) * strip.c_row;
      add_up(cut.bunch_sums(bunch, 1), own);
    });
  }

  void add_up(const RowRun& run, const DenseStrip& strip) const {
    for_each_width(*plan_.piece_format, strip,
                   [&](const StripKernels& kernels, const DenseStrip& columns) {
                     kernels.rows[1](run, columns);
                   });
  }

  /// Adds up the pieces of the long rows from `first` to `last`, and writes those rows of C.
  /// Consecutive rows share one kernel call.
  void add_pieces(Index first, Index last, DenseStrip strip, const StripOfC& c) const {
    const LongRows& cut = source_.long_rows();
    const std::vector<Index>& rows = cut.rows();
    for (Index i = first, count = 0; i < last; i += count) {
      for (count = 1; i + count < last && rows[i + count] == rows[i] + count;) ++count;
      strip.c = store_ ? piece_sums_ + (cut.partial_sums() + i) * strip.c_row : c.at(rows[i]);
      add_up(cut.sums(i, count), strip);
      if (store_)
        store_->write(strip.c, strip.c_row / size_, c.item,
                      {rows[i], c.col, count, strip.bytes / size_});
    }
  }

  void copy(const Matrix& b, Index cols) const {
    const Converter convert(*machine_.isa, b.type, b.cast, plan_.type);
    const Index stride = plan_.strip_row / size_;
    constexpr Index block_rows = 256;  // so that a transposed block stays in the cache
    const double cycles = 2 * static_cast<double>(plan_.b_bytes) / bytes_per_cycle;
    for_each_share(plan_.b_rows, cycles, machine_, [&](Index first, Index last) {
      for (Index row = first; row < last; row += block_rows) {
        for_each_strand(
            {{{1, 0, 0}, {std::min(block_rows, last - row), b.row, stride}, {cols, b.col, 1}}},
            [&](Index from, Index at, const Copy::Axis& strand) {
              convert(b.from(row, 0).shifted(from).data, strand.from,
                      b_copy_ + (row * stride + at) * size_, strand.to, strand.extent);
            });
      }
    });
  }

  const Problem& p_;
  const SparsePlan& plan_;
  const RowSource& source_;
  const Machine& machine_;
  Index size_;
  Work first_pass_{}, second_pass_{};
  double task_work_;  ///< in the first pass, for each column
  Memory own_;
  std::byte* b_copy_;
  std::byte* staged_c_;
  std::byte* piece_sums_;
  std::optional<Store> store_;
};

}  // namespace

void multiply_sparse(const SparseProblem& problem, const Machine& machine) {
  if (scatters(problem)) return multiply_scattering(problem, machine);
  const Problem& p = problem.dense;
  const SparseOperand& s = problem.matrix;
  if (p.k == 0) {
    if (!p.epilogue.ignores_sums() && !s.trusted && s.prepared == nullptr)
      check_indices(s, machine);
    return scale_result(*machine.isa, p, machine.threads);
  }

  const SparsePlan plan = plan_sparse(problem, machine);
  const auto run = [&](const RowSource& rows) {
    Driver driver(p, plan, rows, s.entries, machine);
    plan.staged ? driver.run_staged(s) : driver.run();
  };
  if (!plan.sliced) return run(InPlaceRows(problem, plan, machine));
  const auto& prepared = static_cast<const PreparedMatrix&>(*s.prepared);
  run(prepared.layout(SlicedPattern::key_for(problem, plan), machine).rows());
}

}  // namespace matloom::cpu
