#include "selftest/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iomanip>
#include <limits>

#include "core/fail.hpp"
#include "selftest/compare.hpp"
#include "selftest/mirror.hpp"

namespace matloom::test {

std::string Timed::name() const {
  const auto [m, n, k] = shape.sizes;
  return text(types.a, " ", shape.batch.empty() ? "" : text(shape.batch[0], " of "), m, "x", n, "x",
              k);
}

Call Timed::call(std::uint64_t seed) const {
  const auto [m, n, k] = shape.sizes;
  Maker maker(seed);
  const auto packed = [&](DType type, const Dims& matrix) {
    const Dims extents = join(shape.batch, matrix);
    return Array(type, extents, strides_for(extents, {}), Place::banded);
  };
  // Drawing every element would take longer than the products do. No side is a multiple of this.
  std::vector<Number> numbers(10007);
  for (Number& number : numbers) number = maker.number(types.a, Fill::small);
  const Array a = packed(types.a, {m, k}).with(numbers);
  std::ranges::reverse(numbers);
  return {a, packed(types.b, {k, n}).with(numbers), packed(types.c, {m, n})};
}

std::vector<Timed> timed_products(const Subject& subject) {
  using enum DType;
  const Index side = subject.timed_side;
  const BatchedSizes square{{side, side, side}};
  return {{f32, square},
          {bf16, square},
          {{i8, i8, i32}, square},
          {f32, {{side, 1, side}}},
          {f32, {{4, 4, 4}, {side * side / 16}}}};
}

std::string time_product(const Subject& subject, const Call& call) {
  Mirror gpu(subject.platform, subject.device);
  const auto place = [&](const Array& x) -> Operand {
    return subject.platform != nullptr ? gpu.upload(x) : static_cast<const Operand&>(x);
  };
  Output c = call.c;
  static_cast<Operand&>(c) = place(call.c);
  const Problem problem = make_problem(place(call.a), place(call.b), c, call.options);
  const auto seconds_for = [&](Index count) {
    const auto start = std::chrono::steady_clock::now();
    for (Index i = 0; i < count; ++i) dispatch(*subject.usual, problem);
    if (subject.platform != nullptr) {
      const gpu::DeviceScope scope(*subject.platform, subject.device);
      subject.platform->wait_for_stream(nullptr);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  seconds_for(1);  // which may compile the kernel
  constexpr double long_enough = 0.02;
  double best = std::numeric_limits<double>::infinity();
  for (Index count = 1;; count *= 2) {
    const double seconds = seconds_for(count);
    best = std::min(best, seconds / static_cast<double>(count));
    if (seconds > long_enough) break;
  }
  if (subject.platform != nullptr) gpu.download();

  auto operations = static_cast<double>(2 * call.a.shape.back());
  for (const Index extent : call.c.shape) operations *= static_cast<double>(extent);
  return text(std::fixed, std::setprecision(3), best * 1e3, " ms, ", std::setprecision(1),
              operations / best / 1e9, " G operations/s");
}

std::string find_fault_in_sample(const Call& call) {
  // The last row or item is among them, and an odd step reaches different places in a tile.
  const Index extent = call.c.shape[0];
  const Index step = extent / 16 | 1;
  const Index first = (extent - 1) % step;
  const auto sampled = [&](const Array& x) {
    Array some = x.view(x.shape, x.strides, first * x.strides[0]);
    some.shape[0] = (extent - 1) / step + 1;
    some.strides[0] *= step;
    return some;
  };
  const Array got = sampled(call.c);
  const Call sample{sampled(call.a), call.b.shape.size() > 2 ? sampled(call.b) : call.b,
                    Array(got.dtype, got.shape)};
  const Judge judge(sample);
  const std::vector<std::byte> bits = got.bits();
  std::memcpy(sample.c.at(0), bits.data(), bits.size());
  const std::string fault = judge.find_fault();
  return fault.empty() ? "" : text("in the slice C[", first, "::", step, "], ", fault);
}

}  // namespace matloom::test
