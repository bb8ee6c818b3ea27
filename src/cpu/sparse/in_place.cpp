#include "cpu/sparse/in_place.hpp"

#include <algorithm>

#include "cpu/sparse/shares.hpp"

namespace matloom::cpu {
namespace {

/// Long enough to repay a search and a task, and so that there are at most a few hundred. A row is
/// long if it would fill two. Where a row's bits may not depend on the others, none is cut.
Index piece_length(const SparseProblem& problem) {
  constexpr Index shortest = 2048, most_probes = 256;
  const Index entries = problem.matrix.entries;
  return std::max(shortest, problem.dense.batch_invariant ? entries : entries / most_probes);
}

}  // namespace

Index InPlaceRows::most_pieces(const SparseProblem& problem) {
  const Index whole = problem.matrix.entries / piece_length(problem);
  return whole < 2 ? 0 : whole + whole / 2 + 1;
}

InPlaceRows::InPlaceRows(const SparseProblem& problem, DType type, const Machine& machine)
    : rows_(compress_rows(problem.matrix, machine)),
      values_(row_values(problem.matrix, rows_, problem.dense.a.cast, type, machine)) {
  // Probes that far apart hit every long row, without a pass over all rows.
  const Index length = piece_length(problem);
  for (Index entry = 2 * length, row = 0; entry < rows_.entries; entry += 2 * length) {
    row = first_not(row, rows_.rows, [&](Index x) { return rows_.start(x + 1) <= entry; });
    const bool known = !long_rows_.rows().empty() && long_rows_.rows().back() == row;
    if (!known && rows_.start(row + 1) - rows_.start(row) > 2 * length) {
      long_rows_.add(rows_, row, length);
    }
  }
  long_rows_.finish(rows_, type, *machine.isa);
}

Index InPlaceRows::share_start(Index share, Index shares) const {
  // A row counts as two entries, since its part of C is written even if it has none.
  Index goal =
      cpu::share_start(rows_.entries - long_rows_.entries() + 2 * rows_.rows, share, shares);
  const auto work_before = [&](Index row) { return rows_.start(row) + 2 * row; };
  for (const Index row : long_rows_.rows()) {
    if (work_before(row) < goal) goal += rows_.start(row + 1) - rows_.start(row);
  }
  return first_not(0, rows_.rows, [&](Index row) { return work_before(row) < goal; });
}

void InPlaceRows::multiply(const void* starts, Index rows, Index c_row, const SparseFormat& format,
                           DenseStrip strip) const {
  const RowRun run{starts, rows_.cols, values_.data, rows_.base, rows, rows_.entries};
  strip.c += c_row * strip.c_row;
  for_each_width(format, strip, [&](const StripKernels& kernels, const DenseStrip& part) {
    kernels.rows[rows_.wide ? 1 : 0](run, part);
  });
}

void InPlaceRows::multiply_rows(Index first, Index last, const SparseFormat& format,
                                const DenseStrip& strip) const {
  const std::vector<Index>& skipped = long_rows_.rows();
  auto next = std::ranges::lower_bound(skipped, first);
  for (Index row = first; row < last;) {
    const Index end = next != skipped.end() && *next < last ? *next++ : last;
    const auto* starts = static_cast<const std::byte*>(rows_.starts) + row * (rows_.wide ? 8 : 4);
    if (end > row) multiply(starts, end - row, row - first, format, strip);
    row = end + 1;
  }
}

void InPlaceRows::multiply_pieces(Index share, Index shares, const SparseFormat& format,
                                  const DenseStrip& strip) const {
  const std::vector<Piece>& pieces = long_rows_.pieces();
  const Index last = cpu::share_start(std::ssize(pieces), share + 1, shares);
  for (Index i = cpu::share_start(std::ssize(pieces), share, shares); i < last; ++i) {
    with_index_type(rows_.wide, [&]<class I>(I) {
      const auto start = static_cast<I>(pieces[i].first + rows_.base);
      const I starts[] = {start, static_cast<I>(start + pieces[i].length)};
      multiply(starts, 1, i, format, strip);
    });
  }
}

}  // namespace matloom::cpu
