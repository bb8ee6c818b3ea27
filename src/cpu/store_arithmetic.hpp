// The arithmetic that the files of the store share.
#pragma once

#include <complex>

#include "cpu/isa/simd_generic.hpp"
#include "cpu/kernels/arithmetic.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

/// The bytes that are finished at a time. A few such arrays stay inside the L1 cache.
inline constexpr Index room_bytes = 4096;

/// The store is compiled once for all CPUs, so it uses the vectors that every CPU has.
struct Baseline : Generic<Baseline> {};

template <class T>
struct MathOf {
  using type = Plain<Baseline, T>;
};
template <class T>
struct MathOf<std::complex<T>> {
  using type = Complex<Baseline, T>;
};

/// Calls `visit` with the type behind one of the six that sums are held in.
template <class Visitor>
void visit_sum(DType type, Visitor visit) {
  switch (type) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::c64: return visit(std::complex<float>{});
    case DType::c128: return visit(std::complex<double>{});
    case DType::i32: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

/// Sets the first `bytes` of `x` to `alpha * x + beta * y`. Both arrays must have room to be padded
/// to whole vectors. `scaling` is a copy, so that the compiler knows that no store changes it.
template <class T>
void scale(std::byte* x, std::byte* y, Index bytes, const Scaling scaling) {
  using Math = typename MathOf<T>::type;
  using V = typename Math::V;
  // Stale bytes in the spare lanes could raise floating-point flags.
  store(x + bytes, V{});
  store(y + bytes, V{});
  Index at = 0;
  const auto scale_vectors = [&]<int Count>(V(&&vectors)[Count]) {
    constexpr Index size = sizeof(V);
    for (; at + (Count - 1) * size < bytes; at += Count * size) {
      MATLOOM_UNROLL
      for (int i = 0; i < Count; ++i) vectors[i] = load<V>(x + at + i * size);
      apply<Math>(vectors, scaling, [&](int i) { return load<V>(y + at + i * size); });
      MATLOOM_UNROLL
      for (int i = 0; i < Count; ++i) store(x + at + i * size, vectors[i]);
    }
  };
  scale_vectors({V{}, V{}, V{}, V{}});
  scale_vectors({V{}});
}

inline void conjugate_all(DType type, std::byte* numbers, Index count) {
  visit_sum(type, [&]<class T>(T) {
    if constexpr (is_complex(dtype_of<T>)) {
      auto* const values = reinterpret_cast<T*>(numbers);
      for (Index i = 0; i < count; ++i) values[i] = std::conj(values[i]);
    }
  });
}

}  // namespace

/// Numbers of the wide type, and the vector that `scale` adds after them.
struct Store::Room {
  alignas(cache_line) std::byte bytes[room_bytes + Baseline::bytes];
};

}  // namespace matloom::cpu
