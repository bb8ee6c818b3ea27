// Two queues work side by side, and the last product waits for both.
#include <array>
#include <iostream>
#include <matloom/matloom.hpp>

using matloom::Device;
using matloom::Event;
using matloom::Queue;
using matloom::View;

int main() {
  // Declared before the queues, so that it outlives their work.
  std::array<float, 4> numbers{1, 2, 3, 4};
  std::array<std::array<float, 4>, 3> results{};
  const View a{numbers.data(), {2, 2}};
  const View square{results[0].data(), {2, 2}};
  const View gram{results[1].data(), {2, 2}};
  const View c{results[2].data(), {2, 2}};

  Queue first{Device::cpu()};
  Queue second{Device::cpu()};
  const Event squared = first.matmul(a, a, square);
  second.matmul(a, transposed(a), gram);
  const Event last = second.matmul(square, gram, c, {.alpha = 2}, {squared});
  last.wait();

  std::cout << "trace: " << results[2][0] + results[2][3] << '\n';
}
