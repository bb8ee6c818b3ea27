// The table and its queries, against the vendors' shapes written out a second time.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "matloom/tile.hpp"

namespace matloom::test {
namespace {

using Names = std::vector<std::string>;
using Shape = std::array<TileExtent, 3>;
/// From "A B C D" to shapes, the default first.
using Engine = std::map<std::string, std::vector<Shape>>;

constexpr TileExtent up_to(int size) { return {1, size}; }
constexpr TileExtent only(int size) { return {size, size}; }
constexpr Shape shape(int m, int n, int k) { return {only(m), only(n), only(k)}; }

Engine with(Engine engine, const Names& types, const std::vector<Shape>& shapes) {
  for (const std::string& each : types) {
    engine[each].insert(engine[each].end(), shapes.begin(), shapes.end());
  }
  return engine;
}

std::map<std::string, Engine> known_engines() {
  const std::string i8 = "i8 i8 i32 i32", u8 = "u8 u8 i32 i32", u8_i8 = "u8 i8 i32 i32";
  const std::string f16 = "f16 f16 f32 f32", bf16 = "bf16 bf16 f32 f32", f64 = "f64 f64 f64 f64";
  const Names bytes = {i8, u8, u8_i8, "i8 u8 i32 i32"};
  const auto xmx = [&](int n) {
    return with(with({}, bytes, {{up_to(8), only(n), only(32)}}), {f16, bf16},
                {{up_to(8), only(n), only(16)}});
  };
  const Shape amx_halves = {up_to(16), up_to(16), up_to(32)};
  const Engine spr =
      with(with({}, bytes, {{up_to(16), up_to(16), up_to(64)}}), {bf16}, {amx_halves});
  const Engine gfx90a = with(with({}, {f16, bf16, i8}, {shape(16, 16, 16), shape(32, 32, 8)}),
                             {f64}, {shape(16, 16, 4)});
  Engine gfx942 = gfx90a;
  gfx942[i8] = {shape(16, 16, 32), shape(32, 32, 16)};
  gfx942["tf32 tf32 f32 f32"] = {shape(16, 16, 8), shape(32, 32, 4)};
  const Engine rdna = with(with({}, bytes, {shape(16, 16, 16)}), {f16, bf16}, {shape(16, 16, 16)});
  const std::vector<Shape> warp = {shape(16, 16, 16), shape(8, 32, 16), shape(32, 8, 16)};
  const Engine sm_70 =
      with({}, {f16, "f16 f16 f16 f16", "f16 f16 f16 f32", "f16 f16 f32 f16"}, warp);
  const Engine sm_72 = with(sm_70, {i8, u8}, warp);
  Engine sm_80 = with(sm_72, {bf16}, warp);
  sm_80["tf32 tf32 f32 f32"] = {shape(16, 16, 8)};
  sm_80[f64] = {shape(8, 8, 4)};
  const Engine sm_90 = with(sm_80, {f64}, {shape(16, 8, 4), shape(16, 8, 8), shape(16, 8, 16)});
  return {{"intel_cpu_spr", spr},
          {"intel_cpu_gnr", with(spr, {f16}, {amx_halves})},
          {"intel_gpu_dg2_g10", xmx(8)},
          {"intel_gpu_dg2_g11", xmx(8)},
          {"intel_gpu_dg2_g12", xmx(8)},
          {"intel_gpu_pvc", with(xmx(16), {"tf32 tf32 f32 f32"}, {{up_to(8), only(16), only(8)}})},
          {"amd_gpu_gfx90a", gfx90a},
          {"amd_gpu_gfx942", gfx942},
          {"amd_gpu_gfx11", rdna},
          {"amd_gpu_gfx12", rdna},
          {"nvidia_gpu_sm_70", sm_70},
          {"nvidia_gpu_sm_72", sm_72},
          {"nvidia_gpu_sm_75", sm_72},
          {"nvidia_gpu_sm_80", sm_80},
          {"nvidia_gpu_sm_86", sm_80},
          {"nvidia_gpu_sm_89", sm_80},
          {"nvidia_gpu_sm_90", sm_90},
          {"arm_cpu_i8mm", with({}, {i8, u8, u8_i8}, {shape(2, 2, 8)})},
          {"arm_cpu_bf16", with({}, {bf16}, {shape(2, 2, 4)})}};
}

std::string key_of(TileType a, TileType b, TileType c, TileType d) {
  std::string key(name_of(a));
  for (const TileType type : {b, c, d}) key.append(" ").append(name_of(type));
  return key;
}

TEST(TileTable, ListsTheKnownEngines) {
  std::map<std::string, Engine> listed;
  for (std::size_t i = 0; i < arch_names.size(); ++i) {
    for (const TileCombination& x : tile_combinations(static_cast<Arch>(i))) {
      listed[std::string(name_of(x.arch))][key_of(x.a, x.b, x.c, x.d)].push_back({x.m, x.n, x.k});
    }
  }
  const auto known = known_engines();
  EXPECT_EQ(listed.size(), known.size());
  for (const auto& [name, engine] : known) EXPECT_TRUE(listed[name] == engine) << name;
}

/// Tries each axis at, next to and far from every limit, so that shapes are also mixed up.
void expect_exactly(const std::vector<Shape>& shapes, Arch arch, std::array<TileType, 4> t) {
  std::set<std::int64_t> sizes[3];
  for (int axis = 0; axis < 3; ++axis) {
    for (const Shape& each : shapes) {
      const auto [min, max] = each[axis];
      sizes[axis].insert({-max, 0, min - 1, min, (min + max) / 2, max, max + 1, max + (1LL << 32)});
    }
  }
  for (const std::int64_t m : sizes[0]) {
    for (const std::int64_t n : sizes[1]) {
      for (const std::int64_t k : sizes[2]) {
        const bool known = std::any_of(shapes.begin(), shapes.end(), [&](const Shape& x) {
          return x[0].min <= m && m <= x[0].max && x[1].min <= n && n <= x[1].max &&
                 x[2].min <= k && k <= x[2].max;
        });
        ASSERT_EQ(tile_supported(arch, t[0], t[1], t[2], t[3], m, n, k), known)
            << m << 'x' << n << 'x' << k;
      }
    }
  }
}

TEST(TileTable, SupportsTheKnownCombinationsAndNoOthers) {
  const auto known = known_engines();
  constexpr int types = tile_type_names.size();
  for (std::size_t i = 0; i < arch_names.size(); ++i) {
    const auto arch = static_cast<Arch>(i);
    const Engine& engine = known.at(std::string(name_of(arch)));
    const Shape& usual = engine.begin()->second.front();
    for (int mix = 0; mix < types * types * types * types; ++mix) {
      const auto type = [&](int place) { return static_cast<TileType>(mix / place % types); };
      const TileType a = type(1), b = type(types), c = type(types * types),
                     d = type(types * types * types);
      const std::string key = key_of(a, b, c, d);
      const std::optional<TileSize> size = default_tile(arch, a, b, c, d);
      if (!engine.contains(key)) {
        ASSERT_FALSE(size ||
                     tile_supported(arch, a, b, c, d, usual[0].max, usual[1].max, usual[2].max))
            << name_of(arch) << ' ' << key;
        continue;
      }
      SCOPED_TRACE(std::string(name_of(arch)) + ' ' + key);
      const Shape& first = engine.at(key).front();
      ASSERT_TRUE(size == (TileSize{first[0].max, first[1].max, first[2].max}));
      EXPECT_TRUE(tile_supported(arch, a, b, c, d, size->m, size->n, size->k));
      expect_exactly(engine.at(key), arch, {a, b, c, d});
    }
  }
}

TEST(TileTable, HasNothingForAnUnknownEnumerator) {
  const auto unknown = static_cast<Arch>(200);
  constexpr TileType f64 = TileType::f64;
  EXPECT_TRUE(tile_combinations(unknown).empty());
  EXPECT_FALSE(tile_supported(unknown, f64, f64, f64, f64, 8, 8, 4));
  EXPECT_FALSE(default_tile(Arch::nvidia_gpu_sm_80, static_cast<TileType>(71), f64, f64, f64));
}

// The rest holds while compiling.

constexpr bool defaults_are_valid(Arch arch) {
  const auto all = tile_combinations(arch);
  return !all.empty() && std::all_of(all.begin(), all.end(), [&](const TileCombination& x) {
    const TileSize size = default_tile(arch, x.a, x.b, x.c, x.d).value();
    return tile_supported(arch, x.a, x.b, x.c, x.d, size.m, size.n, size.k);
  });
}
template <std::size_t... arch>
constexpr bool all_defaults_are_valid(std::index_sequence<arch...> /*archs*/) {
  return (std::bool_constant<defaults_are_valid(static_cast<Arch>(arch))>::value && ...);
}
static_assert(all_defaults_are_valid(std::make_index_sequence<arch_names.size()>{}));

constexpr Arch spr = Arch::intel_cpu_spr, gfx90a = Arch::amd_gpu_gfx90a;
constexpr Arch sm_80 = Arch::nvidia_gpu_sm_80;
static_assert(name_of(spr) == "intel_cpu_spr" && name_of(gfx90a) == "amd_gpu_gfx90a" &&
              name_of(sm_80) == "nvidia_gpu_sm_80" &&
              name_of(Arch::arm_cpu_bf16) == "arm_cpu_bf16");

static_assert(tile_supported<sm_80, tf32, tf32, float, float>(16, 16, 8));
static_assert(tile_supported<sm_80, const f16, const f16, f16, float>(8, 32, 16));
static_assert(!tile_supported<sm_80, float, float, float>(16, 16, 8));
static_assert(tile_supported<spr, std::uint8_t, std::int8_t, std::int32_t>());
static_assert(!tile_supported<sm_80, std::uint8_t, std::int8_t, std::int32_t>());
static_assert(!tile_supported<spr, bf16, bf16, bf16>());

template <class... Foreign>
constexpr bool refused = ((!tile_supported<spr, Foreign, Foreign, std::int32_t>() &&
                           !tile_supported<spr, std::int8_t, std::int8_t, Foreign>(1, 1, 1) &&
                           !tile_supported<sm_80, Foreign, Foreign, Foreign>(8, 8, 4)) &&
                          ...);
static_assert(refused<char, bool, std::byte, std::int16_t, std::uint32_t, std::int64_t, long double,
                      std::string, double*, void>);

template <class T, int k>
requires(tile_supported<spr, T, T, float>(16, 16, k)) constexpr bool constrained() { return true; }
template <class T, int k>
constexpr bool constrained() {
  return false;
}
static_assert(constrained<bf16, 32>() && !constrained<bf16, 33>() && !constrained<f16, 32>());

template <class P>
constexpr bool has_shape(int m, int n, int k) {
  return TileSize{P::M, P::N, P::K} == TileSize{m, n, k} && P::A::rows == m && P::A::columns == k &&
         P::B::rows == k && P::B::columns == n && P::C::rows == m && P::C::columns == n &&
         P::D::rows == m && P::D::columns == n;
}
static_assert(has_shape<TileParams<gfx90a, f16, f16, float>>(16, 16, 16));
static_assert(has_shape<TileParams<gfx90a, bf16, bf16, float>>(16, 16, 16));
static_assert(has_shape<TileParams<gfx90a, std::int8_t, std::int8_t, std::int32_t>>(16, 16, 16));
static_assert(has_shape<TileParams<gfx90a, double, double, double>>(16, 16, 4));
static_assert(has_shape<TileParams<gfx90a, f16, f16, float, float, 32, 32, 8>>(32, 32, 8));
static_assert(has_shape<TileParams<spr, bf16, bf16, float>>(16, 16, 32));
static_assert(has_shape<TileParams<spr, bf16, bf16, float, float, 3, 5, 7>>(3, 5, 7));

static_assert(emulated(spr) != spr && emulated(emulated(spr)) == emulated(spr) &&
              name_of(emulated(spr)) == name_of(spr));
static_assert(has_shape<TileParams<emulated(spr), bf16, bf16, float>>(16, 16, 32));
static_assert(!tile_supported<emulated(spr), f16, f16, float>());
static_assert(sub_group_size(emulated(Arch::intel_gpu_dg2_g11)) == 8 &&
              sub_group_size(Arch::intel_gpu_pvc) == 16);

using Mixed = TileParams<sm_80, f16, f16, f16, float, 8, 32, 16>;
static_assert(std::is_same_v<Mixed::A, Tile<sm_80, f16, Use::a, 8, 16>> &&
              std::is_same_v<Mixed::B, Tile<sm_80, f16, Use::b, 16, 32>> &&
              std::is_same_v<Mixed::C, Tile<sm_80, f16, Use::accumulator, 8, 32>> &&
              std::is_same_v<Mixed::D, Tile<sm_80, float, Use::accumulator, 8, 32>>);
static_assert(std::is_same_v<TileParams<sm_80, tf32, tf32, float>::A::value_type, float>);

}  // namespace
}  // namespace matloom::test
