// Has the driver encode the tensor maps that TMA works from.
#include <cudaTypedefs.h>

#include "core/fail.hpp"
#include "core/slots.hpp"
#include "platforms/cuda/hopper/launch.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
namespace {

/// `as_tf32` makes TMA round f32 on the way, which the tensor cores would only truncate.
CUtensorMap encode(const Mapping& x, const void* data, bool as_tf32) {
  static const auto encoder = reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(
      driver_function("cuTensorMapEncodeTiled"));
  const int bytes = x.element_bytes;
  CUtensorMapDataType type =
      as_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  if (bytes < 4) type = bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  const auto wide = [](Index value) { return static_cast<cuuint64_t>(value); };
  const cuuint64_t extents[] = {wide(x.length), wide(x.rows), wide(x.planes)};
  const cuuint64_t strides[] = {wide(x.row_stride * bytes), wide(x.plane_stride * bytes)};
  const cuuint32_t box[] = {
      static_cast<cuuint32_t>(x.box_words != 0 ? x.box_words : box_row_bytes / bytes),
      static_cast<cuuint32_t>(x.box_rows), 1};
  const cuuint32_t steps[] = {1, 1, 1};
  auto* const lowest =
      static_cast<std::byte*>(const_cast<void*>(data)) - x.first_plane * x.plane_stride * bytes;
  CUtensorMap map;
  const CUresult status =
      encoder(&map, type, 3, lowest, extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
              x.box_words != 0 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    fail(Error::Kind::runtime, "CUDA could not encode a tensor map: driver error ",
         static_cast<int>(status));
  }
  return map;
}

/// `encode`, unless its result is still at hand. Programs multiply the same weights again and
/// again, and their allocators hand out the same few addresses.
CUtensorMap map_of(const Mapping& x, const void* data, bool as_tf32) {
  struct Kept {
    CUtensorMap map;
    Mapping mapping;
    const void* data;
    bool as_tf32;
  };
  static Slots<Kept, 509> recent;
  return recent.with(reinterpret_cast<std::uintptr_t>(data) + x.box_rows + x.box_words + x.rows,
                     [&](Kept& kept) {
                       if (kept.data != data || kept.mapping != x || kept.as_tf32 != as_tf32) {
                         kept = {encode(x, data, as_tf32), x, data, as_tf32};
                       }
                       return kept.map;
                     });
}

}  // namespace

HopperLaunch map_operands(const HopperArguments& args, const Operands& operands) {
  const bool as_tf32 = args.op == Wgmma::tf32;
  const bool exchanged = args.tile.exchanged;
  const void* const third = args.tile.source == Source::quantised ? operands.b : operands.c;
  const void* const a = exchanged ? operands.b : operands.a;
  const void* const b = exchanged ? operands.a : operands.b;
  const auto edge_of = [&](Mapping x, const void* data) {
    x.box_rows = x.edge_rows;
    return x.edge_rows != 0 ? map_of(x, data, as_tf32) : CUtensorMap{};
  };
  return {{map_of(args.a, a, as_tf32), edge_of(args.a, a)},
          {map_of(args.b, b, as_tf32), edge_of(args.b, b)},
          args.c.element_bytes != 0 ? map_of(args.c, third, false) : CUtensorMap{},
          args.stores_plainly && operands.factors.is_identity,
          args};
}

}  // namespace matloom::gpu::cuda
