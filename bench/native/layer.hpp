// What the modules that time the tile example share: its arguments, and scratch for it.
#pragma once

#include "array.hpp"
#include "dense_layer.hpp"

namespace bench {

/// Mirrors `LayerJob` in peers/tiles.py.
struct LayerJob {
  Word m, n, k;
  const matloom::bf16* a;
  const matloom::bf16* b;
  const float* bias;
  float* c;
  matloom::bf16* packed_a;
  matloom::bf16* packed_b;
  void* stream;

  template <class Layer>
  [[nodiscard]] Layer as() const {
    return {{m, n, k, a, b, bias, c, packed_a, packed_b}};
  }
};

template <matloom::Arch arch, int down, int across>
struct Example
    : DenseLayer<matloom::TileParams<arch, matloom::bf16, matloom::bf16, float>, down, across> {};

}  // namespace bench
