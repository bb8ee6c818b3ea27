// Each entry is a dot product of its own, so threads share the entries in any way.
#include "cpu/sparse/sampled.hpp"

#include "cpu/convert.hpp"
#include "cpu/shares.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/sorted_rows.hpp"

namespace matloom::cpu {
namespace {

/// Some entries that follow each other, with indices from 0.
struct Entries {
  static constexpr Index most = 128, step = 8;
  Index first;
  Index count;
  Index rows[most + step];
  Index cols[most];
};

template <class I>
void read_entries(const SparseOperand& s, Entries& entries, Index& row) {
  const I* const rows = static_cast<const I*>(s.row_data);
  const I* const cols = static_cast<const I*>(s.col_indices) + entries.first;
  const Index base = s.base, first = entries.first, count = entries.count;
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) entries.cols[i] = cols[i] - base;
  if (s.format == SparseOperand::Format::coo) {
    for (Index i = 0; i < count; ++i) entries.rows[i] = rows[first + i] - base;
    return;
  }
  const auto end_of = [=](Index x) { return rows[x + 1] - base - first; };
  if (row < 0) row = first_not(0, s.rows, [&](Index x) { return end_of(x) <= 0; });
  // Each row writes whole steps, and the next overwrites the excess, so few branches depend on it.
  for (Index i = 0, own = row;; ++own) {
    const Index end = std::min(end_of(own), count);
    for (; i < end; i += Entries::step) std::fill_n(entries.rows + i, Entries::step, own);
    row = own;
    if (end == count) return;
    i = end;
  }
}

/// Calls `body(entries)` for all of the pattern. Each entry takes about `cycles`.
template <class Body>
void for_each_run(const SparseOperand& s, double cycles, const Machine& machine, const Body& body) {
  const double all = cycles * static_cast<double>(s.entries);
  const int threads = useful_threads(all, machine);
  constexpr double tasks_per_thread = 8;
  const auto tasks = static_cast<Index>(std::min(
      std::max(tasks_per_thread * threads, all / longest_task), static_cast<double>(s.entries)));
  Watch::expect(all);
  parallel_for({threads, tasks, 0}, [&](Index task, std::byte*) {
    const Index last = share_start(s.entries, task + 1, tasks);
    Entries entries;
    Index row = -1;
    for (entries.first = share_start(s.entries, task, tasks); entries.first < last;
         entries.first += entries.count) {
      entries.count = std::min(Entries::most, last - entries.first);
      with_index_type(s.index_dtype == DType::i64,
                      [&]<class I>(I) { read_entries<I>(s, entries, row); });
      body(entries);
    }
    Watch::report(all / static_cast<double>(tasks));
  });
}

/// The lines of a dense operand, in the type of the sums.
struct Lines {
  /// `x` has them as its rows.
  Lines(const Matrix& x, Index count, Index k, DType type, const Machine& machine)
      : data(x.data), pitch(x.row * size_of(type)) {
    if (reads_as(x, type)) return;
    own = allocate_array(count * k, size_of(type));
    data = own.get();
    pitch = k * size_of(type);
    const Converter convert(*machine.isa, x.type, x.cast, type);
    for_each_share(count * k, area(count, k), machine, [&](Index first, Index last) {
      convert(x.data + first * size_of(x.type), 1, own.get() + first * size_of(type), 1,
              last - first);
    });
  }

  const std::byte* data;
  Index pitch;
  Memory own;
};

void sample_dense(const SampledProblem& problem, std::byte* sums, const Machine& machine) {
  const Problem& p = problem.dense;
  const DType type = sum_type_of_entries(p);
  const Lines a(p.a, p.m, p.k, type, machine), b(p.b.transposed(), p.n, p.k, type, machine);
  const auto kernel = format_for(*machine.isa->vector->sparse, type).sampled;
  const Index size = size_of(type);
  const bool fetches = p.n * p.k * size > machine.l2_bytes;
  constexpr double entry_cycles = 10;
  const double cycles = entry_cycles + bytes_of(1, p.k, type) / bytes_per_cycle;
  for_each_run(problem.pattern, cycles, machine, [&](const Entries& entries) {
    kernel({a.data, a.pitch, entries.rows, b.data, b.pitch, entries.cols, entries.count, p.k * size,
            p.a.conjugate, p.b.conjugate, fetches, sums + entries.first * size});
  });
}

/// One line of a sparse operand, from `next` on.
struct Cursor {
  const SortedRows& matrix;
  Index next;
  Index end;

  Cursor(const SortedRows& x, Index line)
      : matrix(x), next(x.start(line)), end(x.start(line + 1)) {}

  [[nodiscard]] Index k_at(Index entry) const { return matrix.stored_col(entry) - matrix.base; }

  /// In strides that double, so that a much longer line costs little.
  void skip_to(Index k) {
    Index stride = 1;
    for (; next + stride < end && k_at(next + stride) < k; stride *= 2) next += stride;
    next = first_not(next, std::min(next + stride, end), [&](Index x) { return k_at(x) < k; });
  }
};

template <class Value>
Value sparse_dot(Cursor a, Cursor b, const Problem& p) {
  using Math = Numbers<Value>;
  typename Math::Sum sum{};
  const auto value = [](const Cursor& x, Index entry) {
    return reinterpret_cast<const Value*>(x.matrix.values.data)[entry];
  };
  while (a.next < a.end && b.next < b.end) {
    const Index k = a.k_at(a.next), other = b.k_at(b.next);
    if (k != other) {
      k < other ? a.skip_to(other) : b.skip_to(k);
      continue;
    }
    const auto factor = Math::oriented(value(a, a.next++), p.a.conjugate != p.b.conjugate);
    for (Index i = b.next; i < b.end && b.k_at(i) == k; ++i)
      sum += Math::product(factor, value(b, i));
  }
  return static_cast<Value>(Math::oriented(sum, p.b.conjugate));
}

void sample_sparse(const SparseOperand& left, const SparseOperand& right,
                   const SampledProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const DType type = sum_type_of_entries(p);
  const SortedRows a = read_rows(p.transposed ? "B" : "A", left, p.a, type, true, machine);
  const SortedRows b =
      read_rows(p.transposed ? "A" : "B", transposed(right), p.b, type, true, machine);
  constexpr double step_cycles = 20;
  const Index steps = 1 + a.entries / p.m + b.entries / p.n;
  const double cycles = step_cycles * static_cast<double>(steps);
  write_entries(p, p.c, problem.pattern.entries, machine, [&](std::byte* sums) {
    with_value_type(type, [&]<class Value>(Value) {
      for_each_run(problem.pattern, cycles, machine, [&](const Entries& entries) {
        for (Index i = 0; i < entries.count; ++i) {
          reinterpret_cast<Value*>(sums)[entries.first + i] =
              sparse_dot<Value>({a, entries.rows[i]}, {b, entries.cols[i]}, p);
        }
        Watch::stay_alert();
      });
    });
  });
}

}  // namespace

void multiply_sampled(const SampledProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const SparseOperand& s = problem.pattern;
  if (!s.trusted && s.prepared == nullptr)
    naming("the pattern", [&] { return check_indices(s, machine); });
  if (p.k == 0) return store_entries(p, nullptr, p.c, 1, s.entries, machine);
  if (problem.a && problem.b) return sample_sparse(*problem.a, *problem.b, problem, machine);
  write_entries(p, p.c, s.entries, machine,
                [&](std::byte* sums) { sample_dense(problem, sums, machine); });
}

}  // namespace matloom::cpu
