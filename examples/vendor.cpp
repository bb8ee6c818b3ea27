// Asks which BLAS call a product is, and then has the system's BLAS compute it.
#include <array>
#include <iostream>
#include <matloom/matloom.hpp>

using matloom::View;

namespace {

constexpr std::array<double, 8> padded{1, 2, 3, 0, 4, 5, 6, 0};
constexpr std::array<double, 12> numbers{1, 0, 0, 1, 0, 1, 0, 1, 0, 0, 1, 1};
std::array<double, 8> result;

constexpr View a{padded.data(), {2, 3}, {4, 1}};
constexpr View b{numbers.data(), {3, 4}};
constexpr View c{result.data(), {2, 4}};

// C is row-major, so column-major BLAS computes its transpose, with B first.
constexpr matloom::BlasCall call = *to_blas(a, b, c);
static_assert(call.swapped && call.m == 4 && call.n == 2 && call.k == 3 && call.ldb == 4);

}  // namespace

int main() {
  std::cout << why_no_blas(a, View{numbers.data(), {3, 4}, {0, 1}}, c) << '\n';

  try {
    const matloom::Plan product = plan(a, b, c, {.backend = matloom::Options::Backend::vendor});
    std::cout << product.describe() << '\n';
    product.run(a, b, c);
  } catch (const matloom::Error& error) {
    constexpr int no_blas = 77;
    std::cout << error.what() << '\n';
    return error.kind() == matloom::Error::Kind::runtime ? no_blas : 1;
  }
  return result == std::array<double, 8>{1, 2, 3, 6, 4, 5, 6, 15} ? 0 : 1;
}
