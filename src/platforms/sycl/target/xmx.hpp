// One instruction of Intel's matrix engine: 8 rows of A times a column of B for each lane, over 32
// bytes of K. It is reached through `joint_matrix`, which also runs on AMX.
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

template <int Bytes>
using Bits = std::conditional_t<Bytes == 1, std::uint8_t,
                                std::conditional_t<Bytes == 2, std::uint16_t, std::uint32_t>>;

/// Element `i` of those that `words` hold one after another.
template <class T>
MATLOOM_INLINE T element(const std::uint32_t* words, unsigned i) {
  constexpr int per_word = 4 / sizeof(T);
  return detail::bit_cast<T>(
      static_cast<Bits<sizeof(T)>>(words[i / per_word] >> i % per_word * 8 * sizeof(T)));
}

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

/// A lane's elements, by number. `joint_matrix_apply` is a loop over these that also writes each
/// one back, which crashes the compiler of the CPU's runtime.
template <class JointMatrix>
MATLOOM_INLINE auto elements_of(JointMatrix& all) {
  return sycl::ext::oneapi::detail::get_wi_data(this_subgroup(), all);
}

// A lane's element `i` is at `lane_place() + place(i)`. Every `run` of them are neighbours along K.

#if defined(MATLOOM_FOR_CPU) && !defined(MATLOOM_ENGINE_MODEL)

// On AMX the compiler chooses the places, so it is asked.

template <class T, use Use>
inline constexpr unsigned run = 1;

template <class T, use Use>
MATLOOM_INLINE Place lane_place() {
  return {0, 0};
}

template <class T, use Use>
MATLOOM_INLINE Place place(unsigned i) {
  Matrix<T, Use> any;
  using Stored = std::conditional_t<Use == use::accumulator || sizeof(T) == 4, int, Named<T>>;
  matrix::joint_matrix_fill(this_subgroup(), any, Stored{});
  const auto [row, col] = elements_of(any)[i].get_coord();
  return {static_cast<unsigned>(row), static_cast<unsigned>(col)};
}

#else

// On a GPU the places are those of cl_intel_subgroup_matrix_multiply_accumulate: a lane has a
// column of B and of the sums, and each row of A is dealt out evenly. Its compiler turns the
// question above into a call, and has no answer for tf32. probe.hpp checks these places on each
// device.

template <class T, use Use>
inline constexpr unsigned run = Use == use::b ? 4 / sizeof(T)
                                              : (Use == use::a ? max(depth<T> / cols, 1) : 1);

template <class T, use Use>
MATLOOM_INLINE Place lane_place() {
  if (Use != use::a) return {0, lane_id()};
  return {lane_id() * run<T, Use> / depth<T>, lane_id() * run<T, Use> % depth<T>};
}

template <class T, use Use>
MATLOOM_INLINE constexpr Place place(unsigned i) {
  if (Use != use::a) return {i, 0};
  return {i / run<T, Use> * (cols * run<T, Use> / depth<T>), i % run<T, Use>};
}

#endif

#ifdef MATLOOM_ENGINE_MODEL

template <class A, class B, class Sum>
MATLOOM_INLINE void multiply(Sum* sums, const std::uint32_t* a, const std::uint32_t* b) {
  // The lanes' registers, side by side, hold A row by row in pieces of this many elements.
  constexpr unsigned piece = max(depth<A> / cols, 1);
#pragma nounroll
  for (unsigned at = 0; at < rows * depth<A>; ++at) {
    const auto own = static_cast<Sum>(element<A>(a, at / (piece * cols) * piece + at % piece));
    const Sum x = sycl::group_broadcast(this_subgroup(), own, at / piece % cols);
    const auto y = static_cast<Sum>(element<B>(b, at % depth<A>));
    Sum& sum = sums[at / depth<A>];
    if constexpr (std::is_integral_v<Sum>) {
      sum += x * y;
    } else {
      sum = sycl::fma(x, y, sum);
    }
  }
}

#else

/// Sets the lane's `Count` elements to those of `words`.
template <class Stored, int Count, class JointMatrix>
MATLOOM_INLINE void fill(JointMatrix& to, const std::uint32_t* words) {
  matrix::joint_matrix_fill(this_subgroup(), to, element<Stored>(words, 0));
#pragma unroll
  for (int i = 0; i < Count; ++i) elements_of(to)[i] = element<Stored>(words, i);
}

template <class A, class B, class Sum>
MATLOOM_INLINE void multiply(Sum* sums, const std::uint32_t* a, const std::uint32_t* b) {
  using Total = std::conditional_t<sizeof(A) == 1, std::int32_t, float>;
  Matrix<A, use::a> x;
  Matrix<B, use::b> y;
  Matrix<A, use::accumulator> z;
  fill<std::conditional_t<sizeof(A) == 4, float, Named<A>>, share<A, use::a>>(x, a);
  fill<std::conditional_t<sizeof(B) == 4, float, Named<B>>, share<B, use::b>>(y, b);
  fill<Total, rows>(z, reinterpret_cast<const std::uint32_t*>(sums));
  matrix::joint_matrix_mad(this_subgroup(), z, x, y, z);
#pragma unroll
  for (int i = 0; i < rows; ++i) sums[i] = static_cast<Sum>(static_cast<Total>(elements_of(z)[i]));
}

#endif

}  // namespace matloom::gpu::MATLOOM_TARGET::xmx
