#include "cpu/sparse/in_place.hpp"

#include <algorithm>

#include "cpu/shares.hpp"

namespace matloom::cpu {

Index InPlaceRows::piece_length(Index, const Problem& problem) {
  return problem.batch_invariant ? invariant_piece : longest_chain;
}

InPlaceRows::InPlaceRows(const SparseProblem& problem, const SparsePlan& plan,
                         const Machine& machine)
    : rows_(compress_rows(problem.matrix, machine, plan.staged)),
      values_{static_cast<const std::byte*>(problem.matrix.values), {}},
      stored_size_(size_of(problem.matrix.dtype)),
      value_size_(size_of(plan.value_type)),
      cols_(problem.dense.k),
      checks_(plan.staged ? machine.isa->vector->sparse->checks : nullptr) {
  const Matrix& a = problem.dense.a;
  if (rows_.order) {
    values_ = row_values(problem.matrix, rows_, a.cast, plan.value_type, machine);
  } else if (plan.value_bytes != 0) {
    convert_.emplace(*machine.isa, a.type, a.cast, plan.value_type);
  }
  // Rows are searched in groups that hold half a piece's entries on average. Most groups are then
  // too small to contain a long row, and are skipped whole.
  const Index length = piece_length(rows_.entries, problem.dense);
  const Index group = std::max<Index>(1, rows_.rows / (2 * rows_.entries / length + 1));
  for (Index row = 0; row < rows_.rows; row += group)
    find_long_rows(row, std::min(row + group, rows_.rows), length);
  long_rows_.finish(rows_, plan.type, *machine.isa);
}

void InPlaceRows::find_long_rows(Index first, Index last, Index length) {
  if (rows_.start(last) - rows_.start(first) <= length) return;
  if (const Index middle = first + (last - first) / 2; middle > first) {
    find_long_rows(first, middle, length);
    find_long_rows(middle, last, length);
    return;
  }
  long_rows_.add(rows_, first, length);
  long_entries_.push_back(long_rows_.entries());
}

Index InPlaceRows::share_start(Index share, Index shares) const {
  // A row counts as two entries, since its row of C is written even if it has none.
  const auto work_before = [&](Index row) { return rows_.start(row) + 2 * row; };
  Index goal = cpu::share_start(work_before(rows_.rows), share, shares);
  const Index in_pieces = long_rows_.entries(), in_rows = work_before(rows_.rows) - in_pieces;
  if (goal > in_rows) {
    return rows_.rows + (goal - in_rows) * std::ssize(long_rows_.pieces()) / in_pieces;
  }
  const auto in_first = [&](Index count) { return count == 0 ? 0 : long_entries_[count - 1]; };
  goal += in_first(first_not(0, std::ssize(long_entries_), [&](Index i) {
    return work_before(long_rows_.rows()[i]) - in_first(i) < goal;
  }));
  return first_not(0, rows_.rows, [&](Index row) { return work_before(row) < goal; });
}

const std::byte* InPlaceRows::converted(Index first, Index last, std::byte* scratch) const {
  if (last > first) (*convert_)(values_.data + first * stored_size_, 1, scratch, 1, last - first);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it lies outside `scratch`, where no pointer may go
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(scratch) -
                                      first * value_size_);
}

template <class I>
void InPlaceRows::multiply_run(const I* starts, Index rows, Index c_row, const SparseFormat& format,
                               const DenseStrip& strip, std::byte* scratch) const {
  const Index base = rows_.base, mean_length = rows_.entries / rows_.rows;
  // If columns are checked or values converted here, it is block by block. A block is as long as
  // the kernel's prefetch distance, so the check finds its indices in the cache.
  const Index block = checks_ == nullptr && !convert_
                          ? rows
                          : round_up(request_distance / (mean_length + 1) + 1, 4);
  DenseStrip rest = strip;
  RowRun run{starts, rows_.cols, values_.data, base, 0, rows_.entries, mean_length};
  for (Index row = 0; row < rows; row += run.rows) {
    run.starts = starts + row;
    run.rows = std::min(block, rows - row);
    if (convert_) {
      while (starts[row + run.rows] - starts[row] > most_converted) run.rows /= 2;
      run.values = converted(starts[row] - base, starts[row + run.rows] - base, scratch);
    }
    const I* cols = static_cast<const I*>(rows_.cols) + (starts[row] - base);
    if (checks_ != nullptr &&
        checks_[sizeof(I) / 8].any_outside(cols, starts[row + run.rows] - starts[row], base,
                                           base + cols_ - 1)) {
      bad_column_ = true;
      return;
    }
    rest.c = strip.c + (c_row + row) * strip.c_row;
    for_each_width(format, rest, [&](const StripKernels& kernels, const DenseStrip& columns) {
      kernels.rows[sizeof(I) / 8](run, columns);
    });
  }
}

void InPlaceRows::multiply(Index first, Index last, const SparseFormat& format,
                           const DenseStrip& strip, std::byte* scratch) const {
  with_index_type(rows_.wide, [&]<class I>(I) {
    if (first < rows_.rows) {
      return long_rows_.for_each_gap(first, last, [&](Index row, Index count) {
        multiply_run(static_cast<const I*>(rows_.starts) + row, count, row - first, format, strip,
                     scratch);
      });
    }
    for (Index item = first; item < last; ++item) {
      const Piece& piece = long_rows_.pieces()[item - rows_.rows];
      const auto start = static_cast<I>(piece.first + rows_.base);
      const I starts[] = {start, static_cast<I>(start + piece.length)};
      multiply_run(starts, 1, item - first, format, strip, scratch);
    }
  });
}

}  // namespace matloom::cpu
