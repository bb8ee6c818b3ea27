// The planner and the kernels together, emulated on the CPU.
#include <gtest/gtest.h>

#include "core/fail.hpp"
#include "emulator.hpp"
#include "product.hpp"

namespace matloom::gpu {
namespace {

template <class T>
void check_product(const Sizes& sizes, Force force, Random& random) {
  Example<T> x(sizes, random);
  Problem p = make_problem(x.a.view(), x.b.view(), x.c.view(), x.options);
  if (one_in(random, 3)) {
    p.epilogue.alpha = Scalar::on_device(&x.alpha);
    p.epilogue.beta = Scalar::on_device(&x.beta);
    // The core only drops K for a zero that it can see.
    if (x.alpha == 0) p.k = sizes.k;
  }
  const std::string plan = emulate(p, {static_cast<int>(draw(random, 1, 3)), 0}, force);
  EXPECT_TRUE(x.c.same_bits(x.expected))
      << describe(p) << "; " << plan
      << text("; strides ", x.a.strides, " ", x.b.strides, " ", x.c.strides);
}

TEST(EmulatedKernels, RandomLayoutsGiveTheExactBits) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    check_product<float>(draw_sizes(random), Force{}, random);
    check_product<double>(draw_sizes(random), Force{}, random);
  }
}

TEST(EmulatedKernels, TheGeneralKernelGivesTheSameBits) {
  Random random(1);
  for (const Sizes& sizes : {Sizes{2, 3, 5, 7, 3}, Sizes{1, 1, 1, 70, 33}, Sizes{1, 2, 70, 70, 17},
                             Sizes{1, 1, 250, 250, 9}, Sizes{1, 3, 127, 120, 20}}) {
    for (int i = 0; i < 2; ++i) {
      check_product<float>(sizes, Force{Force::Route::general}, random);
      check_product<double>(sizes, Force{Force::Route::general}, random);
    }
  }
}

TEST(EmulatedKernels, PaddingAlongKKeepsANegativeZero) {
  const float a = 1e-30F;
  const float b = -1e-30F;
  for (const Force force :
       {Force{}, Force{Force::Route::general, 0}, Force{Force::Route::general, 1}}) {
    float c = 1;
    const Problem p = make_problem(View{&a, {1, 1}}, View{&b, {1, 1}}, View{&c, {1, 1}}, {});
    emulate(p, {1, 0}, force);
    EXPECT_EQ(c, 0);
    EXPECT_TRUE(std::signbit(c));
  }
}

TEST(EmulatedKernels, CopiesEveryElementSize) {
  constexpr Index rows = 19;
  constexpr Index cols = 17;
  for (const DType type :
       {DType::i8, DType::f16, DType::f32, DType::f64, DType::c64, DType::c128}) {
    const Index size = size_of(type);
    std::vector<std::byte> from(rows * cols * size);
    Random random(2);
    for (std::byte& byte : from) byte = static_cast<std::byte>(random());
    std::vector<std::byte> to(from.size());
    // A transpose whose rows are reversed.
    make_backend(next_platform())
        ->copy({&from[(rows - 1) * size], to.data(), type, {{rows, -1, cols}, {cols, rows, 1}}}, {},
               nullptr);
    for (Index i = 0; i < rows * cols; ++i) {
      const Index source = rows - 1 - i / cols + i % cols * rows;
      ASSERT_EQ(std::memcmp(&to[i * size], &from[source * size], size), 0) << name_of(type);
    }
  }
}

}  // namespace
}  // namespace matloom::gpu
