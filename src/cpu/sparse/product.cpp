// Threads take equal shares of the entries. A row or a piece is summed by one thread, in one order,
// so the shares change no bit.
#include "cpu/sparse/product.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include "cpu/sparse/in_place.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/prepared.hpp"
#include "cpu/sparse/shares.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

/// The most scratch that a thread keeps for its next product.
constexpr Index kept_bytes = 16 * MiB;

class Product {
 public:
  /// Takes all the memory that the product needs.
  Product(const Problem& p, const SparsePlan& plan, const RowSource& source, Index entries,
          const Machine& machine)
      : p_(p), plan_(plan), source_(source), machine_(machine), size_(size_of(plan.type)) {
    const LongRows& cut = source.long_rows();
    const Index pieces = std::ssize(cut.pieces());
    piece_work_ = sparse_work(plan, cut.entries(), pieces, machine);
    row_work_ = sparse_work(plan, entries - cut.entries() + pieces, p.m, machine);
    Layout layout;
    layout.add(plan.b_bytes);
    const Index sums = layout.add(pieces * plan.strip_row);
    if (layout.size() > kept_bytes) own_ = allocate_memory(layout.size());
    b_copy_ = own_ || layout.size() == 0 ? own_.get() : thread_scratch(Use::parts, layout.size());
    piece_sums_ = b_copy_ + sums;
    if (plan.buffered) store_.emplace(*machine.isa, p, plan.type);
  }

  void run() {
    for (Index item = 0, items = batch_count(p_.batch); item < items; ++item) {
      const BatchOffset offset = batch_offset(p_.batch, item);
      for (Index col = 0; col < p_.n; col += plan_.strip_cols) {
        multiply(p_.b.shifted(offset.b).from(0, col), p_.c.shifted(offset.c).from(0, col),
                 std::min(plan_.strip_cols, p_.n - col));
      }
    }
  }

 private:
  void multiply(const Matrix& b, const Matrix& c, Index cols) const {
    if (plan_.copy_b) copy(b, cols);
    DenseStrip strip{plan_.copy_b ? b_copy_ : b.data,
                     plan_.copy_b ? plan_.strip_row : b.row * size_,
                     piece_sums_,
                     plan_.strip_row,
                     cols * size_,
                     p_.a.conjugate,
                     p_.b.conjugate,
                     p_.batch_invariant,
                     plan_.fetch_b,
                     false,
                     {{}, {}, true, Scaling::Update::overwrite}};
    if (!source_.long_rows().rows().empty()) {
      parallel_for(piece_work_, [this, strip](Index task, std::byte*) {
        source_.multiply_pieces(task, piece_work_.tasks, *plan_.format, strip);
      });
    }
    if (!plan_.buffered) {
      strip.c_row = c.row * size_;
      strip.bypass = plan_.bypass;
      strip.scaling = scaling_of(p_.alpha, p_.beta, plan_.type);
    }
    parallel_for(row_work_, [this, strip, c, cols](Index task, std::byte* scratch) {
      DenseStrip run = strip;
      const Index tasks = row_work_.tasks;
      const Index last = task + 1 == tasks ? p_.m : source_.share_start(task + 1, tasks);
      for (Index row = task == 0 ? 0 : source_.share_start(task, tasks), end = 0; row < last;
           row = end) {
        end = last - row <= plan_.run_rows ? last : source_.stop_before(row + plan_.run_rows);
        run.c = plan_.buffered ? scratch : c.at(row, 0);
        source_.multiply_rows(row, end, *plan_.format, run);
        add_pieces(row, end, run);
        if (store_) store_->write(scratch, run.c_row / size_, c, {row, 0, end - row, cols});
      }
      if (strip.bypass) std::atomic_thread_fence(std::memory_order_seq_cst);
    });
  }

  /// Writes the long rows from `first` to `last`, neighbours in one call.
  void add_pieces(Index first, Index last, const DenseStrip& strip) const {
    const std::vector<Index>& rows = source_.long_rows().rows();
    if (rows.empty()) return;
    DenseStrip sums = strip;
    sums.b = piece_sums_;
    sums.b_row = plan_.strip_row;
    sums.conjugate_a = sums.conjugate_b = sums.fetch_b = false;
    sums.in_order = true;
    const Index end = std::ranges::lower_bound(rows, last) - rows.begin();
    for (Index i = std::ranges::lower_bound(rows, first) - rows.begin(), count = 0; i < end;
         i += count) {
      for (count = 1; i + count < end && rows[i + count] == rows[i] + count;) ++count;
      sums.c = strip.c + (rows[i] - first) * strip.c_row;
      const RowRun run = source_.long_rows().sums(i, count);
      for_each_width(*plan_.format, sums, [&](const StripKernels& kernels, const DenseStrip& part) {
        kernels.rows[1](run, part);
      });
    }
  }

  void copy(const Matrix& b, Index cols) const {
    const Converter convert(*machine_.isa, b.type, b.cast, plan_.type);
    const Index stride = plan_.strip_row / size_;
    constexpr Index block_rows = 256;  // so that a transposed block stays in the cache
    const double cycles = 2 * static_cast<double>(plan_.b_bytes) / bytes_per_cycle;
    for_each_share(p_.k, cycles, machine_, [&](Index first, Index last) {
      for (Index row = first; row < last; row += block_rows) {
        for_each_line(
            {{{1, 0, 0}, {std::min(block_rows, last - row), b.row, stride}, {cols, b.col, 1}}},
            [&](Index from, Index at, const Copy::Axis& line) {
              convert(b.from(row, 0).shifted(from).data, line.from,
                      b_copy_ + (row * stride + at) * size_, line.to, line.extent);
            });
      }
    });
  }

  const Problem& p_;
  const SparsePlan& plan_;
  const RowSource& source_;
  const Machine& machine_;
  Index size_;
  Work piece_work_{}, row_work_{};
  Memory own_;
  std::byte* b_copy_;
  std::byte* piece_sums_;
  std::optional<Store> store_;
};

}  // namespace

void multiply_sparse(const SparseProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const SparseOperand& s = problem.matrix;
  if (!is_zero(p.alpha) && !s.trusted && s.prepared == nullptr) check_indices(s, machine);
  if (p.k == 0) return scale_result(*machine.isa, p, machine.threads);
  const SparsePlan plan = plan_sparse(problem, machine);
  const auto run = [&](const RowSource& rows) { Product(p, plan, rows, s.entries, machine).run(); };
  if (!plan.sliced) return run(InPlaceRows(problem, plan.type, machine));
  const auto& prepared = static_cast<const PreparedMatrix&>(*s.prepared);
  run(prepared.layout(SlicedRows::key_for(problem, plan.type), machine));
}

}  // namespace matloom::cpu
