#include "cpu/sparse/scatter.hpp"

#include <complex>

#include "core/fail.hpp"
#include "cpu/sparse/rows.hpp"
#include "cpu/store.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

template <class T>
T times(T x, T y) {
  return x * y;
}

/// Without the library's recovery of infinities, which the other kernels lack too.
template <class T>
std::complex<T> times(std::complex<T> x, std::complex<T> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

/// False at the first bad index.
template <class T, class I>
bool scatter(const SparseOperand& s, const Matrix& b, T* __restrict sums) {
  const auto* const steps = static_cast<const I*>(s.row_data);
  const auto* const rows = static_cast<const I*>(s.col_indices);
  const auto* const values = static_cast<const T*>(s.values);
  const auto* const vector = reinterpret_cast<const T*>(b.data);
  const Index entries = s.entries;
  const Index stride = b.row;
  // Without a sign, an index below the base is above any extent.
  const auto place = [base = static_cast<std::uint64_t>(s.base)](I index) {
    return static_cast<std::uint64_t>(index) - base;
  };
  const auto add = [&, count = static_cast<std::uint64_t>(s.cols)](std::uint64_t entry, T x) {
    const std::uint64_t row = place(rows[entry]);
    if (row >= count) [[unlikely]]
      return false;
    sums[row] += times(values[entry], x);
    return true;
  };
  if (s.format == SparseOperand::Format::coo) {
    for (Index entry = 0; entry < entries; ++entry) {
      Watch::stay_alert(entry);
      const std::uint64_t step = place(steps[entry]);
      if (step >= static_cast<std::uint64_t>(s.rows) ||
          !add(entry, vector[static_cast<Index>(step) * stride]))
        return false;
    }
    return true;
  }
  if (place(steps[0]) != 0) return false;
  std::uint64_t entry = 0;
  for (Index step = 0; step < s.rows; ++step) {
    const std::uint64_t end = place(steps[step + 1]);
    if (end < entry || end > static_cast<std::uint64_t>(entries)) return false;
    const T x = vector[step * stride];
    if ((entry ^ end) >= Watch::alert_steps) Watch::stay_alert();
    for (; entry < end; ++entry) {
      if (!add(entry, x)) return false;
    }
  }
  return entry == static_cast<std::uint64_t>(entries);
}

}  // namespace

bool scatters(const SparseProblem& problem) {
  const Problem& p = problem.dense;
  const auto is_plain = [&](const Matrix& x) { return reads_as(x, p.arithmetic) && !x.conjugate; };
  return problem.matrix.transpose && problem.matrix.prepared == nullptr && p.n == 1 && p.k != 0 &&
         p.batch.empty() && !p.batch_invariant && kind_of(p.arithmetic) >= Kind::real &&
         is_plain(p.a) && is_plain(p.b);
}

void multiply_scattering(const SparseProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const Memory memory = allocate_array(p.m, size_of(p.arithmetic));
  const auto run = [&]<class T>(T zero) {
    auto* const sums = reinterpret_cast<T*>(memory.get());
    std::fill_n(sums, p.m, zero);
    const auto add_all = [&]<class I>(I) { return scatter<T, I>(problem.matrix, p.b, sums); };
    if (!with_index_type(problem.matrix.index_dtype == DType::i64, add_all)) {
      refuse_indices(problem.matrix, machine);
    }
  };
  switch (p.arithmetic) {
    case DType::f32: run(float{}); break;
    case DType::f64: run(double{}); break;
    case DType::c64: run(std::complex<float>{}); break;
    default: run(std::complex<double>{});
  }
  Store(*machine.isa, p, p.arithmetic).write(memory.get(), 1, p.c, {0, 0, p.m, 1});
}

Route scattering_route(const SparseProblem& problem) {
  const Problem& p = problem.dense;
  return {text(p.arithmetic, " sparse columns, scattered, 1 thread"),
          static_cast<std::size_t>(array_size(p.m * size_of(p.arithmetic)))};
}

}  // namespace matloom::cpu
