// What the mma kernel needs to know of a format. An engine has:
//   Element, Sum  the types in memory, and of what `Store` takes;
//   Fragment      a lane's share of 16 lines by `depth` steps of K, and how to `load` it;
//   Sums          its share of 16 by 8 sums, and how to `multiply` into them and read a `sum`.
#pragma once

#include "gpu/device/numbers.hpp"
#include "gpu/routes/mma/slab.hpp"
#include "platforms/cuda/ptx/mma.cuh"

namespace matloom::cuda {

/// Where an element stands in a fragment.
struct Spot {
  unsigned line;
  unsigned k;
};

/// `mma` wants a fragment of A with its halves of 8 lines interleaved, and B's one after the other.
template <bool IsA, int Words>
__device__ __forceinline__ Spot spot_of_word(unsigned word, unsigned steps_in_word) {
  const unsigned half = IsA ? word % 2 : word / (Words / 2);
  const unsigned part = IsA ? word / 2 : word % (Words / 2);
  return {8 * half, 4 * steps_in_word * part};
}

/// Calls `visit(sums, a, b)` with the operands of each `mma` of a warp.
template <class Sums, int Down, int Across, class Word, int Words, class Visit>
__device__ __forceinline__ void for_each_mma(Sums (&sums)[Down][2 * Across],
                                             const Word (&a)[Down][Words],
                                             const Word (&b)[Across][Words], Visit visit) {
#pragma unroll
  for (int i = 0; i < Down; ++i) {
#pragma unroll
    for (int j = 0; j < 2 * Across; ++j) visit(sums[i][j], a[i], b[j / 2] + j % 2 * Words / 2);
  }
}

template <class To, class From, int Count, int Words, class Convert>
__device__ __forceinline__ void convert_each(To (&to)[Count][Words],
                                             const From (&from)[Count][Words], Convert convert) {
#pragma unroll
  for (int i = 0; i < Count * Words; ++i) {
    to[i / Words][i % Words] = convert(from[i / Words][i % Words]);
  }
}

/// Fragments that are loaded an element at a time.
template <class T, int Depth>
struct ElementLoads {
  using Element = T;
  using Sum = T;
  using Fragment = T[Depth / 2];
  static constexpr int depth = Depth;

  template <bool IsA>
  static __device__ Spot spot_of_lane(unsigned lane, bool /*across*/) {
    return {lane / 4, lane % 4};
  }

  /// `address(spot)` is that of the element so far from the lane's own spot.
  template <bool IsA, class Address>
  static __device__ void load(Fragment& fragment, bool /*across*/, Address address) {
    struct alignas(sizeof(T)) Whole {
      T value;
    };
#pragma unroll
    for (int i = 0; i < Depth / 2; ++i) {
      fragment[i] =
          reinterpret_cast<const Whole*>(address(spot_of_word<IsA, Depth / 2>(i, 1)))->value;
    }
  }
};

/// Fragments that `ldmatrix` loads. It cannot transpose bytes.
template <class T>
struct MatrixLoads {
  using Element = T;
  using Fragment = std::uint32_t[4];
  static constexpr int depth = 32 / sizeof(T);
  static constexpr bool is_wide = false;

  template <bool IsA>
  static __device__ Spot spot_of_lane(unsigned lane, bool across) {
    const auto [line, k] = spot_of_word<IsA, 4>(lane / 8, 4 / sizeof(T));
    return across ? Spot{line, k + lane % 8} : Spot{line + lane % 8, k};
  }

  template <bool IsA, class Address>
  static __device__ void load(Fragment& fragment, bool across, Address address) {
    load_matrices(fragment, shared_address(address(Spot{0, 0})), across);
  }
};

/// f32 or f64, summed in f64.
template <class T, int Depth>
struct RealEngine : ElementLoads<T, Depth> {
  using Sums = double[4];
  static constexpr bool is_wide = true;

  template <int Down, int Across, int Words>
  static __device__ void multiply(Sums (&sums)[Down][2 * Across], const T (&a)[Down][Words],
                                  const T (&b)[Across][Words], const MmaArguments& /*args*/) {
    double wide_a[Down][Words];
    double wide_b[Across][Words];
    convert_each(wide_a, a, [](T x) { return x; });
    convert_each(wide_b, b, [](T x) { return x; });
    for_each_mma(sums, wide_a, wide_b, [](Sums& to, auto* x, auto* y) { mma<Depth>(to, x, y); });
  }

  static __device__ T sum(const Sums& sums, int i) { return static_cast<T>(sums[i]); }
};

/// c64 or c128, as four real products in f64.
template <class T, int Depth>
struct ComplexEngine : ElementLoads<Complex<T>, Depth> {
  using Sums = Complex<double[4]>;
  static constexpr bool is_wide = true;

  template <int Down, int Across, int Words>
  static __device__ void multiply(Sums (&sums)[Down][2 * Across],
                                  const Complex<T> (&a)[Down][Words],
                                  const Complex<T> (&b)[Across][Words], const MmaArguments& args) {
    Complex<double[Down][Words]> wide_a;
    Complex<double[Across][Words]> wide_b;
    double negated[Across][Words];
    const Product& p = args.product;
    convert_each(wide_a.real, a, [](Complex<T> x) { return x.real; });
    convert_each(wide_b.real, b, [](Complex<T> x) { return x.real; });
    convert_each(wide_a.imag, a, [&](Complex<T> x) { return negate_if(p.conjugate_a, x.imag); });
    convert_each(wide_b.imag, b, [&](Complex<T> x) { return negate_if(p.conjugate_b, x.imag); });
    convert_each(negated, wide_b.imag, [](double x) { return -x; });
    const auto to_real = [](Sums& to, auto* x, auto* y) { mma<Depth>(to.real, x, y); };
    const auto to_imag = [](Sums& to, auto* x, auto* y) { mma<Depth>(to.imag, x, y); };
    for_each_mma(sums, wide_a.real, wide_b.real, to_real);
    for_each_mma(sums, wide_a.real, wide_b.imag, to_imag);
    for_each_mma(sums, wide_a.imag, negated, to_real);
    for_each_mma(sums, wide_a.imag, wide_b.real, to_imag);
  }

  static __device__ Complex<T> sum(const Sums& sums, int i) {
    return {static_cast<T>(sums.real[i]), static_cast<T>(sums.imag[i])};
  }

 private:
  /// In integers, which leaves the f64 units to the products.
  static __device__ double negate_if(bool negates, double x) {
    return __hiloint2double(__double2hiint(x) ^ int{negates} << 31, __double2loint(x));
  }
};

struct Tf32Engine : ElementLoads<float, 8> {
  using Sums = float[4];
  static constexpr bool is_wide = false;

  template <int Down, int Across>
  static __device__ void multiply(Sums (&sums)[Down][2 * Across], const Fragment (&a)[Down],
                                  const Fragment (&b)[Across], const MmaArguments& /*args*/) {
    std::uint32_t rounded_a[Down][4];
    std::uint32_t rounded_b[Across][4];
    convert_each(rounded_a, a, round_to_tf32);
    convert_each(rounded_b, b, round_to_tf32);
    for_each_mma(sums, rounded_a, rounded_b,
                 [](Sums& to, auto* x, auto* y) { mma<float>(to, x, y); });
  }

  static __device__ Sum sum(const Sums& sums, int i) { return sums[i]; }
};

/// f16 or bf16.
template <class T>
struct HalfEngine : MatrixLoads<T> {
  using Sum = float;
  using Sums = float[4];

  template <int Down, int Across>
  static __device__ void multiply(Sums (&sums)[Down][2 * Across], const std::uint32_t (&a)[Down][4],
                                  const std::uint32_t (&b)[Across][4],
                                  const MmaArguments& /*args*/) {
    for_each_mma(sums, a, b, [](Sums& to, auto* x, auto* y) { mma<T>(to, x, y); });
  }

  static __device__ Sum sum(const Sums& sums, int i) { return sums[i]; }
};

struct ByteEngine : MatrixLoads<std::uint8_t> {
  using Sum = std::uint32_t;
  using Sums = Sum[4];

  template <int Down, int Across>
  static __device__ void multiply(Sums (&sums)[Down][2 * Across], const Fragment (&a)[Down],
                                  const Fragment (&b)[Across], const MmaArguments& args) {
    const auto with_signs = [&](auto signed_a, auto signed_b) {
      for_each_mma(sums, a, b, [](Sums& to, auto* x, auto* y) {
        mma<decltype(signed_a)::value, decltype(signed_b)::value>(to, x, y);
      });
    };
    constexpr std::true_type yes;
    constexpr std::false_type no;
    if (args.a.is_signed) {
      args.b.is_signed ? with_signs(yes, yes) : with_signs(yes, no);
    } else {
      args.b.is_signed ? with_signs(no, yes) : with_signs(no, no);
    }
  }

  static __device__ Sum sum(const Sums& sums, int i) { return sums[i]; }
};

}  // namespace matloom::cuda
