// What the two kernels of the skinny route share.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/device/elements.hpp"
#include "gpu/device/entries.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

Kernel stream_kernel(const SkinnyArguments& args);

/// The lines of a share, and its part of K.
template <class T>
struct SkinnyShare {
  const T* wide;  ///< the first line, at the start of the part
  const T* thin;
  Index item;  ///< where the matrix of sums starts
  Index first_line;
  int lines;
  Index k;

  /// `number` counts tiles, then parts, then the batch.
  MATLOOM_DEVICE SkinnyShare(const SkinnyArguments& args, const Operands& operands, Index number) {
    const DeviceProblem& p = args.problem;
    first_line = take_digit(number, args.tiles) * args.lines;
    const Index part = take_digit(number, p.parts.count);
    const WalkOffset offset = locate(p.batch, 0, number);
    const Index first_k = part * p.parts.length;
    wide = static_cast<const T*>(args.exchanged ? operands.b : operands.a) + offset.a +
           first_line * p.a.row + first_k * p.a.col;
    thin = static_cast<const T*>(args.exchanged ? operands.a : operands.b) + offset.b +
           first_k * p.b.row;
    item = offset.c + part * p.parts.stride;
    lines = static_cast<int>(min(p.m - first_line, Index{args.lines}));
    k = min(p.k - first_k, p.parts.length);
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
