// Copies an input of any strides, alignment and type into rows of whole chunks. A thread gathers a
// chunk along the source's closer axis. If that is not the copy's inner axis, a block turns a
// square of them in shared memory.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/convert.cuh"
#include "cuda/kernels/kernels.hpp"
#include "cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// `T` is any type of the size of the copy's elements.
template <class T>
struct alignas(chunk_bytes) Chunk {
  static constexpr int size = chunk_bytes / sizeof(T);
  T at[size];
};

/// `count` elements from element `at` on, with a cast and a change of type. Zeros fill the chunk.
__device__ __noinline__ Bits gather_converted(const RepackArguments& args, const void* source,
                                              Index at, Index stride, int count, int bytes) {
  Bits chunk{};
  for (int i = 0; i < count; ++i) {
    Number x = decode(args.from, fetch(args.from, source, at + i * stride));
    if (args.cast != args.from) x = decode(args.cast, encode(args.cast, x));
    const Bits bits = encode(args.to, x);
    if (bytes == chunk_bytes) return bits;
    const std::uint64_t element = bits.low & ~std::uint64_t{0} >> (64 - 8 * bytes);
    (i * bytes < 8 ? chunk.low : chunk.high) |= element << 8 * (i * bytes % 8);
  }
  return chunk;
}

/// The chunk that starts at element `first` of a run of `length`, which starts at element `run`.
template <class T>
__device__ __forceinline__ Chunk<T> gather(const RepackArguments& args, const void* source,
                                           Index run, Index first, Index length, Index stride) {
  constexpr int size = Chunk<T>::size;
  const int count = length - first < size ? static_cast<int>(length - first) : size;
  const Index at = run + first * stride;
  const T* const from = static_cast<const T*>(source) + at;
  const auto address = reinterpret_cast<std::uintptr_t>(from);
  if (args.from != args.to || args.cast != args.to || address % alignof(T) != 0) {
    return as_bits<Chunk<T>>(gather_converted(args, source, at, stride, count, sizeof(T)));
  }
  if (stride == 1 && count == size && address % chunk_bytes == 0) {
    return as_bits<Chunk<T>>(*reinterpret_cast<const uint4*>(from));
  }
  if (sizeof(T) < 4 && stride == 1 && first > 0 && first + 2 * size <= length) {
    // Away from the run's ends, the five words that cover the chunk hold only its neighbours.
    const auto* const words = reinterpret_cast<const unsigned*>(address - address % 4);
    Chunk<unsigned> shifted;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      shifted.at[i] = __funnelshift_r(words[i], words[i + 1], 8 * (address % 4));
    }
    return as_bits<Chunk<T>>(shifted);
  }
  Chunk<T> chunk{};
#pragma unroll
  for (int i = 0; i < size; ++i) {
    if (i < count) chunk.at[i] = from[i * stride];
  }
  return chunk;
}

template <class T>
__device__ __forceinline__ void put(void* copy, Index at, const Chunk<T>& chunk) {
  *reinterpret_cast<uint4*>(static_cast<T*>(copy) + at) = as_bits<uint4>(chunk);
}

template <class T>
__global__ void __launch_bounds__(repack_threads)
    repack_rows(const __grid_constant__ RepackArguments args, const Operands operands,
                const Index first_block) {
  constexpr int size = Chunk<T>::size;
  admit_next_kernel();
  Index number = (first_block + blockIdx.x) * repack_threads + threadIdx.x;
  if (number < static_cast<Index>(args.bytes / chunk_bytes)) {
    const Index col = take_digit(number, args.pitch / size) * size;
    const Index row = take_digit(number, args.rows);
    const BatchOffset item = locate(args.walk, 0, number);
    if (col < args.cols) {
      put(operands.c, item.c + row * args.pitch + col,
          gather<T>(args, operands.a, item.a + row * args.source.row, col, args.cols,
                    args.source.col));
    }
  }
  // Only another copy can be ahead, and this one does not depend on it.
  wait_for_earlier_kernel();
}

template <class T, int Side = turned_side(sizeof(T))>
__global__ void __launch_bounds__(repack_threads)
    repack_squares(const __grid_constant__ RepackArguments args, const Operands operands,
                   const Index first_block) {
  constexpr int size = Chunk<T>::size;
  constexpr int chunks = Side / size;
  constexpr int rounds = Side * chunks / repack_threads;
  __shared__ Chunk<T> square[Side][chunks];
  // The eight columns that threads read side by side then lie in different banks.
  const auto place = [](int col, int chunk) { return chunk ^ (col / size % 8); };
  admit_next_kernel();
  Index number = first_block + blockIdx.x;
  const Index left = take_digit(number, (args.cols + Side - 1) / Side) * Side;
  const Index top = take_digit(number, (args.rows + Side - 1) / Side) * Side;
  const BatchOffset item = locate(args.walk, 0, number);
  const int thread = static_cast<int>(threadIdx.x);

  Chunk<T> loaded[rounds] = {};
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    const Index col = left + (i * repack_threads + thread) / chunks;
    const Index row = top + thread % chunks * size;
    if (col < args.cols && row < args.rows) {
      loaded[i] = gather<T>(args, operands.a, item.a + col * args.source.col, row, args.rows,
                            args.source.row);
    }
  }
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    const int col = (i * repack_threads + thread) / chunks;
    put(square, (col * chunks + place(col, thread % chunks)) * size, loaded[i]);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    // A warp writes a cache line of each of four rows.
    const int line = (i * repack_threads + thread) / 8;
    const int row = line % Side;
    const int col = (line / Side * 8 + thread % 8) * size;
    Chunk<T> chunk;
#pragma unroll
    for (int j = 0; j < size; ++j)
      chunk.at[j] = square[col + j][place(col, row / size)].at[row % size];
    if (top + row < args.rows && left + col < args.cols) {
      put(operands.c, item.c + (top + row) * args.pitch + left + col, chunk);
    }
  }
  wait_for_earlier_kernel();
}

template <class T>
Kernel repack_kernel(const RepackArguments& args) {
  if (!args.turns) {
    return {reinterpret_cast<const void*>(repack_rows<T>),
            ceil_div(static_cast<Index>(args.bytes / chunk_bytes), repack_threads), repack_threads};
  }
  constexpr int side = turned_side(sizeof(T));
  return {reinterpret_cast<const void*>(repack_squares<T>),
          ceil_div(args.rows, side) * ceil_div(args.cols, side) * args.walk.count(),
          repack_threads};
}

}  // namespace

Kernel kernel_for(const RepackArguments& args) {
  switch (size_of(args.to)) {
    case 1: return repack_kernel<std::uint8_t>(args);
    case 2: return repack_kernel<std::uint16_t>(args);
    case 4: return repack_kernel<std::uint32_t>(args);
    case 8: return repack_kernel<std::uint64_t>(args);
    default: return repack_kernel<Bits>(args);
  }
}

}  // namespace matloom::cuda
