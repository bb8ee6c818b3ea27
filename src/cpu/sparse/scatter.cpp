#include "cpu/sparse/scatter.hpp"

#include <complex>
#include <random>
#include <vector>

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

/// `std::complex` would try to recover infinities from NaN, which the other kernels do not.
template <class T>
std::complex<T> times(std::complex<T> x, std::complex<T> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

template <class T>
std::complex<T> times(T x, std::complex<T> y) {
  return {x * y.real(), x * y.imag()};
}

/// The fewest entries between two cuts, and a bound on the most.
constexpr std::uint64_t least_gap = 512;
constexpr Index most_gap = 3 * least_gap;

/// A real matrix stays real beside a complex vector.
DType value_type(const Problem& p) {
  return is_complex(p.a.cast) ? p.arithmetic : component_of(p.arithmetic);
}

/// How many of the matrix's values are converted at a time, and how many of the vector's at first.
Index converted_values(const Problem& p) { return reads_as(p.a, value_type(p)) ? 0 : most_gap; }
Index converted_elements(const Problem& p) {
  return reads_as(p.b, p.arithmetic) ? 0 : p.b.row == 0 ? 1 : p.k;
}

/// Keeps the chains of additions short, although no row's length is known. About once in 1024
/// entries it sets aside the sum of the current entry's row as a piece, and restarts that sum from
/// zero. A row is therefore cut about once in 1024 of its own entries. The gaps follow a fixed
/// pseudo-random sequence, so no regular pattern in the matrix can escape the cuts, and the bits
/// are the same on every call.
template <class T>
class Cuts {
 public:
  explicit Cuts(Index entries) { pieces_.reserve(entries / least_gap); }

  /// How many entries come before the next cut.
  [[nodiscard]] std::uint64_t next() const { return next_; }

  void cut(T& sum) {
    pieces_.emplace_back(&sum, sum);
    sum = {};
    next_ += least_gap + gaps_() % (2 * least_gap);
    if (pieces_.size() % (Watch::alert_steps / (2 * least_gap)) == 0) Watch::stay_alert();
  }

  /// Adds the pieces back to their rows. That makes chains too, which are cut in the same way.
  void give_back() const {
    if (pieces_.empty()) return;
    Cuts again(std::ssize(pieces_));
    std::uint64_t done = 0;
    for (const auto& [sum, piece] : pieces_) {
      *sum += piece;
      if (++done == again.next()) again.cut(*sum);
    }
    again.give_back();
  }

 private:
  std::minstd_rand gaps_;
  std::uint64_t next_ = least_gap;
  std::vector<std::pair<T*, T>> pieces_;
};

/// False at the first bad index. `values_of(first, last)` gives those entries' values.
template <class I, class T, class Values>
bool scatter(const SparseOperand& s, Values values_of, const Matrix& b, T* sums, Cuts<T>& cuts) {
  const auto* const steps = static_cast<const I*>(s.row_data);
  const auto* const rows = static_cast<const I*>(s.col_indices);
  decltype(values_of(0, 0)) values = nullptr;
  std::uint64_t first = 0;  // the entry at which `values` start
  const auto* const vector = reinterpret_cast<const T*>(b.data);
  const auto entries = static_cast<std::uint64_t>(s.entries);
  const Index stride = b.row;
  // Without a sign, an index below the base is above any extent.
  const auto place = [base = static_cast<std::uint64_t>(s.base)](I index) {
    return static_cast<std::uint64_t>(index) - base;
  };
  const auto add = [&, count = static_cast<std::uint64_t>(s.cols)](std::uint64_t entry, T x) {
    const std::uint64_t row = place(rows[entry]);
    if (row >= count) [[unlikely]]
      return false;
    sums[row] += times(values[entry - first], x);
    return true;
  };
  const auto step_count = static_cast<std::uint64_t>(s.rows);
  const bool coo = s.format == SparseOperand::Format::coo;
  std::uint64_t entry = 0, step = 0;
  const auto add_coo = [&](std::uint64_t stop) {
    for (; entry < stop; ++entry) {
      step = place(steps[entry]);
      if (step >= step_count || !add(entry, vector[static_cast<Index>(step) * stride]))
        return false;
    }
    return true;
  };
  // If a column goes on beyond `stop`, `step` stays at it, so that the next call continues it.
  const auto add_csc = [&](std::uint64_t stop) {
    for (; step < step_count; ++step) {
      const std::uint64_t end = place(steps[step + 1]);
      if (end < entry) return false;
      const T x = vector[static_cast<Index>(step) * stride];
      if (end > stop) [[unlikely]] {
        while (entry < stop && add(entry, x)) ++entry;
        break;
      }
      for (; entry < end; ++entry) {
        if (!add(entry, x)) return false;
      }
    }
    return entry == stop;
  };
  if (!coo && place(steps[0]) != 0) return false;
  while (true) {
    const std::uint64_t stop = std::min(cuts.next(), entries);
    first = entry;
    values = values_of(static_cast<Index>(first), static_cast<Index>(stop));
    if (!(coo ? add_coo(stop) : add_csc(stop))) return false;
    if (stop == entries) return coo || step == step_count;
    cuts.cut(sums[place(rows[entry - 1])]);
  }
}

}  // namespace

bool scatters(const SparseProblem& problem) {
  const Problem& p = problem.dense;
  const bool has_floats = std::max(kind_of(p.a.cast), kind_of(p.b.cast)) >= Kind::real;
  return problem.matrix.transpose && problem.matrix.prepared == nullptr && p.n == 1 && p.k != 0 &&
         p.batch.empty() && !p.batch_invariant && has_floats && !p.a.conjugate && !p.b.conjugate;
}

void multiply_scattering(const SparseProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const Memory memory = allocate_array(p.m, size_of(p.arithmetic));
  const Memory values = allocate_array(converted_values(p), size_of(value_type(p)));
  const Memory elements = allocate_array(converted_elements(p), size_of(p.arithmetic));
  Matrix b = p.b;
  if (elements) {
    Converter(*machine.isa, b.type, b.cast, p.arithmetic)(b.data, b.row, elements.get(), 1,
                                                          converted_elements(p));
    b = {elements.get(), b.row == 0 ? 0 : 1, 1, p.arithmetic, p.arithmetic, false};
  }
  const Converter convert(*machine.isa, p.a.type, p.a.cast, value_type(p));
  const auto run = [&]<class T, class Value>(T zero, Value) {
    const auto values_of = [&](Index first, Index last) {
      const auto* stored =
          static_cast<const std::byte*>(problem.matrix.values) + first * size_of(p.a.type);
      if (values && last > first) convert(stored, 1, values.get(), 1, last - first);
      return reinterpret_cast<const Value*>(values ? values.get() : stored);
    };
    auto* const sums = reinterpret_cast<T*>(memory.get());
    std::fill_n(sums, p.m, zero);
    Cuts<T> cuts(problem.matrix.entries);
    const auto add_all = [&]<class I>(I) {
      return scatter<I>(problem.matrix, values_of, b, sums, cuts);
    };
    if (!with_index_type(problem.matrix.index_dtype == DType::i64, add_all)) {
      refuse_indices(problem.matrix, machine);
    }
    cuts.give_back();
  };
  const auto in_precision = [&]<class Real>(Real real) {
    const std::complex<Real> complex;
    if (!is_complex(p.arithmetic)) return run(real, real);
    is_complex(p.a.cast) ? run(complex, complex) : run(complex, real);
  };
  component_of(p.arithmetic) == DType::f32 ? in_precision(float{}) : in_precision(double{});
  Store(*machine.isa, p, p.arithmetic).write(memory.get(), 1, {p.c, 0}, {0, 0, p.m, 1});
}

PlanSummary summarize_scattering(const SparseProblem& problem) {
  const Problem& p = problem.dense;
  const Index cut_bytes = std::max(16, 8 + size_of(p.arithmetic));
  const Index cuts = problem.matrix.entries / static_cast<Index>(least_gap - 1);  // of all levels
  const Index converted = array_size(converted_values(p) * size_of(value_type(p))) +
                          array_size(converted_elements(p) * size_of(p.arithmetic));
  return {text(p.arithmetic, " sparse columns, scattered, 1 thread"),
          static_cast<std::size_t>(array_size(p.m * size_of(p.arithmetic)) + cuts * cut_bytes +
                                   converted)};
}

}  // namespace matloom::cpu
