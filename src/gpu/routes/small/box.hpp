// What the kernels for small matrices share. A block loads a box of whole products into shared
// memory, multiplies there, and stores the results. All global accesses follow the order of memory,
// whatever the sizes of the matrices are, so only its bandwidth should limit them.
#pragma once

#include "gpu/device/elements.hpp"
#include "gpu/device/store.hpp"
#include "gpu/routes/small/staged.hpp"
#include "platforms/cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {

/// Hides how an offset came about. An access to shared memory can add one that the warp shares to
/// one of the thread's own for nothing, unless the compiler has regrouped their terms.
__device__ __forceinline__ int opaque(int offset) {
#ifdef __CUDA_ARCH__
  asm("" : "+r"(offset));
#endif
  return offset;
}

template <class T>
__device__ __forceinline__ T* opaque(T* shared) {
#ifdef __CUDA_ARCH__
  const int address = opaque(static_cast<int>(__cvta_generic_to_shared(shared)));
  return static_cast<T*>(__cvta_shared_to_generic(static_cast<unsigned>(address)));
#else
  return shared;
#endif
}

/// The shuffle tells the compiler that the lanes agree, so what follows from it needs no registers
/// of theirs.
__device__ __forceinline__ int warp_number() {
  const auto warp = static_cast<int>(threadIdx.x / small_lanes);
#ifdef __CUDA_ARCH__
  return __shfl_sync(~0U, warp, 0);
#else
  return warp;
#endif
}

/// A block's operands in shared memory.
template <class In, class Out>
struct Work {
  using Sum = SumOf<In>;

  const In* a;
  const In* b;
  Out* c;
  DType c_type;
  Box box;
  int k;
  Scaling<Sum> scaling;

  /// `for_each(visit)` calls `visit(sum, element)` for each of a thread's elements of C. Every read
  /// comes before every write, so it may repeat an element.
  template <class ForEach>
  __device__ __forceinline__ void finish(ForEach for_each) const {
    const Reader read(c_type, false);
    if (scaling.reads_c()) {
      for_each([&](Sum& sum, Out& element) { sum = scaling.add(read(element), sum); });
    }
    for_each([&](Sum& sum, Out& element) { element = element_of<Out>(c_type, sum); });
  }
};

/// Calls `multiply(work)` for box `number`, between its loads and its stores.
template <class In, class Out, class Multiply>
__device__ __forceinline__ void run_box(const SmallArguments& args, const Operands& operands,
                                        Index number, void* shared, Multiply multiply) {
  wait_for_earlier_kernel();
  int shortfall = 0;
  const BatchOffset at = locate(args.walk, 0, number, [&](int axis, Index digit) {
    if (axis == args.cut_axis && digit + 1 == args.walk.axes[axis].extent) {
      shortfall = args.shortfall;
    }
  });
  const bool b_is_a = args.twins && operands.a == operands.b;
  const Staged<const In> a(args.a, static_cast<const In*>(operands.a) + at.a, shared, shortfall);
  const Staged<const In> b(args.b, static_cast<const In*>(operands.b) + at.b, shared, shortfall);
  const Staged<Out> c(args.c, static_cast<Out*>(operands.c) + at.c, shared, shortfall);
  const Scaling<SumOf<In>> scaling(operands, args.arithmetic, args.k != 0);
  const auto for_each_read = [&](auto visit) {
    if (scaling.reads_inputs()) visit(a, 0);
    if (scaling.reads_inputs() && !b_is_a) visit(b, 1);
    if (scaling.reads_c()) visit(c, 2);
  };
  for_each_read([](const auto& x, int) { x.start_loading(); });
  for_each_read([](const auto& x, int warp) { x.load_ends(warp); });

  const auto clip = [&](Cut cut, int size) { return args.cut == cut ? size - shortfall : size; };
  const Work<In, Out> work{a.data(),
                           b_is_a ? a.data() : b.data(),
                           c.data(),
                           args.c_type,
                           {clip(Cut::items, args.box.items), clip(Cut::rows, args.box.rows),
                            clip(Cut::cols, args.box.cols)},
                           scaling.reads_inputs() ? args.k : 0,
                           scaling};
  wait_for_copies();
  __syncthreads();
  multiply(work);
  __syncthreads();
  c.store();
}

/// The entry point for a tile on the tensor cores.
const void* small_mma_entry(const SmallArguments& args);

}  // namespace matloom::cuda
