#include <algorithm>
#include <vector>

#include "fuzz/target.hpp"
#include "runtime/dispatch.hpp"

namespace matloom::fuzz {
namespace {

/// Each array is a heap block of its exact size, so that AddressSanitizer sees a step beyond it.
template <class I, class T>
void multiply(Choices& choose) {
  const int rows = choose.between(0, 40), cols = choose.between(0, 12), base = choose.between(0, 1);
  const bool csr = choose.one_in(2), transpose = choose.one_in(3);
  const int entries = choose.between(0, 60) * choose.pick({1, 1, 1, 23});

  // Valid indices that are sorted by row, and then some that are anything.
  std::vector<I> row_data(csr ? rows + 1 : entries), col_indices(entries);
  const int step = choose.between(1, 9);
  for (int i = 0; i < std::ssize(row_data); ++i) {
    row_data[i] = base + (csr ? (i == rows ? entries : std::min(i * step, entries))
                              : std::min(i / step, rows - 1));
  }
  std::vector<T> values(entries);
  for (int i = 0; i < entries; ++i) {
    col_indices[i] = base + i * step % std::max(cols, 1);
    values[i] = static_cast<T>(i % 5 - 1);
  }
  for (int changes = choose.between(0, 6); changes > 0; --changes) {
    std::vector<I>& array = choose.one_in(2) ? row_data : col_indices;
    const std::size_t at = choose.between(0, 255) * array.size() / 256;
    if (!array.empty()) array[at] = static_cast<I>(choose.wild());
  }

  const auto within = [&](const std::vector<I>& indices, int extent) {
    return std::ranges::all_of(indices, [&](I x) { return x >= base && x < base + extent; });
  };
  const bool valid = within(col_indices, cols) &&
                     (csr ? row_data.front() == base && row_data.back() == base + entries &&
                                std::ranges::is_sorted(row_data)
                          : within(row_data, rows));
  const int m = transpose ? cols : rows, k = transpose ? rows : cols,
            n = choose.pick({1, 1, 3, 16});
  const int beta = choose.between(0, 1);
  std::vector<T> b(k * n), c(m * n, 7), expected(m * n, valid ? 7 * beta : 7);
  for (int i = 0; i < k * n; ++i) b[i] = static_cast<T>(i % 7 - 3);
  for (int entry = 0; valid && entry < entries; ++entry) {
    Index row = csr ? std::ranges::upper_bound(row_data, entry + base) - row_data.begin() - 1
                    : row_data[entry] - base;
    Index col = col_indices[entry] - base;
    if (transpose) std::swap(row, col);
    for (int j = 0; j < n; ++j) expected[row * n + j] += values[entry] * b[col * n + j];
  }

  SparseOperand s =
      CooView{rows, cols, entries, row_data.data(), col_indices.data(), values.data(), base};
  if (csr) s.format = SparseOperand::Format::csr;
  const auto backend = choose.backend();
  const bool prepares = choose.one_in(3);
  std::string refusal;
  try {
    const auto prepared = prepares ? backend->prepare(s, nullptr) : nullptr;
    if (prepares) s = prepared->operand();
    s.transpose = transpose;
    dispatch(*backend,
             make_problem(s, View(b.data(), {k, n}), View(c.data(), {m, n}), {.beta = beta}));
  } catch (const Error& error) {
    refusal = error.what();
  }
  const bool reads_indices = prepares || m > 0;
  require(refusal.empty() == (valid || !reads_indices),
          valid ? refusal : "bad indices were accepted");
  require(c == expected, valid ? "C is wrong" : "C was touched before: " + refusal);
}

}  // namespace

void multiply_any_indices(Choices& choose) {
  choose.pick<void (*)(Choices&)>({multiply<std::int32_t, float>, multiply<std::int64_t, double>,
                                   multiply<std::int32_t, std::int32_t>})(choose);
}

}  // namespace matloom::fuzz
