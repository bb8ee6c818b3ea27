// One instruction of Intel's matrix engine: 8 rows of A times a column of B for each lane, over 32
// bytes of K. `joint_matrix` does not say which lane holds which element, so a kernel asks.
//
// With MATLOOM_ENGINE_MODEL the lanes do the same by shuffles. That lets the mma route run on a CPU
// that lacks the instruction, where it serves only to check the kernel.
#pragma once

namespace matloom::gpu::MATLOOM_TARGET::xmx {

namespace matrix = extension::matrix;
using matrix::use;

inline constexpr int rows = 8;
inline constexpr int cols = subgroup_lanes;
template <class T>
inline constexpr int depth = 32 / sizeof(T);

/// The row and the column of an element.
struct Place {
  unsigned row;
  unsigned col;
};

/// The elements that a lane holds of an operand of type `T`, or of the sums.
template <class T, use Use>
inline constexpr int share = (Use == use::b ? cols : rows) *
                             (Use == use::accumulator ? cols : depth<T>) / subgroup_lanes;

/// Element `i` of those that `words` hold one after another.
template <class T>
MATLOOM_INLINE T element(const std::uint32_t* words, unsigned i) {
  using Bits = std::conditional_t<sizeof(T) == 1, std::uint8_t,
                                  std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>>;
  constexpr int per_word = 4 / sizeof(T);
  return detail::bit_cast<T>(
      static_cast<Bits>(words[i / per_word] >> i % per_word * 8 * sizeof(T)));
}

#ifdef MATLOOM_ENGINE_MODEL

// Unrolled, the model takes the CPU's runtime a minute to compile.
#define MATLOOM_XMX_UNROLL _Pragma("nounroll")

template <class T, use Use>
MATLOOM_INLINE void find_places(Place* places) {
  MATLOOM_XMX_UNROLL
  for (unsigned i = 0; i < share<T, Use>; ++i) {
    constexpr unsigned width = Use == use::a ? depth<T> : cols;
    const unsigned place = i * subgroup_lanes + lane_id();
    places[i] = {place / width, place % width};
  }
}

template <class A, class B, class Sum>
MATLOOM_INLINE void multiply(Sum* sums, const std::uint32_t* a, const std::uint32_t* b) {
  MATLOOM_XMX_UNROLL
  for (unsigned place = 0; place < rows * depth<A>; ++place) {
    const auto own = static_cast<Sum>(element<A>(a, place / cols));
    const Sum x = sycl::group_broadcast(this_subgroup(), own, place % cols);
    const auto y = static_cast<Sum>(element<B>(b, place % depth<A>));
    Sum& sum = sums[place / depth<A>];
    if constexpr (std::is_integral_v<Sum>) {
      sum += x * y;
    } else {
      sum = sycl::fma(x, y, sum);
    }
  }
}

#else

#define MATLOOM_XMX_UNROLL _Pragma("unroll")

/// SYCL's name for one of our types.
template <class T>
using Named = std::conditional_t<
    std::is_same_v<T, f16>, sycl::half,
    std::conditional_t<std::is_same_v<T, bf16>, sycl::ext::oneapi::bfloat16,
                       std::conditional_t<std::is_same_v<T, float>, matrix::precision::tf32, T>>>;

template <class T, use Use>
using Matrix = std::conditional_t<
    Use == use::accumulator,
    matrix::joint_matrix<sycl::sub_group, std::conditional_t<sizeof(T) == 1, std::int32_t, float>,
                         Use, rows, cols>,
    matrix::joint_matrix<sycl::sub_group, Named<T>, Use, Use == use::a ? rows : depth<T>,
                         Use == use::a ? depth<T> : cols, matrix::layout::row_major>>;

template <class T, use Use>
MATLOOM_INLINE void find_places(Place* places) {
  Matrix<T, Use> any;
  matrix::joint_matrix_fill(this_subgroup(), any, 0);
  int i = 0;
  sycl::ext::intel::experimental::matrix::joint_matrix_apply(
      this_subgroup(), any, [&](auto& /*element*/, unsigned row, unsigned col) {
        places[i++] = {row, col};
      });
}

/// Sets the lane's elements to those of `words`, in the order of `find_places`.
template <class JointMatrix>
MATLOOM_INLINE void fill(JointMatrix& to, const std::uint32_t* words) {
  matrix::joint_matrix_fill(this_subgroup(), to, 0);
  int i = 0;
  matrix::joint_matrix_apply(this_subgroup(), to,
                             [&]<class T>(T& x) { x = element<T>(words, i++); });
}

template <class A, class B, class Sum>
MATLOOM_INLINE void multiply(Sum* sums, const std::uint32_t* a, const std::uint32_t* b) {
  Matrix<A, use::a> x;
  Matrix<B, use::b> y;
  Matrix<A, use::accumulator> z;
  fill(x, a);
  fill(y, b);
  fill(z, reinterpret_cast<const std::uint32_t*>(sums));
  matrix::joint_matrix_mad(this_subgroup(), z, x, y, z);
  matrix::joint_matrix_apply(this_subgroup(), z,
                             [&](auto& sum) { *sums++ = static_cast<Sum>(sum); });
}

#endif

}  // namespace matloom::gpu::MATLOOM_TARGET::xmx
