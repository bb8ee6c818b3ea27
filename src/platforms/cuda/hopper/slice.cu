// Cuts f32 lines into f16 slices; see plan_split.hpp. A block reads its lines twice: for the
// range of their magnitudes, and then backwards, while the caches still hold the end, to slice
// them.
#include "gpu/device/common.hpp"
#include "gpu/device/intrinsics.hpp"
#include "gpu/device/numbers.hpp"
#include "platforms/cuda/hopper/launch.hpp"

namespace matloom::gpu::cuda {
namespace {

/// A line's largest element is scaled to this exponent, the last at which f16 cannot overflow. The
/// smallest must stay a normal f16, and the scale a normal f32.
constexpr int top_exponent = 14;
constexpr int widest_range = top_exponent + 14;
constexpr int bias = 127;
constexpr int fraction_bits = 23;

constexpr int quad = 4;
/// Loads that a thread has in flight.
constexpr int depth = 4;
/// Across K a block takes a cache line's worth of lines, so there are few blocks, and each is
/// large.
template <bool Across>
constexpr int block_lines = Across ? 32 : 1;
template <bool Across>
constexpr int block_threads = Across ? 1024 : 256;

/// The range of a line's magnitudes, as their bits. `least` is one less than the smallest, so that
/// a zero wraps round and never counts.
struct Range {
  unsigned most = 0;
  unsigned least = ~0U;

  __device__ void add(float x) {
    const unsigned bits = __float_as_uint(fabsf(x));
    most = max(most, bits);
    least = min(least, bits - 1);
  }

  [[nodiscard]] __device__ int exponent() const {
    if (most == 0) return 0;
    const int high = static_cast<int>(most >> fraction_bits);
    const int low = static_cast<int>((least + 1) >> fraction_bits);
    const bool fits =
        high <= 2 * bias && high > top_exponent && low > 0 && high - low <= widest_range;
    return fits ? high - bias - top_exponent : unsliced;
  }
};

struct alignas(chunk_bytes) Quad {
  float at[quad];
};

__device__ __forceinline__ Quad load_quad(const RepackArguments& copy, const float* matrix,
                                          Index row, Index col) {
  Quad x{};
  if (row >= copy.rows || col >= copy.cols) return x;
  const float* const from = matrix + row * copy.source.row + col * copy.source.col;
  if (copy.source.col == 1 && col + quad <= copy.cols &&
      reinterpret_cast<std::uintptr_t>(from) % chunk_bytes == 0) {
    return detail::bit_cast<Quad>(__ldg(reinterpret_cast<const float4*>(from)));
  }
#pragma unroll
  for (int i = 0; i < quad; ++i) {
    if (col + i < copy.cols) x.at[i] = __ldg(from + i * copy.source.col);
  }
  return x;
}

__device__ __forceinline__ void store_slices(f16* high, f16* low, Quad x) {
  std::uint32_t highs[2];
  std::uint32_t lows[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    highs[i] = narrow_pair<f16>(x.at[2 * i], x.at[2 * i + 1]);
    const auto rest = [&](int half) {
      const auto kept = detail::bit_cast<f16>(static_cast<std::uint16_t>(highs[i] >> 16 * half));
      return (x.at[2 * i + half] - widen(kept)) * low_scale;
    };
    lows[i] = narrow_pair<f16>(rest(0), rest(1));
  }
  *reinterpret_cast<uint2*>(high) = {highs[0], highs[1]};
  *reinterpret_cast<uint2*>(low) = {lows[0], lows[1]};
}

template <bool Across>
__global__ void __launch_bounds__(block_threads<Across>)
    slice_lines(const __grid_constant__ SliceArguments args, const Operands operands,
                const Index first_block) {
  constexpr int lines = block_lines<Across>;
  constexpr int own = Across ? quad : 1;  // lines of a thread
  constexpr int beside = lines / own;     // threads with different lines
  constexpr int k_step = block_threads<Across> / beside * (quad / own);
  __shared__ unsigned most[lines];
  __shared__ unsigned least[lines];
  admit_next_kernel();
  const RepackArguments& copy = args.copy;
  const int thread = static_cast<int>(threadIdx.x);
  if (thread < lines) {
    most[thread] = Range{}.most;
    least[thread] = Range{}.least;
  }
  __syncthreads();

  Index item = first_block + blockIdx.x;
  const Index line_count = Across ? copy.cols : copy.rows;
  const Index k_count = Across ? copy.rows : copy.cols;
  const int first_own = thread % beside * own;
  const Index line = take_digit(item, (line_count + lines - 1) / lines) * lines + first_own;
  const WalkOffset at = locate(copy.walk, 0, item);
  const float* const matrix = static_cast<const float*>(operands.a) + at.a;
  const auto load = [&](Index k, Quad(&quads)[depth]) {
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      quads[i] = Across ? load_quad(copy, matrix, k + i * k_step, line)
                        : load_quad(copy, matrix, line, k + i * k_step);
    }
  };

  Range ranges[own];
  Index k = thread / beside * (quad / own);
  for (; k < k_count; k += depth * k_step) {
    Quad quads[depth];
    load(k, quads);
#pragma unroll
    for (int i = 0; i < depth * quad; ++i) ranges[i % own].add(quads[i / quad].at[i % quad]);
  }
#pragma unroll
  for (int i = 0; i < own; ++i) {
    Range& range = ranges[i];
#pragma unroll
    for (int distance = beside; distance < 32; distance *= 2) {
      range = {max(range.most, __shfl_xor_sync(~0U, range.most, distance)),
               min(range.least, __shfl_xor_sync(~0U, range.least, distance))};
    }
    if (thread % 32 < beside) {
      atomicMax(&most[first_own + i], range.most);
      atomicMin(&least[first_own + i], range.least);
    }
  }
  __syncthreads();

  auto* const exponents = offset_by(static_cast<std::int16_t*>(operands.c), args.exponent_start);
  float scales[own];
#pragma unroll
  for (int i = 0; i < own; ++i) {
    const int exponent = Range{most[first_own + i], least[first_own + i]}.exponent();
    if (thread < beside) exponents[item * args.exponent_pitch + line + i] = exponent;
    scales[i] = exponent == unsliced ? 0 : __int_as_float((bias - exponent) << fraction_bits);
  }
  f16* const high = static_cast<f16*>(operands.c) + 2 * at.c;
  f16* const low = high + copy.rows * copy.pitch;
  for (k -= depth * k_step; k >= 0 && line < line_count; k -= depth * k_step) {
    Quad quads[depth];
    load(k, quads);
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const Index step = k + i * k_step;
      const Index place = Across ? step * copy.pitch + line : line * copy.pitch + step;
#pragma unroll
      for (int j = 0; j < quad; ++j) quads[i].at[j] *= scales[j % own];
      if (step < k_count) store_slices(high + place, low + place, quads[i]);
    }
  }
  // Only the other input's slices can be ahead, and these do not depend on them.
  wait_for_earlier_kernel();
}

template <bool Across>
Kernel slice_kernel(const RepackArguments& copy) {
  return {reinterpret_cast<const void*>(slice_lines<Across>),
          ceil_div(Across ? copy.cols : copy.rows, block_lines<Across>) * copy.items,
          block_threads<Across>};
}

}  // namespace

Kernel kernel_for(const SliceArguments& args) {
  return args.across ? slice_kernel<true>(args.copy) : slice_kernel<false>(args.copy);
}

}  // namespace matloom::gpu::cuda
