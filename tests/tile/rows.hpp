// Turns the table into products to check, while compiling, so that a new row is tested unasked.
#pragma once

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "kernels.hpp"

namespace matloom::test {

template <TileType type>
using TypeOf =
    std::tuple_element_t<static_cast<int>(type), std::tuple<std::int8_t, std::uint8_t, std::int32_t,
                                                            f16, bf16, tf32, float, double>>;

/// Each program checks some of these. Intel's CPUs keep even their emulated sums in AMX tiles.
enum class Family : std::uint8_t { amx, nvidia, amd, others };

constexpr Family family_of(Arch arch) {
  if (name_of(arch).starts_with("intel_cpu")) return Family::amx;
  if (name_of(arch).starts_with("amd")) return Family::amd;
  return name_of(arch).starts_with("nvidia") ? Family::nvidia : Family::others;
}

struct Case {
  Arch arch;
  TileType a, b, c, d;
  int m, n, k;
};

struct Cases {
  std::array<Case, 128> items{};
  int size = 0;

  /// Leaves out what differs from an earlier case of the family only in its architecture.
  constexpr void add(const Case& x) {
    const auto same = [&](const Case& y) {
      return x.a == y.a && x.b == y.b && x.c == y.c && x.d == y.d && x.m == y.m && x.n == y.n &&
             x.k == y.k;
    };
    if (std::none_of(items.begin(), items.begin() + size, same)) items.at(size++) = x;
  }
};

/// Of a range it takes the largest, the smallest, and odd sizes that differ from axis to axis.
constexpr Cases find_cases(Family family) {
  Cases cases;
  for (std::size_t i = 0; i < arch_names.size(); ++i) {
    const auto arch = static_cast<Arch>(i);
    if (family_of(arch) != family) continue;
    for (const TileCombination& x : tile_combinations(arch)) {
      cases.add({arch, x.a, x.b, x.c, x.d, x.m.max, x.n.max, x.k.max});
      cases.add({arch, x.a, x.b, x.c, x.d, x.m.min, x.n.min, x.k.min});
      cases.add({arch, x.a, x.b, x.c, x.d, std::max(x.m.min, x.m.max - 3),
                 std::max(x.n.min, x.n.max - 5), std::max(x.k.min, x.k.max - 9)});
    }
  }
  return cases;
}

template <Family family>
inline constexpr Cases cases_of = find_cases(family);

/// Between them, the two products have each tile in each layout.
template <Family family, int index>
struct Row {
  static constexpr Case x = cases_of<family>.items[index];
  using P = TileParams<x.arch, TypeOf<x.a>, TypeOf<x.b>, TypeOf<x.c>, TypeOf<x.d>, x.m, x.n, x.k>;
  using First =
      Product<typename P::A, ColumnMajor<typename P::B>, typename P::C, ColumnMajor<typename P::D>>;
  using Second =
      Product<ColumnMajor<typename P::A>, typename P::B, ColumnMajor<typename P::C>, typename P::D>;
};

template <template <class> class Runner, Family family, int... index>
Checks products_at(std::integer_sequence<int, index...> /*indices*/) {
  return checks_of<Runner, typename Row<family, index>::First...,
                   typename Row<family, index>::Second...>();
}

template <template <class> class Runner, Family family>
Checks every_product() {
  return products_at<Runner, family>(std::make_integer_sequence<int, cases_of<family>.size>{});
}

}  // namespace matloom::test
