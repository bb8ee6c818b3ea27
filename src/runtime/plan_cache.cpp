#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>

namespace matloom {
namespace {

auto traits(const Matrix& x) {
  const auto address = reinterpret_cast<std::uintptr_t>(x.data);
  return std::tuple(address % plan_alignment, x.row, x.col, x.type, x.cast, x.conjugate);
}

auto traits(const BatchAxis& x) { return std::tie(x.extent, x.a, x.b, x.c); }

auto traits(const Problem& p) {
  return std::tuple(p.m, p.n, p.k, p.arithmetic, p.symmetry, p.epilogue.traits(), p.precision,
                    p.batch_invariant, p.transposed, p.device, p.a.data == p.b.data);
}

/// What only a layer has.
bool layers_alike(const Problem& p, const Problem& q) {
  const auto array = [](const Matrix& x) { return std::tuple(!x.data, x.row, x.col, x.type); };
  const auto scales = [&](const Scales& x) {
    return std::tuple(x.given, x.row_shift, x.col_shift, array(x.values));
  };
  const auto layer = [&](const Problem& x) {
    const Groups groups = x.groups.value_or(Groups{nullptr, DType::i32, 0, -1});
    return std::tuple(array(x.epilogue.bias), scales(x.scale_a), scales(x.scale_b),
                      x.packed ? std::tuple(x.packed->encoding, x.packed->panel_bytes)
                               : std::tuple(Encoding{}, Index{0}),
                      groups.type, groups.stride, groups.count);
  };
  return layer(p) == layer(q) && std::ranges::equal(p.batch, q.batch, [](auto& x, auto& y) {
           return x.bias == y.bias && x.scale_a == y.scale_a && x.scale_b == y.scale_b;
         });
}

/// Whether they agree in all that a planner may read.
bool plan_alike(const Problem& p, const Problem& q) {
  const auto alike = [](const auto& x, const auto& y) { return traits(x) == traits(y); };
  return alike(p, q) && alike(p.a, q.a) && alike(p.b, q.b) && alike(p.c, q.c) &&
         std::ranges::equal(p.batch, q.batch, alike) &&
         ((!is_layer(p) && !is_layer(q)) || layers_alike(p, q));
}

/// Hashes only the fields in which a program's products most often differ.
std::size_t hash_of(const Problem& p) {
  constexpr std::size_t factor = 0x9e3779b97f4a7c15;
  std::size_t hash = 0;
  for (const Index x : {p.m, p.n, p.k, p.a.row, p.b.row, batch_count(p.batch),
                        static_cast<Index>(p.a.type), Index{p.device.index}}) {
    hash = hash * factor + static_cast<std::size_t>(x);
  }
  return hash;
}

}  // namespace

void PlanCache::multiply(const Problem& problem) {
  sets_.with(hash_of(problem), [&](Set& set) {
    auto* found = std::ranges::find_if(
        set, [&](const auto& kept) { return kept && plan_alike(kept->problem, problem); });
    if (found == set.end()) {
      found = &set.back();
      *found = std::make_unique<const Kept>(Kept{problem, backend_.prepare(problem)});
    }
    std::rotate(set.begin(), found, found + 1);
    set.front()->plan->run(problem);
  });
}

}  // namespace matloom
