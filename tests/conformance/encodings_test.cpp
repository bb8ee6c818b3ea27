// Packed and quantised matrices, fp8, scales and groups, on every route.
#include <cmath>

#include "runtime/packed.hpp"
#include "selftest/encoded.hpp"
#include "selftest/mirror.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

constexpr DType result_types[] = {DType::f32,  DType::f32, DType::f32, DType::bf16, DType::bf16,
                                  DType::bf16, DType::f16, DType::f64, DType::c64};

Sizes some_sizes(Maker& maker) {
  return {maker.pick({1, 1, 2, 3, 5, 8, 13, 37}), maker.pick({1, 6, 32, 70, 136}),
          maker.pick({0, 1, 9, 70, 135, 261})};
}

void sweep(OnTarget& test, int count, Encodings encodings,
           const std::function<testing::AssertionResult(const Call&)>& judge) {
  const bool grouped = encodings.groups >= 0;
  for (int i = 0; i < count; ++i) {
    Sizes sizes = some_sizes(test);
    Encodings drawn{encodings.packs || (grouped && test.one_in(2)),
                    encodings.narrows || (!encodings.rounds && test.one_in(5))};
    if (grouped) {
      drawn.groups = test.pick({0, 1, 3, 3, 6});
      sizes = {test.pick({1, 9, 40, 140}), test.pick({1, 6, 32, 70}), test.pick({0, 1, 9, 40})};
    }
    drawn.rounds = encodings.rounds;
    const DType type =
        drawn.rounds ? test.pick({DType::f32, DType::bf16}) : test.pick(result_types);
    const Dims batch =
        grouped ? Dims{} : test.pick({Dims{}, Dims{}, Dims{}, Dims{3}, Dims{2, 1, 2}});
    const Strides strides = test.pick({Strides::row_major, Strides::blas, Strides::any});
    ASSERT_TRUE(judge(encoded_call(test, type, sizes, drawn, strides, batch)));
  }
}

TEST_P(EveryCpuRoute, EncodedSweeps) {
  for (const Encodings encodings : {Encodings{.packs = true}, {.narrows = true}, {.groups = 0}}) {
    sweep(*this, 30, encodings, [&](const Call& x) { return is_right(x); });
  }
}

TEST_P(EveryCpuRoute, RoundedSweeps) {
  for (const Index groups : {-1, 0}) {
    sweep(*this, 20, {.packs = true, .groups = groups, .rounds = true},
          [&](const Call& x) { return is_right(x); });
  }
}

TEST_P(OnGpu, EncodedSweeps) {
  for (const Encodings encodings : {Encodings{.packs = true}, {.narrows = true}, {.groups = 0}}) {
    sweep(*this, static_cast<int>(target().sized(200, 20)), encodings,
          [&](const Call& x) { return is_right(x, {target().variant(1, 0)}); });
  }
}

TEST_P(OnGpu, GroupsTakeEveryTileOfThePortableRoutes) {
  for (int tile = 0; tile < target().sized(60, 10); ++tile) {
    const Call call =
        encoded_call(*this, pick({DType::f32, DType::f32, DType::f64, DType::c64}),
                     {pick({140, 300}), pick({32, 70}), pick({9, 40})}, {.groups = pick({2, 70})},
                     pick({Strides::row_major, Strides::blas}));
    for (const GpuRoute route : {GpuRoute::general, GpuRoute::mma}) {
      Target forcing = target();
      forcing.gpu_route = route;
      ASSERT_TRUE(is_right(call, {forcing.gpu_variant(tile, 2)}));
    }
  }
}

TEST_P(EveryCpuRoute, EncodedOverManyBlocks) {
  for (const Sizes sizes : {Sizes{140, 40, 1100}, {2, 64, 4300}, {20, 600, 40}}) {
    for (const Encodings encodings :
         {Encodings{.packs = true}, {.narrows = true}, {.packs = true, .rounds = true}}) {
      const DType type = pick({DType::f32, DType::bf16});
      ASSERT_TRUE(is_right(encoded_call(*this, type, sizes, encodings, Strides::blas)));
    }
  }
}

/// A call with weights and inputs whose sums are rounded.
Call inexact_call(Maker& maker, DType type, Sizes sizes, const Packed& packed,
                  Precision precision) {
  const Array x = maker.array(type, {sizes.m, sizes.k}, {}, Fill::wide),
              c(DType::f32, {sizes.m, sizes.n});
  Array b = x;
  static_cast<Operand&>(b) = packed.view;
  return {.a = x,
          .b = x,
          .c = c,
          .options = {.precision = precision},
          .given = Given{x, b, c, {}, {}, {}, {}}};
}

TEST_P(EveryCpuIsa, PackedIgnoresThreadsAndIfAskedRows) {
  constexpr Index k = 1200, n = 200;
  for (const DType type : {DType::f32, DType::bf16}) {
    for (const auto& [quantize, precision] : {std::pair{Quantize::none, Precision::full},
                                              {Quantize::int8, Precision::full},
                                              {Quantize::int4, Precision::full},
                                              {Quantize::int4, Precision::int8}}) {
      const Packed packed = pack(array(type, {k, n}, {}, Fill::wide), {quantize});
      for (const Index m : {2, 11}) {
        ASSERT_TRUE(ignores_thread_count(inexact_call(*this, type, {m, n, k}, packed, precision)));
      }
      Call all = inexact_call(*this, type, {70, n, k}, packed, precision);
      all.options.batch_invariant = true;
      run(all);
      for (const Index m : {1, 7, 12}) {
        Call some = all;
        some.given->a = all.a.view({m, k}, all.a.strides);
        some.given->c = some.c = Array(DType::f32, {m, n});
        run(some);
        ASSERT_EQ(some.c.bits(), all.c.view({m, n}, all.c.strides).bits());
      }
    }
  }
}

TEST_P(OnGpu, AGateOfFp8KeepsItsHalves) {
  for (const Index columns : {2, 6}) {
    for (const DType type : {DType::f32, DType::f8e4m3}) {
      Call layer = call(DType::f32, {5, 8}, {3, 8, columns}, {3, 5, columns}, Strides::row_major);
      layer.options = {.activation = Activation::swiglu};
      const Dims shape{3, 5, columns / 2};
      layer.c = Array(DType::f32, shape, strides_for(shape, {.reversed = 1}));
      const auto narrowed = [](const Array& x) {
        const Array bytes(DType::f8e4m3, x.shape);
        Index next = 0;
        for (const auto value : x.values())
          *bytes.at(next++) = std::byte{f8e4m3(static_cast<float>(value.real())).bits};
        return bytes;
      };
      layer.given = Given{
          is_fp8(type) ? narrowed(layer.a) : layer.a, narrowed(layer.b), layer.c, {}, {}, {}, {}};
      ASSERT_TRUE(is_right(layer, {target().variant(1, 0)}));
    }
  }
}

TEST_P(OnGpu, BadOffsetsGiveNan) {
  for (const std::vector<Number>& ends :
       {std::vector<Number>{3, 2}, {-1, 5}, {2, 6}, {2, 1 << 30}}) {
    const Array x = ones(DType::f32, {5, 4}), c = ones(DType::f32, {5, 3});
    const Given given{x,  ones(DType::f32, {2, 4, 3}),      c, {}, {},
                      {}, Array(DType::i32, {2}).with(ends)};
    run({.a = x, .b = x, .c = c, .given = given});
    for (const auto value : c.values()) ASSERT_TRUE(std::isnan(value.real()));
  }
}

TEST_P(OnGpu, DequantizesAsTheCpuDoes) {
  const Array weights = array(DType::f32, {2, 70, 21}, {}, Fill::wide);
  const Packed packed = pack(weights, {Quantize::int4, 32});
  const Array expected(DType::f32, weights.shape);
  dequantize(cpu::backend(), packed.view, expected, nullptr);

  const Array bytes(DType::u8, {packed_bytes(packed.view)});
  std::copy_n(packed.memory.get(), bytes.shape[0], bytes.at(0));
  const Array got(DType::f32, weights.shape, strides_for(weights.shape, {.column_major = true}));
  Mirror gpu(target().platform, target().device);
  Operand view = packed.view;
  view.data = gpu.upload(bytes).data;
  view.device = target().device;
  Output to = got;
  static_cast<Operand&>(to) = gpu.upload(got);
  dequantize(backend(), view, to, nullptr);
  gpu.download();
  const Values x = got.values(), y = expected.values();
  for (std::size_t i = 0; i < x.size(); ++i) ASSERT_NEAR(x[i].real(), y[i].real(), 0x1p-22);
}

}  // namespace
}  // namespace matloom::test
