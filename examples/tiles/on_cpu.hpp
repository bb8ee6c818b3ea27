// Runs a layer's tasks on the calling thread.
#pragma once

#include <algorithm>
#include <cstddef>

template <class Layer>
void run_on_cpu(const Layer& layer) {
  using Index = std::ptrdiff_t;
  // A panel of B stays in the L2 cache while all of A passes by.
  constexpr Index panel_bytes = Index{1} << 20;
  const Index rows = layer.row_blocks(), columns = layer.column_blocks();
  const Index b_bytes = layer.packed_b_size() * Index{sizeof(*layer.b)};
  const Index panel = std::max<Index>(1, panel_bytes * columns / std::max<Index>(1, b_bytes));

  for (Index first = 0; first < columns; first += panel) {
    const Index end = std::min(first + panel, columns);
    for (Index step = 0; step < layer.steps(); ++step) {
      for (Index column = first; column < end; ++column) layer.pack_b(column, step);
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index step = 0; first == 0 && step < layer.steps(); ++step) layer.pack_a(row, step);
      layer.multiply(row, first, end - first);
    }
  }
}
