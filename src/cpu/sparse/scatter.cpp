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

/// The fewest entries between two cuts.
constexpr std::uint64_t least_gap = 512;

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

/// False at the first bad index.
template <class T, class I>
bool scatter(const SparseOperand& s, const Matrix& b, T* sums, Cuts<T>& cuts) {
  const auto* const steps = static_cast<const I*>(s.row_data);
  const auto* const rows = static_cast<const I*>(s.col_indices);
  const auto* const values = static_cast<const T*>(s.values);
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
    sums[row] += times(values[entry], x);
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
    if (!(coo ? add_coo(stop) : add_csc(stop))) return false;
    if (stop == entries) return coo || step == step_count;
    cuts.cut(sums[place(rows[entry - 1])]);
  }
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
    Cuts<T> cuts(problem.matrix.entries);
    const auto add_all = [&]<class I>(I) { return scatter<T, I>(problem.matrix, p.b, sums, cuts); };
    if (!with_index_type(problem.matrix.index_dtype == DType::i64, add_all)) {
      refuse_indices(problem.matrix, machine);
    }
    cuts.give_back();
  };
  switch (p.arithmetic) {
    case DType::f32: run(float{}); break;
    case DType::f64: run(double{}); break;
    case DType::c64: run(std::complex<float>{}); break;
    default: run(std::complex<double>{});
  }
  Store(*machine.isa, p, p.arithmetic).write(memory.get(), 1, p.c, {0, 0, p.m, 1});
}

PlanSummary summarize_scattering(const SparseProblem& problem) {
  const Problem& p = problem.dense;
  const Index cut_bytes = std::max(16, 8 + size_of(p.arithmetic));
  const Index cuts = problem.matrix.entries / static_cast<Index>(least_gap - 1);  // of all levels
  return {text(p.arithmetic, " sparse columns, scattered, 1 thread"),
          static_cast<std::size_t>(array_size(p.m * size_of(p.arithmetic)) + cuts * cut_bytes)};
}

}  // namespace matloom::cpu
