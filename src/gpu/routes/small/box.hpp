// What the kernels for small matrices share. A block loads a box of whole products into shared
// memory, multiplies there, and stores the results. All global accesses follow the order of memory,
// whatever the sizes of the matrices are, so only memory bandwidth should limit these kernels.
#pragma once

#include "gpu/device/elements.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/device/store.hpp"
#include "gpu/routes/small/staged.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// An access to shared memory can add an offset that the sub-group shares to one of the thread's
/// own at no cost, unless the compiler has regrouped their terms. This hides a pointer's terms from
/// it.
template <class T>
MATLOOM_INLINE T* opaque(T* shared) {
  return static_cast<T*>(shared_pointer(opaque(static_cast<int>(shared_address(shared)))));
}

/// A block's operands in shared memory.
template <class In, class Out>
struct Work {
  using Sum = SumOf<In>;

  const In* a;
  const In* b;
  Out* c;
  Box box;
  Cell corner;  ///< of the box in its matrices of C
  int k;
  Store<Sum> store;

  /// Stores a thread's sums. `for_each(visit)` calls `visit(i, element)` for each sum that has an
  /// element of C, and `cell_of(i)` is its place in the box. Every read of C comes before every
  /// write, so two sums may name the same element.
  template <int Count, class CellOf, class ForEach>
  MATLOOM_INLINE void finish(Sum (&sums)[Count], CellOf cell_of, ForEach for_each) const {
    store.template apply<Out>(
        sums,
        [&](int i) {
          return Cell{corner.row + cell_of(i).row, corner.col + cell_of(i).col};
        },
        [&](auto& old, int) { for_each([&](int i, const Out& element) { old[i] = element; }); });
    for_each([&](int i, Out& element) { element = store.template round<Out>(sums[i]); });
  }
};

/// Calls `multiply(work)` for box `number`, between its loads and its stores.
template <class In, class Out, class Multiply>
MATLOOM_INLINE void run_box(const SmallArguments& args, const Operands& operands, Index number,
                            Multiply multiply) {
  wait_for_earlier_kernel();
  char* const shared = shared_memory();
  int shortfall = 0;
  Cell corner{};
  const WalkOffset at = locate(args.walk, 0, number, [&](int axis, Index digit) {
    if (axis != args.cut_axis) return;
    if (digit + 1 == args.walk.axes[axis].extent) shortfall = args.shortfall;
    if (args.cut == Cut::rows) corner.row = digit * args.box.rows;
    if (args.cut == Cut::cols) corner.col = digit * args.box.cols;
  });
  const bool b_is_a = args.twins && operands.a == operands.b;
  const Staged<const In> a(args.a, static_cast<const In*>(operands.a) + at.a, shared, shortfall);
  const Staged<const In> b(args.b, static_cast<const In*>(operands.b) + at.b, shared, shortfall);
  const Staged<Out> c(args.c, static_cast<Out*>(operands.c) + at.c, shared, shortfall);
  const Store<SumOf<In>> store(args.result, operands.factors, args.k != 0);
  const auto for_each_read = [&](auto visit) {
    if (store.reads_inputs()) visit(a, 0);
    if (store.reads_inputs() && !b_is_a) visit(b, 1);
    if (store.reads_c()) visit(c, 2);
  };
  for_each_read([](const auto& x, int) { x.start_loading(); });
  for_each_read([](const auto& x, int operand) { x.load_ends(operand); });

  const auto clip = [&](Cut cut, int size) { return args.cut == cut ? size - shortfall : size; };
  const Work<In, Out> work{a.data(),
                           b_is_a ? a.data() : b.data(),
                           c.data(),

                           {clip(Cut::items, args.box.items), clip(Cut::rows, args.box.rows),
                            clip(Cut::cols, args.box.cols)},
                           corner,
                           store.reads_inputs() ? args.k : 0,
                           store};
  wait_for_copies();
  sync_block();
  multiply(work);
  sync_block();
  c.store();
}

/// The entry point for a tile on the matrix engine.
const void* small_engine_entry(const SmallArguments& args);

}  // namespace matloom::gpu::MATLOOM_TARGET
