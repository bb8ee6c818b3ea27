// Multiplies a batch on a SYCL queue, between a command that fills it and one that reads the
// result.
#include <iostream>
#include <matloom/sycl.hpp>

int main() try {
  constexpr std::int64_t batch = 1000, side = 4, count = batch * side * side;
  sycl::queue queue;
  auto* const a = sycl::malloc_device<float>(count, queue);
  auto* const c = sycl::malloc_device<float>(count, queue);
  const auto view = [&](float* data) {
    return matloom::View{
        data, {batch, side, side}, {side * side, side, 1}, matloom::device_of(queue)};
  };

  const sycl::event filled = queue.fill(a, 2.0F, count);
  const sycl::event done =
      matloom::matmul(queue, view(a), transposed(view(a)), view(c), {}, {filled});
  float last = 0;
  queue.copy(c + count - 1, &last, 1, done).wait_and_throw();

  std::cout << "on " << queue.get_device().get_info<sycl::info::device::name>() << ": " << last
            << "\n";
  sycl::free(a, queue);
  sycl::free(c, queue);
  return last == 16 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
