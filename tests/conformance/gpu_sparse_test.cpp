// Every variant of the GPU's sparse kernels, which a forced tile and number of parts choose.
#include "selftest/cases.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// No sparse route has more widths of a team, with each number of words for a lane.
constexpr int tiles = 12;

/// `C = A @ B` on row-major matrices, which has kernels of its own.
Call plain_call(Maker& maker, const SparseArray& s, Index width) {
  const Array whole = s.dense();
  const DType type = s.operand.dtype;
  const Index n = std::max<Index>(width, 1);
  Call call{whole, maker.array(type, {whole.shape[1], n}, {}), Array(type, {whole.shape[0], n})};
  call.sparse_a = s.operand;
  return call;
}

// Short enough for compute-sanitizer.
TEST_P(EveryGpuSparseRoute, EverySparseKernelBriefly) {
  int turn = 0;
  for (const DType type : {f32, f64, c64, c128, DType::f16, DType::bf16, i32, i64}) {
    for (const Index n : {-1, 3, 48}) {
      const SparseArray s = uneven(*this, every_storage[turn % every_storage.size()], type, 1500);
      const Dims batch = one_in(4) ? Dims{2} : Dims{};
      Call call = sparse_call(*this, s, Side::left, {type, type, n, Strides::row_major, {}, batch});
      call.options.alpha = 2;
      const Layout order{.column_major = one_in(4), .align = line_alignment};
      if (n == 48) call.b = array(type, call.b.shape, order);
      const std::vector<Variant> variants{target().gpu_variant(-1, 0),
                                          target().gpu_variant(turn++, pick({1, 2, 3}))};
      ASSERT_TRUE(is_right(call, variants));
      ASSERT_TRUE(is_right(plain_call(*this, s, n), variants));
    }
  }
}

TEST_P(EveryGpuSparseRoute, EverySparseTileWithEveryCut) {
  for (int tile = 0; tile < tiles; ++tile) {
    std::vector<Variant> variants;
    for (const int parts : {0, 1, 2, 3, 4, 9})
      variants.push_back(target().gpu_variant(tile, parts));
    for (const Index n : {pick<Index>({-1, 2, 7, 35}), pick<Index>({8, 16, 40, 272})}) {
      const DType type = pick({f32, f32, f64, c64, DType::bf16, i32});
      const SparseArray s =
          uneven(*this, pick(every_storage), type, pick<Index>({700, target().sized(20000, 3000)}));
      Call call = sparse_call(*this, s, Side::left, {type, type, n});
      call.options.alpha = -1;
      if (n % 8 == 0) call.b = array(type, call.b.shape, {.align = line_alignment});
      ASSERT_TRUE(is_right(call, variants));
      ASSERT_TRUE(is_right(plain_call(*this, s, n), variants));
    }
  }
}

TEST_P(EveryGpuSparseRoute, BatchInvariantSparseBitsIgnoreTheTile) {
  for (const DType type : {f32, f64, c64}) {
    const SparseArray s = uneven(*this, pick(every_storage), type, 20000, Fill::wide);
    const Array b = array(type, {13, 24}, {.align = line_alignment}, Fill::wide);
    const Array c(type, {90, 24});
    const Call call = target().handled(
        backend(), times(s.operand, b, c, {.alpha = 0.3, .batch_invariant = true}));
    run(call);
    const std::vector<std::byte> planned = c.bits();
    for (int tile = 0; tile < tiles; ++tile) {
      const Variant variant = target().gpu_variant(tile, tile % 5);
      c.with({0});
      target().run(*variant.backend, call);
      ASSERT_TRUE(c.bits() == planned) << target().explain(*variant.backend, call).describe();
    }
  }
}

TEST_P(EveryGpuSparseRoute, ZerosOnTheDeviceKeepNanOutOfASparseProduct) {
  for (const Index n : {1, 5, 32}) {
    const SparseArray s = uneven(*this, pick(every_storage), f32, 5000);
    const Array nans(f32, {13, n});
    for (Call call : {Call{s.dense(), nans, array(f32, {90, n}, {}), {.alpha = 0, .beta = 2}},
                      Call{s.dense(), nans, Array(f32, {90, n}), {.alpha = 0}},
                      Call{s.dense(), array(f32, {13, n}, {}), Array(f32, {90, n})}}) {
      call.sparse_a = s.operand;
      call.scalars_on_device = true;
      ASSERT_TRUE(is_right(call));
    }
  }
}

}  // namespace
}  // namespace matloom::test
