#include "runtime/sparse_results.hpp"

#include "core/checks.hpp"
#include "core/overlap.hpp"
#include "matloom/matloom.hpp"
#include "runtime/verbose.hpp"

namespace matloom {
namespace {

/// `x` has lines as its rows. Returns the copy that it then reads, if it needs one.
Buffer lay_along_k(const Backend& backend, const SampledProblem& problem, Matrix& x, Index lines) {
  const Problem& p = problem.dense;
  const bool is_read_in_place = x.type == p.arithmetic && x.cast == x.type &&
                                size_of(x.type) >= 4 &&
                                reinterpret_cast<std::uintptr_t>(x.data) % size_of(x.type) == 0;
  const bool suits = x.col == 1 && (x.row == p.k || lines == 1 || is_read_in_place);
  const Index reach = (lines - 1) * std::abs(x.row) + p.k;
  if (suits && !may_overlap_result(as_row(p, problem.pattern.entries),
                                   x.at(x.row < 0 ? lines - 1 : 0, 0), x.type, reach))
    return nullptr;
  Index bytes = 0;
  if (__builtin_mul_overflow(lines, p.k * size_of(x.type), &bytes)) throw std::bad_alloc();
  const Buffer copy = backend.allocate(bytes, p.device, p.stream);
  backend.copy({x.data, copy.get(), x.type, {{lines, x.row, p.k}, {p.k, x.col, 1}}}, p.device,
               p.stream);
  x.data = copy.get();
  x.row = p.k;
  x.col = 1;
  return copy;
}

template <class Input>
void sample(const Input& a, const Input& b, const SparseOperand& pattern, const Output& values,
            const Options& options) {
  dispatch(backend_for(values.device, options.backend),
           make_problem(a, b, pattern, values, options));
}

}  // namespace

void dispatch(const Backend& backend, const PairProblem& problem) {
  if (problem.dense.m == 0 || problem.dense.n == 0) return;
  logged(
      problem.dense.device, [&] { return explain(backend, problem); },
      [&] { backend.multiply_pair(problem); });
}

void dispatch(const Backend& backend, SampledProblem problem) {
  if (problem.pattern.entries == 0) return;
  Problem& p = problem.dense;
  const auto run = [&] {
    if (problem.a || p.k == 0 || p.m == 0 || p.n == 0) return backend.sample(problem);
    Matrix b = p.b.transposed();
    const Buffer copies[] = {lay_along_k(backend, problem, p.a, p.m),
                             lay_along_k(backend, problem, b, p.n)};
    p.b = b.transposed();
    backend.sample(problem);
  };
  logged(
      p.device,
      [&] {
        return Explanation{describe(problem), {"a dot product for each entry"}};
      },
      run);
}

std::unique_ptr<CountedProduct> count_entries(const Backend& backend, const PairProblem& problem) {
  std::unique_ptr<CountedProduct> counted;
  logged(
      problem.dense.device,
      [&] {
        return Explanation{describe(problem), {"counting the result's entries"}};
      },
      [&] { counted = backend.count(problem); });
  return counted;
}

SparseMatrix multiply_into_matrix(const Backend& backend, const PairProblem& problem) {
  const Problem& p = problem.dense;
  auto counted = count_entries(backend, problem);
  SparseOperand c;
  c.format = SparseOperand::Format::csr;
  c.dtype = p.c.type;
  c.rows = p.m;
  c.cols = p.n;
  c.entries = counted->entries();
  c.index_dtype = index_type_of(problem, c.entries);
  c.device = p.device;
  const auto array = [&](Index count, DType type) {
    return backend.allocate(std::max<Index>(count, 1) * size_of(type), p.device, p.stream);
  };
  const Buffer starts = array(p.m + 1, c.index_dtype), cols = array(c.entries, c.index_dtype),
               values = array(c.entries, c.dtype);
  counted->fill({c.index_dtype, starts.get(), cols.get(), values.get()});
  counted.reset();
  c.row_data = starts.get();
  c.col_indices = cols.get();
  c.values = values.get();
  return SparseMatrix(c, p.stream);
}

Explanation explain(const Backend& /*backend*/, const PairProblem& problem) {
  return {describe(problem),
          {"each row sums the rows of B that its entries name; the memory for that is not counted "
           "below"}};
}

void matmul(const SparseOperand& a, const SparseOperand& b, const Output& c,
            const Options& options) {
  dispatch(backend_for(c.device, options.backend), make_problem(a, b, c, options));
}

SparseMatrix sparse_matmul(const SparseOperand& a, const SparseOperand& b, const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  const DType wider = holds(a.dtype, b.dtype) ? a.dtype : b.dtype;
  if (!options.dtype && !holds(wider, a.dtype)) {
    fail(Error::Kind::type, "neither of ", a.dtype, " and ", b.dtype,
         " holds the other: name the result's type as dtype");
  }
  const PairProblem problem = make_problem(a, b, options.dtype.value_or(wider), options);
  return multiply_into_matrix(backend_for(a.device, options.backend), problem);
}

void sampled_matmul(const Operand& a, const Operand& b, const SparseOperand& pattern,
                    const Output& values, const Options& options) {
  sample(a, b, pattern, values, options);
}

void sampled_matmul(const SparseOperand& a, const SparseOperand& b, const SparseOperand& pattern,
                    const Output& values, const Options& options) {
  sample(a, b, pattern, values, options);
}

}  // namespace matloom
