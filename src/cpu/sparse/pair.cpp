// The rows are cut into tasks of about equal work, and a very long row into ranges of its columns,
// which changes no bit. One pass counts each task's entries, and a second computes them.
#include "cpu/sparse/pair.hpp"

#include <atomic>
#include <numeric>
#include <vector>

#include "cpu/executor/quota.hpp"
#include "cpu/shares.hpp"
#include "cpu/sparse/row_sums.hpp"

namespace matloom::cpu {
namespace {

constexpr Index block_rows = 64;
/// Work counts terms. A row, and an entry of A, each cost as much as so many.
constexpr Index row_work = 8, entry_work = 2;
constexpr double term_cycles = 6;
constexpr Index tasks_per_thread = 16, least_task = 1 << 12, longest_work = 1 << 22;
/// A window's sums take at most so much, and clearing it no longer than the thread's work.
constexpr Index window_bytes = 8 * MiB, cleared_per_term = 16;

struct Task {
  Index first_row;
  Index last_row;
  ColumnRange cols;
  Index work;
  Index entries = 0;  ///< its own at first, and then those before it
};

/// What some rows of the result need.
struct Needs {
  Index work = 0;
  Index least_entries = 0;
};

/// Where K far outnumbers the entries, B's row starts would take far more memory than the operands
/// do. This numbers only the indices that occur, in arrays that `owners` then hold.
PairProblem with_shorter_k(PairProblem problem, std::array<Memory, 2>& owners,
                           const Machine& machine) {
  SparseOperand &a = problem.a, &b = problem.b;
  const auto has_starts = [](const SparseOperand& s, bool by_k) {
    return by_k && s.format == SparseOperand::Format::csr;
  };
  constexpr Index harmless = 1 << 18;
  const Index k = b.transpose ? b.cols : b.rows;
  if (has_starts(a, a.transpose) || has_starts(b, !b.transpose) ||
      k <= harmless + a.entries + b.entries)
    return problem;
  struct Side {
    const char* name;
    SparseOperand& s;
    bool by_k;
    [[nodiscard]] const void*& indices() const { return by_k ? s.row_data : s.col_indices; }
  };
  const Side sides[] = {{"A", a, a.transpose}, {"B", b, !b.transpose}};
  std::vector<Index> used{0};
  used.reserve(a.entries + b.entries + 1);
  for (const Side& x : sides) {
    if (!x.s.trusted && x.s.prepared == nullptr)
      naming(x.name, [&] { return check_indices(x.s, machine); });
    with_index_type(x.s.index_dtype == DType::i64, [&]<class I>(I) {
      for (Index i = 0; i < x.s.entries; ++i)
        used.push_back(static_cast<const I*>(x.indices())[i] - x.s.base);
    });
  }
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  for (Memory* owner = owners.data(); const Side& x : sides) {
    *owner = allocate_array(x.s.entries, size_of(x.s.index_dtype));
    with_index_type(x.s.index_dtype == DType::i64, [&]<class I>(I) {
      const auto* const from = static_cast<const I*>(x.indices());
      std::transform(from, from + x.s.entries, reinterpret_cast<I*>(owner->get()), [&](I index) {
        return static_cast<I>(std::ranges::lower_bound(used, index - x.s.base) - used.begin() +
                              x.s.base);
      });
    });
    x.indices() = owner++->get();
    (x.by_k ? x.s.rows : x.s.cols) = std::ssize(used);
  }
  return problem;
}

class Pair final : public CountedProduct {
 public:
  Pair(const PairProblem& problem, const Machine& machine)
      : problem_(with_shorter_k(problem, renumbered_, machine)),
        p_(problem_.dense),
        machine_(machine),
        type_(sum_type_of_entries(p_)),
        a_(read_rows("A", problem_.a, p_.a, type_, is_square_of_one(problem_), machine)),
        other_(is_square_of_one(problem_) ? SortedRows{}
                                          : read_rows("B", problem_.b, p_.b, type_, true, machine)),
        b_(is_square_of_one(problem_) ? a_ : other_) {}

  void count() {
    plan(0, p_.m, 0);
    Watch::expect(2 * work_);
    std::atomic<Index> found = 0;
    std::atomic<bool> fits = true;
    const double room = work_ > sure_entries ? static_cast<double>(memory_limit()) : HUGE_VAL;
    with_index_type(b_.wide, [&]<class I>(I) {
      const auto start = [&](const RowScratch& parts, std::byte* scratch) {
        return RowCounter<I>(a_, b_, parts, scratch);
      };
      run(start, [&](RowCounter<I>& counter, std::size_t number) {
        Task& task = tasks_[number];
        if (!fits) return;
        Index entries = 0;
        for (Index row = task.first_row; row < task.last_row; ++row)
          entries += counter.count(row, task.cols);
        task.entries = entries;
        const Index so_far = found += entries;
        if (result_bytes(problem_, static_cast<double>(so_far)) > room) fits = false;
      });
    });
    if (!fits) refuse_size(problem_, static_cast<double>(found));
    for (Task& task : tasks_) entries_ += std::exchange(task.entries, entries_);
  }

  [[nodiscard]] Index entries() const override { return entries_; }

  void fill(const CsrArrays& to) const override {
    const bool wide = to.index_type == DType::i64;
    const auto set_start = [&](Index row, Index start) {
      with_index_type(
          wide, [&]<class I>(I) { static_cast<I*>(to.row_starts)[row] = static_cast<I>(start); });
    };
    Matrix c = p_.c;
    c.data = static_cast<std::byte*>(to.values);
    write_entries(p_, c, entries_, machine_, [&](std::byte* sums) {
      sum_tasks([&](auto& summer, const Task& task) {
        EntrySink sink{to.col_indices, wide, sums, task.entries};
        for (Index row = task.first_row; row < task.last_row; ++row) {
          if (task.cols.first == 0) set_start(row, sink.next);
          summer.sum(row, task.cols, sink);
        }
      });
    });
    set_start(p_.m, entries_);
  }

  /// Unless C can take the sums as they are, they wait in a buffer for some rows.
  void write_dense() {
    const Index size = size_of(type_);
    const bool in_place = p_.c.col == 1 && are_results(p_, type_);
    const Index band =
        in_place ? p_.m
                 : std::clamp<Index>(window_bytes / 4 * machine_.threads / size / p_.n, 1, p_.m);
    const Memory buffer = in_place ? nullptr : allocate_array(band * p_.n, size);
    for (Index top = 0; top < p_.m; top += band) {
      const Index rows = std::min(band, p_.m - top);
      plan(top, top + rows, p_.n * size / static_cast<Index>(term_cycles * bytes_per_cycle));
      sum_tasks([&](auto& summer, const Task& task) {
        const Index first = task.cols.first, end = std::min(task.cols.end, p_.n);
        for (Index row = task.first_row; row < task.last_row; ++row) {
          EntrySink sink{nullptr, false,
                         in_place ? p_.c.at(row, 0) : buffer.get() + (row - top) * p_.n * size, 0};
          std::memset(sink.values + first * size, 0, (end - first) * size);
          summer.sum(row, task.cols, sink);
        }
      });
      if (!in_place) store_entries(p_, buffer.get(), p_.c.from(top, 0), rows, p_.n, machine_);
    }
  }

 private:
  /// Any machine holds so many.
  static constexpr double sure_entries = 1 << 22;

  void check_size(double entries) const {
    if (entries + static_cast<double>(p_.m) > sure_entries &&
        result_bytes(problem_, entries) > static_cast<double>(memory_limit()))
      refuse_size(problem_, entries);
  }

  /// A row has at least the entries of the longest row of B that it names.
  [[nodiscard]] Needs needs_of(Index first_row, Index last_row, Index extra_work) const {
    Needs needs;
    for (Index row = first_row; row < last_row; ++row) {
      Index longest = 0;
      for (Index entry = a_.start(row), end = a_.start(row + 1); entry < end; ++entry) {
        const Index k = a_.stored_col(entry) - a_.base, length = b_.start(k + 1) - b_.start(k);
        needs.work += length + entry_work;
        longest = std::max(longest, length);
      }
      needs.work += row_work + extra_work;
      needs.least_entries += b_.has_duplicates ? std::min<Index>(longest, 1) : longest;
    }
    return needs;
  }

  /// Makes the tasks for these rows. It refuses a sparse result that cannot fit.
  void plan(Index top, Index bottom, Index extra_work) {
    std::vector<Needs> blocks(ceil_div(bottom - top, block_rows));
    const auto row_of = [&](Index block) { return std::min(top + block * block_rows, bottom); };
    const Index items = a_.start(bottom) - a_.start(top) + bottom - top;
    for_each_share(std::ssize(blocks), 3 * static_cast<double>(items), machine_,
                   [&](Index first, Index last) {
                     for (Index i = first; i < last; ++i)
                       blocks[i] = needs_of(row_of(i), row_of(i + 1), extra_work);
                   });
    double least = work_ = 0;
    for (const Needs& block : blocks) {
      work_ += static_cast<double>(block.work);
      least += static_cast<double>(block.least_entries);
    }
    tasks_.clear();
    if (p_.c.data == nullptr) check_size(least);
    threads_ = useful_threads(work_ * term_cycles, machine_);
    // The last bound keeps the list of tasks small.
    const auto target = static_cast<Index>(
        std::max(std::clamp<double>(work_ / threads_ / tasks_per_thread, least_task, longest_work),
                 work_ / longest_work));
    for (Index i = 0; i < std::ssize(blocks); ++i) {
      if (blocks[i].work <= target) {
        add_rows(row_of(i), row_of(i + 1), blocks[i].work, target);
        continue;
      }
      for (Index row = row_of(i); row < row_of(i + 1); ++row)
        add_row(row, needs_of(row, row + 1, extra_work).work, target);
    }
  }

  void add_rows(Index first, Index last, Index work, Index target) {
    if (tasks_.empty() || !tasks_.back().cols.is_whole() || tasks_.back().work + work > target)
      tasks_.push_back({first, first, {}, 0});
    tasks_.back().last_row = last;
    tasks_.back().work += work;
  }

  /// Each range of columns searches every row of B that the row names, and must repay that.
  void add_row(Index row, Index work, Index target) {
    constexpr Index search_work = 16;
    const Index searches = std::max<Index>(a_.start(row + 1) - a_.start(row), 1) * search_work;
    const Index pieces = std::min({work / target, work / searches, p_.n});
    if (pieces < 2 || threads_ == 1) return add_rows(row, row + 1, work, target);
    for (Index i = 0; i < pieces; ++i) {
      const ColumnRange cols{share_start(p_.n, i, pieces), share_start(p_.n, i + 1, pieces)};
      tasks_.push_back({row, row + 1, cols, work / pieces});
    }
  }

  /// Each thread calls `start` once, and then `body` with what that gave for each task it takes.
  /// The longest tasks go first.
  template <class Start, class Body>
  void run(Start start, Body body) const {
    const Index sum_bytes = is_complex(type_) ? 16 : 8;
    const double affordable = cleared_per_term * work_ / threads_;
    const RowScratch parts(
        static_cast<Index>(std::min<double>(
            affordable, static_cast<double>(std::min(p_.n, window_bytes / sum_bytes)))) +
            1,
        static_cast<Index>(std::min(work_, 1e9)), sum_bytes);
    std::vector<std::size_t> order(tasks_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](std::size_t i) {
      return static_cast<double>(tasks_[i].work) > 2 * work_ / static_cast<double>(tasks_.size());
    });
    std::atomic<std::size_t> next = 0;
    parallel_for({threads_, threads_, parts.bytes}, [&](Index, std::byte* scratch) {
      if (next >= order.size()) return;
      auto own = start(parts, scratch);
      for (std::size_t i = next++; i < order.size(); i = next++) {
        body(own, order[i]);
        Watch::report(static_cast<double>(tasks_[order[i]].work));
        Watch::stay_alert();
      }
    });
  }

  template <class Body>
  void sum_tasks(Body body) const {
    with_index_type(b_.wide, [&]<class I>(I) {
      with_value_type(type_, [&]<class Value>(Value) {
        const auto start = [&](const RowScratch& parts, std::byte* scratch) {
          return RowSummer<I, Value>(a_, b_, p_, parts, scratch);
        };
        run(start, [&](auto& summer, std::size_t number) { body(summer, tasks_[number]); });
      });
    });
  }

  std::array<Memory, 2> renumbered_;
  PairProblem problem_;
  const Problem& p_;
  Machine machine_;
  DType type_;
  SortedRows a_;
  SortedRows other_;
  const SortedRows& b_;
  std::vector<Task> tasks_;
  double work_ = 0;
  int threads_ = 1;
  Index entries_ = 0;
};

}  // namespace

std::unique_ptr<CountedProduct> count_entries(const PairProblem& problem, const Machine& machine) {
  auto pair = std::make_unique<Pair>(problem, machine);
  pair->count();
  return pair;
}

void multiply_pair(const PairProblem& problem, const Machine& machine) {
  if (problem.dense.k == 0) return scale_result(*machine.isa, problem.dense, machine.threads);
  Pair(problem, machine).write_dense();
}

}  // namespace matloom::cpu
