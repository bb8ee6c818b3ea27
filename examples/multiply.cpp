// Dense, batched and sparse products through the public API.
#include <array>
#include <iostream>
#include <matloom/matloom.hpp>

using matloom::View;

namespace {

template <class Values>
void print(const char* label, const Values& values) {
  std::cout << label << ':';
  for (const auto value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() {
  // A view is a pointer, a shape and, unless it is contiguous and row-major, strides.
  const std::array<float, 6> numbers{1, 2, 3, 4, 5, 6};
  const View a{numbers.data(), {2, 3}};

  std::array<float, 4> gram{};
  matmul(a, transposed(a), View{gram.data(), {2, 2}});
  print("A @ A.T", gram);

  // Leading axes are a batch, and broadcast. Here each row of A is a 3 x 1 matrix of its own.
  const View columns{numbers.data(), {2, 3, 1}};
  const View sums{gram.data(), {2, 2, 1}};
  const matloom::Plan subtract = plan(a, columns, sums, {.alpha = -0.5, .beta = 1});
  subtract.run(a, columns, sums);
  print("half of it", gram);

  // The sparse matrix [[0, 2], [0, 0], [-1, 0]], as coordinates.
  const std::array rows{0, 2};
  const std::array cols{1, 0};
  const std::array<float, 2> values{2, -1};
  std::array<float, 9> product{};
  matmul(matloom::CooView{3, 2, 2, rows.data(), cols.data(), values.data()}, a,
         View{product.data(), {3, 3}});
  print("S @ A", product);

  try {
    matmul(a, a, View{gram.data(), {2, 2}});
  } catch (const matloom::Error& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
  std::cout << subtract.describe() << '\n';
}
