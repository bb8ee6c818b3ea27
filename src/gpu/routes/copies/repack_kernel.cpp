// Copies an input of any strides, alignment and type into rows of whole chunks. A thread gathers a
// chunk along the axis that has the smaller stride in the source. If that is not the copy's inner
// axis, a block transposes a square of them in shared memory.
#include "gpu/device/common.hpp"
#include "gpu/device/convert.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// The elements in a chunk. `T` is any type of the size of the copy's elements.
template <class T>
constexpr int chunk_size = chunk_bytes / sizeof(T);
template <class T>
using ChunkOf = Pack<T, chunk_size<T>>;

/// `count` elements from element `at` on, with a cast and a change of type. Zeros fill the chunk.
MATLOOM_OUTLINE Bits gather_converted(const RepackArguments& args, const void* source, Index at,
                                      Index stride, int count, int bytes) {
  Bits chunk{};
  for (int i = 0; i < count; ++i) {
    const Bits bits =
        convert(args.from, args.cast, args.to, fetch(args.from, source, at + i * stride));
    if (bytes == chunk_bytes) return bits;
    const std::uint64_t element = bits.low & ~std::uint64_t{0} >> (64 - 8 * bytes);
    (i * bytes < 8 ? chunk.low : chunk.high) |= element << 8 * (i * bytes % 8);
  }
  return chunk;
}

/// The chunk that starts at element `first` of a run of `length`, which starts at element `run`.
template <class T>
MATLOOM_INLINE ChunkOf<T> gather(const RepackArguments& args, const void* source, Index run,
                                 Index first, Index length, Index stride) {
  constexpr int size = chunk_size<T>;
  const int count = length - first < size ? static_cast<int>(length - first) : size;
  const Index at = run + first * stride;
  const T* const from = static_cast<const T*>(source) + at;
  const auto address = reinterpret_cast<std::uintptr_t>(from);
  if (args.from != args.to || args.cast != args.to || address % alignof(T) != 0) {
    return detail::bit_cast<ChunkOf<T>>(
        gather_converted(args, source, at, stride, count, sizeof(T)));
  }
  if (stride == 1 && count == size && address % chunk_bytes == 0) {
    return detail::bit_cast<ChunkOf<T>>(*reinterpret_cast<const Chunk*>(from));
  }
  ChunkOf<T> chunk{};
#pragma unroll
  for (int i = 0; i < size; ++i) {
    if (i < count) chunk.at[i] = from[i * stride];
  }
  return chunk;
}

template <class T>
MATLOOM_INLINE void put_chunk(void* copy, Index at, const ChunkOf<T>& chunk) {
  *reinterpret_cast<Chunk*>(static_cast<T*>(copy) + at) = detail::bit_cast<Chunk>(chunk);
}

/// The chunk at `from`, out of the five aligned words that cover it.
template <class T>
MATLOOM_INLINE ChunkOf<T> load_skewed(const T* from) {
  const auto address = reinterpret_cast<std::uintptr_t>(from);
  const auto* const words =
      reinterpret_cast<const unsigned*>(reinterpret_cast<const char*>(from) - address % 4);
  ChunkOf<unsigned> shifted;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    shifted.at[i] =
        bits_from(load_constant(words + i), load_constant(words + i + 1), 8 * (address % 4));
  }
  return detail::bit_cast<ChunkOf<T>>(shifted);
}

/// A thread's chunks lie one below the other, so that it finds its place once for them all.
constexpr int rows_per_thread = 4;

template <class T>
MATLOOM_KERNEL(repack_threads)
repack_rows(const MATLOOM_IN_PLACE Given<RepackArguments> args, const Operands operands,
            const Index first_block) {
  constexpr int size = chunk_size<T>;
  admit_next_kernel();
  Index number = (first_block + block_id()) * repack_threads + thread_id();
  const Index col = take_digit(number, args.pitch / size) * size;
  const Index top =
      take_digit(number, (args.rows + rows_per_thread - 1) / rows_per_thread) * rows_per_thread;
  if (number < args.items && col < args.cols) {
    const WalkOffset item = locate(args.walk, 0, number);
    const Index run = item.a + top * args.source.row;
    const Index to = item.c + top * args.pitch + col;
    // `load_skewed` reads a little beyond the chunk. That is safe away from a row's ends, where
    // those bytes belong to the same row.
    if (args.from == args.to && args.cast == args.to && args.source.col == 1 && col > 0 &&
        col + 2 * size <= args.cols && top + rows_per_thread <= args.rows) {
      ChunkOf<T> chunks[rows_per_thread];
#pragma unroll
      for (int i = 0; i < rows_per_thread; ++i) {
        chunks[i] =
            load_skewed(static_cast<const T*>(operands.a) + run + i * args.source.row + col);
      }
#pragma unroll
      for (int i = 0; i < rows_per_thread; ++i)
        put_chunk(operands.c, to + i * args.pitch, chunks[i]);
    } else {
#pragma unroll 1
      for (int i = 0; i < rows_per_thread && top + i < args.rows; ++i) {
        put_chunk(operands.c, to + i * args.pitch,
                  gather<T>(args, operands.a, run + i * args.source.row, col, args.cols,
                            args.source.col));
      }
    }
  }
  // The wait can come last, because only another copy can be ahead, and this one does not depend on
  // it.
  wait_for_earlier_kernel();
}

/// `Whole` says that the source is aligned chunks of the copy's type, so their loads need no
/// branch.
template <class T, bool Whole, int Side = turned_side(sizeof(T))>
MATLOOM_KERNEL(repack_threads)
repack_squares(const MATLOOM_IN_PLACE Given<RepackArguments> args, const Operands operands,
               const Index first_block) {
  constexpr int size = chunk_size<T>;
  constexpr int chunks = Side / size;
  constexpr int rounds = Side * chunks / repack_threads;
  auto& square = shared_object<ChunkOf<T>[Side][chunks]>();
  // The eight columns that threads read side by side then lie in different banks.
  const auto place = [](int col, int chunk) { return chunk ^ (col / size % 8); };
  admit_next_kernel();
  Index number = first_block + block_id();
  const Index left = take_digit(number, (args.cols + Side - 1) / Side) * Side;
  const Index top = take_digit(number, (args.rows + Side - 1) / Side) * Side;
  const WalkOffset item = locate(args.walk, 0, number);
  const int thread = static_cast<int>(thread_id());

  ChunkOf<T> loaded[rounds] = {};
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    const Index col = left + (i * repack_threads + thread) / chunks;
    const Index row = top + thread % chunks * size;
    if constexpr (Whole) {
      const Index at =
          item.a + min(col, args.cols - 1) * args.source.col + min(row, args.rows - size);
      loaded[i] = detail::bit_cast<ChunkOf<T>>(
          *reinterpret_cast<const Chunk*>(static_cast<const T*>(operands.a) + at));
    } else if (col < args.cols && row < args.rows) {
      loaded[i] = gather<T>(args, operands.a, item.a + col * args.source.col, row, args.rows,
                            args.source.row);
    }
  }
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    const int col = (i * repack_threads + thread) / chunks;
    put_chunk(square, (col * chunks + place(col, thread % chunks)) * size, loaded[i]);
  }
  sync_block();
#pragma unroll
  for (int i = 0; i < rounds; ++i) {
    // Eight neighbouring threads write one cache line of a row.
    const int line = (i * repack_threads + thread) / 8;
    const int row = line % Side;
    const int col = (line / Side * 8 + thread % 8) * size;
    ChunkOf<T> chunk;
#pragma unroll
    for (int j = 0; j < size; ++j)
      chunk.at[j] = square[col + j][place(col, row / size)].at[row % size];
    if (top + row < args.rows && left + col < args.cols) {
      put_chunk(operands.c, item.c + (top + row) * args.pitch + left + col, chunk);
    }
  }
  wait_for_earlier_kernel();
}

template <class T>
Kernel repack_kernel(const RepackArguments& args) {
  if (!args.turns) {
    const Index threads =
        args.items * ceil_div(args.rows, rows_per_thread) * (args.pitch / chunk_size<T>);
    return {entry_of<repack_rows<T>>(), ceil_div(threads, repack_threads), repack_threads};
  }
  constexpr int side = turned_side(sizeof(T));
  return {.entry = args.whole ? entry_of<repack_squares<T, true>>()
                              : entry_of<repack_squares<T, false>>(),
          .blocks = ceil_div(args.rows, side) * ceil_div(args.cols, side) * args.items,
          .threads = repack_threads,
          .makes_room = args.whole};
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

}  // namespace matloom::gpu::MATLOOM_TARGET
