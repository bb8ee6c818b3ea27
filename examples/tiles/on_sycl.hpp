// Runs a layer's tasks on a SYCL queue, one to a sub-group.
#pragma once

#include <cstddef>
#include <matloom/tile.hpp>
#include <sycl/sycl.hpp>

/// Calls `task(number)` for each number below `count`, after `earlier`. A work-group is a single
/// sub-group, since SYCL does not say how a larger one is divided.
template <int lanes, class Task>
sycl::event run_tasks(sycl::queue& queue, std::ptrdiff_t count, sycl::event earlier, Task task) {
  if (count == 0) return earlier;
  return queue.parallel_for(sycl::nd_range<1>(count * lanes, lanes), earlier,
                            [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(lanes)]] {
                              task(static_cast<std::ptrdiff_t>(item.get_group(0)));
                            });
}

template <class Layer>
sycl::event run_on_sycl(sycl::queue& queue, const Layer& layer) {
  constexpr int lanes = matloom::sub_group_size(Layer::BlockC::arch);
  const std::ptrdiff_t rows = layer.row_blocks(), columns = layer.column_blocks();
  const std::ptrdiff_t steps = layer.steps();
  const auto pack = [=](std::ptrdiff_t task) {
    const std::ptrdiff_t block = task / steps, step = task % steps;
    block < rows ? layer.pack_a(block, step) : layer.pack_b(block - rows, step);
  };
  const auto multiply = [=](std::ptrdiff_t task) {
    layer.multiply(task / columns, task % columns, 1);
  };
  const sycl::event packed = run_tasks<lanes>(queue, (rows + columns) * steps, {}, pack);
  return run_tasks<lanes>(queue, rows * columns, packed, multiply);
}
