// The kernel for small matrices, which only memory bandwidth should limit. A block loads a box of
// whole products into shared memory, multiplies there, and stores the results. All global accesses
// follow the order of memory, whatever the sizes of the matrices are.
#include "cuda/kernels/chain.cuh"
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.hpp"
#include "cuda/kernels/staging.cuh"
#include "cuda/kernels/store.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// A block's operands in shared memory.
template <class T>
struct Work {
  const T* a;
  const T* b;
  T* c;
  Box box;
  int k;
  Scaling<T> scaling;
};

/// Each thread sums tiles of `Rows` x `Cols` elements. The tiles of a matrix are interleaved, so
/// that neighbouring threads use neighbouring rows and columns.
template <int Rows, int Cols, class T>
__device__ __forceinline__ void multiply_box(const SmallArguments& args, const Work<T>& work) {
  const int down = static_cast<int>(args.tiles_down.value);
  const int across = static_cast<int>(args.tiles_across.value);
#pragma unroll 1
  for (int tile = threadIdx.x; tile < work.box.items * down * across; tile += small_threads) {
    const auto [strip, left] = divide(tile, args.tiles_across);
    const auto [item, top] = divide(strip, args.tiles_down);
    if (top >= work.box.rows || left >= work.box.cols) continue;
    // Past the edge a tile repeats its own first row or column, so nothing below needs a branch.
    const T* a[Rows];
    const T* b[Cols];
    T* c_rows[Rows];
    int c_cols[Cols];
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const int row = top + i * down < work.box.rows ? top + i * down : top;
      a[i] = offset_by(work.a, item * args.a.item + row * args.a.row);
      c_rows[i] = offset_by(work.c, item * args.c.item + row * args.c.row);
    }
#pragma unroll
    for (int j = 0; j < Cols; ++j) {
      const int col = left + j * across < work.box.cols ? left + j * across : left;
      b[j] = offset_by(work.b, item * args.b.item + col * args.b.col);
      c_cols[j] = col * args.c.col;
    }

    Chain<T> sums[Rows][Cols] = {};
#pragma unroll 2
    for (int k = 0; k < work.k; ++k) {
      T a_values[Rows];
      T b_values[Cols];
#pragma unroll
      for (int i = 0; i < Rows; ++i) a_values[i] = *offset_by(a[i], k * args.a.col);
#pragma unroll
      for (int j = 0; j < Cols; ++j) b_values[j] = *offset_by(b[j], k * args.b.row);
      add_outer_product(sums, a_values, b_values);
    }

    const auto for_each_element = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
#pragma unroll
        for (int j = 0; j < Cols; ++j) visit(sums[i][j].sum, *offset_by(c_rows[i], c_cols[j]));
      }
    };
    // Every read comes before every write, because an element may be repeated.
    for_each_element([&](T& sum, T&) { sum = work.scaling.scale(sum); });
    if (work.scaling.reads_c()) {
      for_each_element([&](T& sum, T& c) { sum = work.scaling.add(c, sum); });
    }
    for_each_element([&](T& sum, T& c) { c = sum; });
  }
}

/// Calls `visit` with `length`, from 1 to `Most`, as a constant.
template <int Most = small_max_tile, class Visit>
__device__ __forceinline__ void with_constant(int length, Visit visit) {
  if constexpr (Most > 1) {
    if (length < Most) return with_constant<Most - 1>(length, visit);
  }
  visit(std::integral_constant<int, Most>{});
}

/// Caps a thread's registers at 64, or 80 for 8-byte sums, so that they limit the blocks on a
/// multiprocessor about as much as shared memory does.
template <class T>
constexpr int resident_threads = sizeof(T) <= 4 ? 1024 : 768;

template <class T>
__global__ void __launch_bounds__(small_threads, resident_threads<T> / small_threads)
    multiply_boxes(const SmallArguments args, const Operands operands, const Index first_block) {
  extern __shared__ uint4 chunks[];
  T* const shared = reinterpret_cast<T*>(chunks);

  wait_for_earlier_kernel();
  int shortfall = 0;
  const BatchOffset at = locate(args.walk, 0, first_block + blockIdx.x, [&](int axis, Index digit) {
    if (axis == args.cut_axis && digit + 1 == args.walk.axes[axis].extent) {
      shortfall = args.shortfall;
    }
  });
  const Staged<const T> a(args.a, static_cast<const T*>(operands.a) + at.a, shared, shortfall);
  const Staged<const T> b(args.b, static_cast<const T*>(operands.b) + at.b, shared, shortfall);
  const Staged<T> c(args.c, static_cast<T*>(operands.c) + at.c, shared, shortfall);
  const Scaling<T> scaling(operands, args.format, args.k != 0);
  if (scaling.reads_inputs()) {
    a.start_loading();
    b.start_loading();
  }
  if (scaling.reads_c()) c.start_loading();

  const auto clip = [&](Cut cut, int size) { return args.cut == cut ? size - shortfall : size; };
  const Box box{clip(Cut::items, args.box.items), clip(Cut::rows, args.box.rows),
                clip(Cut::cols, args.box.cols)};
  const Work<T> work{a.data(), b.data(), c.data(), box, scaling.reads_inputs() ? args.k : 0,
                     scaling};
  wait_for_copies();
  __syncthreads();
  with_constant(args.tile_rows, [&](auto rows) {
    with_constant(args.tile_cols, [&](auto cols) {
      multiply_box<decltype(rows)::value, decltype(cols)::value>(args, work);
    });
  });
  __syncthreads();
  c.store();
}

}  // namespace

Kernel kernel_for(const SmallArguments& args) {
  return {reinterpret_cast<const void*>(args.format == DType::f32 ? multiply_boxes<float>
                                                                  : multiply_boxes<double>),
          args.walk.count(), small_threads, args.shared_bytes};
}

}  // namespace matloom::cuda
