// What the table answers, at compile time or at run time: is this combination valid, what is the
// default shape for these types, and what combinations are there.
#pragma once

#include <cstdint>
#include <optional>

#include "matloom/detail/inline_vector.hpp"
#include "matloom/tile/elements.hpp"
#include "matloom/tile/table.hpp"

namespace matloom {

/// One way in which an architecture computes D = A·B + C, with A of m × k and B of k × n.
struct TileCombination {
  Arch arch;
  TileType a, b, c, d;
  TileExtent m, n, k;

  friend constexpr bool operator==(const TileCombination&, const TileCombination&) = default;
};

struct TileSize {
  int m, n, k;

  friend constexpr bool operator==(const TileSize&, const TileSize&) = default;
};

namespace detail {

/// How far the table agrees with a request. Each step includes the ones before it.
enum class TileMatch : std::uint8_t { nothing, operands, sums, m, n, k };

struct TileLookup {
  TileMatch match = TileMatch::nothing;
  TileSize default_size = {0, 0, 0};
  TileEngine engine = TileEngine::none;
};

MATLOOM_HOST_DEVICE constexpr TileLookup look_up(Arch arch, TileType a, TileType b, TileType c,
                                                 TileType d, std::int64_t m = 0, std::int64_t n = 0,
                                                 std::int64_t k = 0) {
  TileLookup best;
  for_each_row([&](const TableRow& row) {
    if (!row.is_of(arch) || !row.a.has(a) || !row.b.has(b)) return;
    const TileMatch match = !row.sums.has(c) || !row.sums.has(d) ? TileMatch::operands
                            : !row.m.holds(m)                    ? TileMatch::sums
                            : !row.n.holds(n)                    ? TileMatch::m
                            : !row.k.holds(k)                    ? TileMatch::n
                                                                 : TileMatch::k;
    if (match <= best.match) return;
    if (best.match < TileMatch::sums) best.default_size = {row.m.max, row.n.max, row.k.max};
    best.match = match;
    best.engine = row.engine_for(arch);
  });
  return best;
}

}  // namespace detail

MATLOOM_HOST_DEVICE constexpr bool tile_supported(Arch arch, TileType a, TileType b, TileType c,
                                                  TileType d, std::int64_t m, std::int64_t n,
                                                  std::int64_t k) {
  return detail::look_up(arch, a, b, c, d, m, n, k).match == detail::TileMatch::k;
}

/// False, and no error, for any types or sizes that the architecture lacks.
template <Arch arch, class A, class B, class C, class D = C>
MATLOOM_HOST_DEVICE constexpr bool tile_supported(std::int64_t m, std::int64_t n, std::int64_t k) {
  using detail::tile_type;
  return tile_supported(arch, tile_type<A>, tile_type<B>, tile_type<C>, tile_type<D>, m, n, k);
}

/// Whether the architecture has these types in any shape.
template <Arch arch, class A, class B, class C, class D = C>
MATLOOM_HOST_DEVICE constexpr bool tile_supported() {
  using detail::tile_type;
  return detail::look_up(arch, tile_type<A>, tile_type<B>, tile_type<C>, tile_type<D>).match >=
         detail::TileMatch::sums;
}

/// Empty where the architecture lacks these types.
constexpr std::optional<TileSize> default_tile(Arch arch, TileType a, TileType b, TileType c,
                                               TileType d) {
  const detail::TileLookup found = detail::look_up(arch, a, b, c, d);
  if (found.match < detail::TileMatch::sums) return std::nullopt;
  return found.default_size;
}

/// A range with `size()` and `[]`. Among combinations of the same types, the default comes first.
constexpr detail::InlineVector<TileCombination> tile_combinations(Arch arch) {
  detail::InlineVector<TileCombination> found;
  const auto each_of = [](detail::Set<TileType> types, const auto& visit) {
    for (unsigned i = 0; i < tile_type_names.size(); ++i) {
      if (types.has(static_cast<TileType>(i))) visit(static_cast<TileType>(i));
    }
  };
  detail::for_each_row([&](const detail::TableRow& row) {
    if (!row.is_of(arch)) return;
    each_of(row.a, [&](TileType a) {
      each_of(row.b, [&](TileType b) {
        each_of(row.sums, [&](TileType c) {
          each_of(row.sums, [&](TileType d) {
            found.push_back({arch, a, b, c, d, row.m, row.n, row.k});
          });
        });
      });
    });
  });
  return found;
}

}  // namespace matloom
