// Eigen as a contender. It picks its kernels when compiled, so this is built once per instruction
// set.
#include <Eigen/Core>
#include <cstdint>

#include "array.hpp"

namespace bench {
namespace {

template <class T, int Order>
auto map(const Array& x) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;
  return Eigen::Map<Matrix, Eigen::Aligned64>(static_cast<T*>(x.data), x.rows(), x.cols());
}

template <class T, class Action>
void with_map(const Array& x, Action action) {
  if (x.row_major()) {
    action(map<T, Eigen::RowMajor>(x));
  } else {
    action(map<T, Eigen::ColMajor>(x));
  }
}

template <class T>
void product(const Array& a, const Array& b, const Array& c) {
  with_map<T>(a, [&](const auto& left) {
    with_map<T>(b, [&](const auto& right) { map<T, Eigen::ColMajor>(c).noalias() = left * right; });
  });
}

}  // namespace

/// Unpadded matrices of one type, C column-major.
BENCH_EXPORT void multiply(const Array* a, const Array* b, const Array* c) {
  switch (c->type()) {
    case matloom::DType::f32: return product<float>(*a, *b, *c);
    case matloom::DType::f64: return product<double>(*a, *b, *c);
    case matloom::DType::i32: return product<std::int32_t>(*a, *b, *c);
    case matloom::DType::i64: return product<std::int64_t>(*a, *b, *c);
    default: return;
  }
}

BENCH_EXPORT void set_threads(int count) { Eigen::setNbThreads(count); }

BENCH_EXPORT const char* describe() { return BENCH_EIGEN_VERSION; }

}  // namespace bench
