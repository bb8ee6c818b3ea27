// What only the CUDA runtime can show: streams, graphs, kinds of memory and errors.
#include "core/fail.hpp"
#include "gpu/product.hpp"
#include "runtime/dispatch.hpp"
#include "runtime_fixture.hpp"
#include "streams.hpp"

namespace matloom::gpu::cuda {
namespace {

template <class T>
void square(const T* a, T* c, const Options& options = {}, Device device = gpu) {
  const View<const T> input{a, {2, 2}, {2, 1}, device};
  dispatch(backend(), make_problem(input, input, View<T>{c, {2, 2}, {2, 1}, device}, options));
}

template <class Call>
void expect_error(Error::Kind kind, const char* words, Call call) {
  try {
    call();
    ADD_FAILURE() << "no error with: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

TEST(WithoutGpu, ErrorsNameTheCause) {
  if (platform().device_count() != 0) GTEST_SKIP() << "this machine has a GPU";
  const std::string line = backend().describe();
  ASSERT_TRUE(line.starts_with("gpu:      none (") && line.ends_with(")\n")) << line;
  const std::string cause = line.substr(16, line.size() - 18);
  float data[8] = {};
  expect_error(Error::Kind::runtime, cause.c_str(), [&] { square(data, data + 4); });
  expect_error(Error::Kind::runtime, cause.c_str(), [&] { square(data, data); });
  expect_error(Error::Kind::runtime, cause.c_str(), [&] { synchronize(gpu, nullptr); });
}

// First, so that the kernels are also loaded during the capture.
TEST_F(GpuRuntime, AProductInPlaceIsCapturedAndReplays) {
  const OnGpu<float> x(input_);
  const Stream stream;
  const Graph graph(stream, [&] { square(x.data(), x.data(), {.stream = stream}); });
  EXPECT_EQ(x.read(), input_);
  for (const auto& expected : {squared_, std::vector<float>{199, 290, 435, 634}}) {
    graph.replay();
    EXPECT_EQ(x.read(), expected);
  }
}

TEST_F(GpuRuntime, RefusalsLeaveCUntouchedAndTheGpuUsable) {
  const OnGpu<float> a(input_);
  const OnGpu<float> c(input_);
  std::vector<float> host = input_;
  const auto kind = Error::Kind::value;
  expect_error(kind, "A is said to be on cuda:0", [&] { square(host.data(), c.data()); });
  expect_error(kind, "C is said to be on cuda:0", [&] { square(a.data(), host.data()); });
  expect_error(kind, "not GPU memory", [&] { square(host.data(), host.data()); });
  expect_error(kind, "beta is said",
               [&] { square(a.data(), c.data(), {.beta = Scalar::on_device(host.data())}); });
  expect_error(kind, "the last GPU",
               [&] { square(a.data(), c.data(), {}, Device::cuda(platform().device_count())); });
  expect_error(Error::Kind::memory, "allocate",
               [&] { const Buffer all = backend().allocate(std::size_t{1} << 50, gpu, nullptr); });
  EXPECT_EQ(c.read(), input_);
  EXPECT_EQ(host, input_);
  square(a.data(), c.data());
  EXPECT_EQ(c.read(), squared_);
}

TEST_F(GpuRuntime, KeepsTheCurrentDeviceAndRefusesAnothersMemory) {
  if (platform().device_count() < 2) GTEST_SKIP() << "only one GPU";
  const OnGpu<float> a(input_);
  const OnGpu<float> c(input_);
  expect_error(Error::Kind::value, "memory of cuda:0",
               [&] { square(a.data(), c.data(), {}, Device::cuda(1)); });
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);
}

TEST_F(GpuRuntime, OffsetsPass32Bits) {
  constexpr Index side = 46341;  // the least whose square is above 2^31
  constexpr std::size_t bytes = side * side * sizeof(float);
  if (free_bytes() < 3 * bytes) GTEST_SKIP() << "too little GPU memory";
  std::vector<float> values(side);
  for (Index i = 0; i < side; ++i) values[i] = static_cast<float>(i % 251 + 1);
  const OnGpu<float> x(values);
  const Buffer memory = backend().allocate(bytes, gpu, nullptr);
  auto* const c = reinterpret_cast<float*>(memory.get());
  const auto run = [](const View<float>& a, const View<float>& b, const View<float>& result) {
    dispatch(backend(), make_problem(a, b, result, {}));
  };
  const auto expect_last_row = [&](float factor) {
    std::vector<float> row(side);
    transfer(row.data(), c + (side - 1) * side, side * sizeof(float), gpu);
    for (Index j = 0; j < side; ++j) ASSERT_EQ(row[j], factor * values.back() * values[j]) << j;
  };

  const View<float> column{x.data(), {side, 1}, {1, 1}, gpu};
  run(column, transposed(column), {c, {side, side}, {side, 1}, gpu});
  expect_last_row(1);
  // In place, so through the copy kernel and then the small one.
  const View<float> all{c, {side * side, 1}, {1, 1}, gpu};
  run(all, {x.data() + 1, {1, 1}, {1, 1}, gpu}, all);
  expect_last_row(2);
  // One box whose rows lie 2^31 elements apart.
  const OnGpu<float> out(input_);
  run({c, {2, 1}, {Index{1} << 31, 1}, gpu}, {x.data(), {1, 2}, {2, 1}, gpu},
      {out.data(), {2, 2}, {2, 1}, gpu});
  const float far = 2 * values.back() * values[(Index{1} << 31) % side];
  EXPECT_EQ(out.read(), (std::vector<float>{2, 4, far, 2 * far}));
}

template <class T>
void check_product(const Backend& target, Random& random) {
  Example<T> x(draw_sizes(random), random);
  const OnGpu<T> a(x.a.memory);
  const OnGpu<T> b(x.b.memory);
  const OnGpu<T> c(x.c.memory);
  const OnGpu<T> scalars({x.alpha, x.beta});
  if (one_in(random, 3)) {
    x.options.alpha = Scalar::on_device(scalars.data());
    x.options.beta = Scalar::on_device(scalars.data() + 1);
  }
  const Problem p = make_problem(x.a.view(a.data(), gpu), x.b.view(b.data(), gpu),
                                 x.c.view(c.data(), gpu), x.options);
  dispatch(target, p);
  x.c.memory = c.read();
  EXPECT_TRUE(x.c.same_bits(x.expected)) << explain(target, p).describe();
}

TEST_F(GpuRuntime, TheChainKernelsGiveTheExactBits) {
  for (const Force force : {Force{Force::Route::small}, Force{Force::Route::general}}) {
    const auto target = make_backend(platform(), force);
    for (int seed = 0; seed < 400; ++seed) {
      SCOPED_TRACE(seed);
      Random random(seed);
      check_product<float>(*target, random);
      check_product<double>(*target, random);
    }
  }
}

}  // namespace
}  // namespace matloom::gpu::cuda
