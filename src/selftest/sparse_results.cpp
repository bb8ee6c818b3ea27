#include "selftest/sparse_results.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "runtime/sparse_results.hpp"

namespace matloom::test {
namespace {

/// Each is a whole number that a double holds.
Values rounded_to(DType type, const Values& exact) {
  std::vector<Number> numbers;
  for (const std::complex<double> x : exact) {
    if (kind_of(type) == Kind::complex) {
      numbers.emplace_back(x);
    } else if (kind_of(type) == Kind::real) {
      numbers.emplace_back(x.real());
    } else {
      numbers.emplace_back(static_cast<Index>(x.real()));
    }
  }
  return exact.empty() ? exact : Array(type, {std::ssize(exact)}).with(numbers).values();
}

std::string difference(const char* name, const Array& array, const Values& expected) {
  const Values found = array.values();
  if (found.size() != expected.size())
    return text("there are ", found.size(), " ", name, ", not ", expected.size());
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  if (wrong == found.end()) return "";
  return text("of the ", array.dtype, " ", name, ", number ", wrong - found.begin(), " is ", *wrong,
              ", not ", *right);
}

}  // namespace

std::vector<std::pair<Index, Index>> places_in(const SparseArray& x) {
  const Values rows = x.row_data.values(), cols = x.col_indices.values();
  const SparseOperand& s = x.operand;
  const auto index = [&](std::complex<double> y) { return static_cast<Index>(y.real()) - s.base; };
  std::vector<std::pair<Index, Index>> places;
  for (Index entry = 0, row = 0; entry < s.entries; ++entry) {
    if (s.format == SparseOperand::Format::coo) row = index(rows[entry]);
    while (s.format == SparseOperand::Format::csr && index(rows[row + 1]) <= entry) ++row;
    const Index col = index(cols[entry]);
    places.push_back(s.transpose ? std::pair(col, row) : std::pair(row, col));
  }
  return places;
}

ResultChecks::Cells ResultChecks::cells_of(const SparseArray& x) {
  const Values values = x.values.values();
  Cells cells;
  for (Index entry = 0; const auto& place : places_in(x)) {
    cells[place] += x.operand.conjugate ? std::conj(values[entry]) : values[entry];
    ++entry;
  }
  return cells;
}

ResultChecks::Cells ResultChecks::product_of(const Cells& a, const Cells& b) {
  Cells c;
  for (const auto& [place, x] : a) {
    const auto [row, k] = place;
    for (auto y = b.lower_bound({k, 0}); y != b.end() && y->first.first == k; ++y)
      c[{row, y->first.second}] += x * y->second;
  }
  return c;
}

SparseArray ResultChecks::banded(DType type, const std::vector<Index>& lengths, Index cols,
                                 Index reach, Fill fill) {
  std::vector<Entry> entries = entries_in_rows(maker_, type, lengths, std::min(reach, cols), fill);
  const Index rows = std::ssize(lengths), room = cols - std::min(reach, cols);
  for (Entry& entry : entries) entry.col += room / rows * entry.row;
  SparseArray x = stored_as(maker_,
                            cols > 1 << 20 ? maker_.pick({Storage::csr, Storage::shuffled_coo})
                                           : maker_.pick(every_storage),
                            type, rows, cols, std::move(entries));
  x.operand.conjugate = maker_.one_in(3);
  return x;
}

std::vector<Index> ResultChecks::lengths(Index rows, Index usual, Index longest) {
  std::vector<Index> all(rows);
  for (Index& length : all) length = maker_.between(0, maker_.one_in(12) ? longest : usual);
  return all;
}

SparseOperand ResultChecks::placed(Mirror& gpu, const SparseArray& x) {
  SparseOperand s = target_.is_gpu() ? gpu.upload(x.operand) : x.operand;
  if (target_.handling == Handling::trusted) s.trusted = may_be_trusted(x.operand);
  if (target_.handling != Handling::prepared) return s;
  return prepared_.emplace_back(backend_.prepare(s, nullptr))->operand();
}

Operand ResultChecks::placed(Mirror& gpu, const Array& x) const {
  return target_.is_gpu() ? gpu.upload(x) : Operand(x);
}

ResultChecks::Csr ResultChecks::multiply(const SparseArray& a, const SparseArray& b, DType type,
                                         const Options& options) {
  Mirror gpu(target_.platform, target_.device);
  const PairProblem problem = make_problem(placed(gpu, a), placed(gpu, b), type, options);
  const auto counted = count_entries(backend_, problem);
  const DType index = index_type_of(problem, counted->entries());
  Csr c{Array(index, {problem.dense.m + 1}), Array(index, {counted->entries()}),
        Array(type, {counted->entries()})};
  const auto data = [&](const Array& x) { return const_cast<void*>(placed(gpu, x).data); };
  counted->fill({index, data(c.starts), data(c.cols), data(c.values)});
  if (target_.is_gpu()) gpu.download();
  return c;
}

std::string ResultChecks::product(const SparseArray& a, const SparseArray& b, DType type,
                                  Index alpha) {
  const Csr c = multiply(a, b, type, {.alpha = alpha});
  Values starts(c.starts.shape[0]), cols, values;
  for (const auto& [place, value] : product_of(cells_of(a), cells_of(b))) {
    starts[place.first + 1] += 1;
    cols.emplace_back(static_cast<double>(place.second));
    values.push_back(static_cast<double>(alpha) * value);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::string fault = difference("row starts", c.starts, starts);
  if (fault.empty()) fault = difference("columns", c.cols, cols);
  return fault.empty() ? difference("values", c.values, rounded_to(type, values)) : fault;
}

/// Runs `run(gpu, values)`, and expects twice the product less the old values.
template <class Run>
std::string ResultChecks::samples(const Cells& product, const SparseArray& pattern, DType type,
                                  Run run) {
  const bool plain = maker_.one_in(2) || type == DType::boolean;
  const Array values = maker_.array(type, {pattern.operand.entries}, {.step = plain ? 1 : 2});
  Values expected = values.values();
  for (Index entry = 0; const auto& place : places_in(pattern)) {
    const std::complex<double> sum = product.contains(place) ? product.at(place) : 0;
    expected[entry] = plain ? sum : 2.0 * sum - expected[entry];
    ++entry;
  }
  Mirror gpu(target_.platform, target_.device);
  const Operand there = placed(gpu, values);
  run(gpu, there, plain ? Options{} : Options{.alpha = 2, .beta = -1});
  if (target_.is_gpu()) gpu.download();
  return difference("samples", values, rounded_to(type, expected));
}

Types ResultChecks::any_types() {
  using enum DType;
  return maker_.pick<Types>({{f32, f32, f32},
                             {f64, f64, f64},
                             {c64, c64, c64},
                             {f32, c128, c128},
                             {i8, i8, i32},
                             {i16, i8, i16},
                             {i64, i64, i64},
                             {boolean, boolean, boolean},
                             {DType::f16, DType::f16, f32},
                             {DType::bf16, DType::bf16, DType::bf16}});
}

std::string ResultChecks::rows_of_any_shape(int round) {
  struct Shape {
    Index m, k, n, a_usual, a_longest, b_usual, b_longest, reach;
  };
  const Shape all[shapes] = {{40, 30, 50, 3, 9, 3, 9, 50},                      // short merges
                             {9, 90, 70, 80, 200, 30, 60, 70},                  // crowded columns
                             {7, 60, 200'000, 70, 90, 40, 300, 60'000},         // several windows
                             {9, 200, 30'000'000, 90, 300, 4, 40, 30'000'000},  // sorting
                             {3000, 20, 2'000'000'000, 1, 2, 2, 9, 2'000'000'000},
                             {5, 300, 40, 300, 300, 30, 40, 40},  // long rows in one window
                             {0, 5, 5, 2, 2, 2, 2, 5},
                             {5, 5, 5, 0, 0, 2, 2, 5},
                             {1, 900, 1, 900, 900, 2, 2, 1}};
  const Shape& x = all[round % shapes];
  const Types types = any_types();
  const SparseArray a = x.m == 0 ? SparseArray(types.a, 0, x.k, {})
                                 : banded(types.a, lengths(x.m, x.a_usual, x.a_longest), x.k, x.k);
  const SparseArray b = banded(types.b, lengths(x.k, x.b_usual, x.b_longest), x.n, x.reach);
  return product(a, b, types.c, types.c == DType::boolean ? 1 : maker_.pick({1, 1, -2, 0}));
}

std::string ResultChecks::into_dense(int round) {
  const Types types = any_types();
  const Index m = maker_.pick({1, 13}), k = maker_.pick({1, 40}), n = maker_.pick({1, 37, 1700});
  const SparseArray a = banded(types.a, lengths(m, 9, round == 0 ? 5000 : 60), k, k);
  const SparseArray b = banded(types.b, lengths(k, 9, 90), n, n);
  const bool plain = maker_.one_in(2) || types.c == DType::boolean;
  const Array c =
      maker_.array(types.c, {m, n}, plain ? Layout{} : maker_.layout(Strides::any, false));
  Values expected = c.values();
  for (std::complex<double>& x : expected) x = plain ? 0 : -x;
  for (const auto& [place, sum] : product_of(cells_of(a), cells_of(b)))
    expected[place.first * n + place.second] += plain ? sum : 2.0 * sum;
  Mirror gpu(target_.platform, target_.device);
  const Operand there = placed(gpu, c);
  dispatch(backend_, make_problem(placed(gpu, a), placed(gpu, b), there,
                                  plain ? Options{} : Options{.alpha = 2, .beta = -1}));
  if (target_.is_gpu()) gpu.download();
  return difference("elements", c, rounded_to(types.c, expected));
}

std::string ResultChecks::sampled_from_dense(int round) {
  const Types types = any_types();
  const Index m = maker_.pick({1, 23}), n = maker_.pick({1, 17});
  const Index k = round == 0 ? 17'000 : maker_.pick({0, 1, 7, 16, 64, 101});
  const SparseArray pattern =
      banded(DType::f32, lengths(round == 0 ? 1 : m, 9, round == 0 ? 9 : 300), n, n);
  const Index rows = outline(pattern.operand).shape[0];
  Array a = maker_.array(types.a, {rows, k},
                         maker_.layout(maker_.pick({Strides::row_major, Strides::any}), true));
  Array b = maker_.array(
      types.b, {k, n},
      maker_.one_in(2) ? Layout{.column_major = true} : maker_.layout(Strides::any, true));
  const Values x = a.values(), y = b.values();
  a.conjugate = maker_.one_in(3);
  b.conjugate = maker_.one_in(3);
  Cells product;
  for (Index i = 0; i < rows * n * k; ++i) {
    const std::complex<double> left = x[i / k / n * k + i % k], right = y[i % k * n + i / k % n];
    product[{i / k / n, i / k % n}] +=
        (a.conjugate ? std::conj(left) : left) * (b.conjugate ? std::conj(right) : right);
  }
  return samples(
      product, pattern, types.c, [&](Mirror& gpu, const Operand& values, const Options& options) {
        const Operand left = placed(gpu, a), right = placed(gpu, b);
        dispatch(backend_, make_problem(left, right, placed(gpu, pattern), values, options));
      });
}

std::string ResultChecks::sampled_from_sparse(int /*round*/) {
  const Types types = any_types();
  const Index m = maker_.pick({1, 23}), n = maker_.pick({1, 17}), k = maker_.pick({1, 20, 400});
  const SparseArray a = banded(types.a, lengths(m, 9, 300), k, k),
                    b = banded(types.b, lengths(k, 4, 30), n, n);
  const SparseArray pattern = banded(DType::i8, lengths(m, 9, 30), n, n);
  return samples(product_of(cells_of(a), cells_of(b)), pattern, types.c,
                 [&](Mirror& gpu, const Operand& values, const Options& options) {
                   dispatch(backend_, make_problem(placed(gpu, a), placed(gpu, b),
                                                   placed(gpu, pattern), values, options));
                 });
}

}  // namespace matloom::test
