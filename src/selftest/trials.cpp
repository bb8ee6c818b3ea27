#include "selftest/trials.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "gpu/native.hpp"
#include "gpu/routes/mma/plan.hpp"
#include "selftest/encoded.hpp"
#include "selftest/sparse_results.hpp"
#include "selftest/tensors.hpp"

namespace matloom::test {
namespace {

/// What a dense case is about, by its number. Those from `swept` on have random sizes.
enum DenseCase : std::uint8_t {
  // The first four have A and B in each pair of orders, which a matrix engine loads differently.
  unscaled = 2,
  k_in_parts = 3,
  any_strides = 4,
  device_scalars = 5,
  times_transpose = 6,
  one_triangle = 7,
  overwrites_a = 8,
  swept = 9,
};

/// A sparse case's number chooses one of these widths, and with it a family of kernels. The first
/// three are plain `C = A @ B`, which has kernels of its own.
constexpr std::array<Index, 8> sparse_widths{-1, 48, 3, -1, 48, 3, 272, 35};
constexpr int plain_sparse_cases = 3;

void add_sparse(std::vector<Trial>& trials, Trial trial, bool brief) {
  using enum DType;
  trial.types = {f32};
  if (!brief) trial.types.insert(trial.types.end(), {f64, c64, c128, f16, bf16, i32, i64});
  trial.shapes = {};
  trial.cases = sparse_widths.size();
  trials.push_back(std::move(trial));
}

void add_cpu_trials(std::vector<Trial>& trials, const cpu::Isa* isa, bool brief) {
  using enum DType;
  const std::string name = cpu::name_of(*isa);
  Target target{name, isa, {}};
  std::vector<Types> types{f32, bf16, {u8, i8, i32}};
  if (!brief) {
    types = types_of(GpuRoute::any);
    types.emplace_back(i16, i16, i32);
  }
  if (target.only_adds_bf16()) types = target.kernel_types();
  for (const auto& [force, route] : cpu_routes) {
    if (force == cpu::Force::nothing) continue;  // the planner then takes one of the others
    Trial trial{text(name, " ", route), target, "", types};
    trial.target.force = force;
    trial.shapes = {{{48, 80, 64}}, {{37, 71, 90}}, {{19, 35, 67}, {2}}};
    if (force == cpu::Force::split_k) trial.shapes = {{{16, 32, 608}}, {{7, 19, 901}}};
    if (force == cpu::Force::dots) trial.shapes = {{{32, 4, 256}}, {{29, 3, 301}}, {{1, 45, 211}}};
    if (force == cpu::Force::small) {
      trial.shapes = {{{16, 16, 16}, {9}}, {{3, 3, 3}, {211}}, {{13, 27, 9}, {2, 5}}};
    }
    trial.cases = swept + (brief ? 0 : 6);
    trials.push_back(trial);
  }
  if (target.only_adds_bf16()) return;
  add_sparse(trials, {name + " sparse", target}, brief);
  target.handling = Handling::prepared;
  add_sparse(trials, {name + " SparseMatrix", target}, brief);
}

void add_gpu_trials(std::vector<Trial>& trials, const Target& gpu, bool brief) {
  using enum DType;
  using enum GpuRoute;
  using Shapes = std::vector<BatchedSizes>;
  // Each has several tiles and steps of K.
  const Shapes tiled = gpu.is_emulated()
                           ? Shapes{{{48, 144, 144}}, {{134, 37, 42}}, {{22, 19, 290}, {2}}}
                           : Shapes{{{272, 304, 400}}, {{270, 301, 150}}, {{70, 41, 700}, {3}}};
  const Shapes batches{{{16, 16, 16}, {gpu.sized(77, 7)}},
                       {{3, 3, 3}, {gpu.sized(2111, 211)}},
                       {{6, 10, 7}, {3, gpu.sized(211, 11)}}};
  const Shapes engine_batches{{{32, 32, 32}, {gpu.sized(77, 3)}},
                              {{19, 27, 21}, {3, gpu.sized(31, 2)}}};
  const Index wide = gpu.sized(528, 48);
  const Shapes vectors{{{2, wide, 512}},
                       {{3, wide + 5, 301}},
                       {{1, wide + 3, 701}},
                       {{3, 2, gpu.sized(9000, 1100)}, {2}}};
  const Shapes thin{{{32, wide, 256}}, {{27, wide + 5, 301}}, {{gpu.sized(2100, 300), 9, 16}}};

  const auto add = [&](const char* name, GpuRoute route, const char* mark, int tiles,
                       const Shapes& shapes, std::vector<Types> types,
                       Precision precision = Precision::full) {
    trials.push_back({name, gpu, mark, std::move(types), shapes, tiles, precision, nullptr,
                      swept + (brief ? 0 : 3)});
    trials.back().target.gpu_route = route;
  };
  const auto all_or = [&](std::vector<Types> few) {
    return brief ? std::move(few) : types_of(any);
  };
  const std::vector<Types> reals{bf16, f16, {bf16, bf16, f32}, {f16, f16, f32}, f32, f64};
  std::vector<Types> mixed{{i8, f16, f32}};
  if (!brief) mixed.insert(mixed.end(), {{i8, i16, i16}, {f32, f64, f64}, {f32, c128, c128}});
  const gpu::NativeRoute* const own = gpu.facts().native;
  const int native_tiles = own != nullptr ? own->forced_tiles() : 1;

  add("general", general, "general kernel", 3, tiled, all_or({f32, f64}));
  add("repacking", general, "repacked", 1, {{{64, 128, 64}}, tiled[1], tiled[2]}, mixed);
  if (!brief) {
    constexpr Index k = gpu::longest_chain;
    add("long sums", general, "general kernel", 3, {{{16, 16, k + 64}}, {{5, 7, 2 * k + 9}}},
        {f32, c64, {i8, i8, f32}});
  }
  add("small", small, " a thread, ", 5, batches, all_or({f32, f16, {i8, i8, i32}, c64}));
  add("small, engine", small, "a sub-group on the matrix engine", 7, engine_batches, reals);
  add("skinny", skinny, "dot products", 2, vectors, all_or({f32, bf16}));
  add("skinny, engine", skinny, "skinny kernel, matrix engine", 3, thin, reals);
  add("mma", mma, "mma kernel", gpu::half_mma_tiles.size(), tiled, types_of(native));
  add("mma, f64", mma, "mma kernel", gpu::real_mma_tiles.size(), tiled, {f32, f64, c64, c128});
  add("mma, tf32", mma, " in tf32", gpu::narrow_mma_tiles.size(), tiled, {f32}, Precision::tf32);
  add("hopper", native, "hopper kernel", native_tiles, tiled, types_of(native));
  add("hopper, tf32", native, "hopper kernel, tf32", native_tiles, tiled, {f32}, Precision::tf32);
  add("hopper, split", native, "split f32", native_tiles, {{{272, 144, 528}}, {{141, 270, 601}}},
      {f32}, Precision::split);

  Target prepared = gpu;
  prepared.handling = Handling::prepared;
  // With 7, the segments kernel is also forced to take its general form.
  constexpr int sparse_tiles = 7;
  add_sparse(trials, {"sparse segments", gpu, "sparse segments", {}, {}, sparse_tiles}, brief);
  add_sparse(trials, {"sparse bundles", prepared, "sparse bundles", {}, {}, sparse_tiles}, brief);
}

/// Makes the floating-point inputs such that a matrix engine multiplies them exactly. tf32 has no
/// more digits than f16, and some of AMD's engines read a subnormal f16 as zero.
void fit_to_engine(const Call& call) {
  for (const Array* x : {&call.a, &call.b}) {
    if (x->dtype != DType::f16 && call.options.precision != Precision::tf32) continue;
    for (const Index offset : offsets_of(x->shape, x->strides)) {
      const double half = convert(DType::f16, load(x->dtype, x->at(offset))).value.real();
      store(x->dtype, x->at(offset), std::abs(half) < 0x1p-14 ? 0.0 : half);
    }
  }
}

Call dense_call(Maker& maker, const Trial& trial, Types types, int number) {
  if (trial.encoded) {
    if (number % 4 == 3)
      return contraction_call(maker, types, {2, 9, 5, 3, 11, 7, 12, 3}, Strides::any);
    constexpr Encodings kinds[] = {{.packs = true}, {.narrows = true}, {.groups = 3}};
    Encodings kind = kinds[number % 4];
    kind.rounds = kind.packs && number / 8 % 2 != 0;
    return encoded_call(maker, types.c, trial.shapes[number / 4 % 2].sizes, kind, Strides::blas);
  }
  // Small integers would hide a byte that is read with the wrong sign.
  const Fill exact = kind_of(types.c) == Kind::integer ? Fill::wide : Fill::small;
  const bool square = number == times_transpose || number == one_triangle;
  const int ragged = square ? 1 : 1 + number % static_cast<int>(trial.shapes.size() - 1);
  BatchedSizes shape = trial.shapes[number < any_strides ? 0 : ragged];
  auto& [m, n, k] = shape.sizes;
  if (maker.one_in(2)) std::swap(m, n);
  if (number >= swept) {
    for (Index* size : {&m, &n, &k}) *size = maker.between(1, *size);
  }
  const bool thin =
      trial.target.gpu_route == GpuRoute::skinny || trial.target.force == cpu::Force::dots;
  if (square) m = n = thin ? std::min(m, n) : std::max(m, n);
  if (number == overwrites_a) k = n;

  if (number == any_strides || number == device_scalars || number >= swept) {
    const Strides strides = number == device_scalars ? Strides::blas : Strides::any;
    Call call = maker.call(types, shape.sizes, strides, Fill::wide, shape.batch);
    if (is_zero(call.options.alpha)) call.options.alpha = 1;
    call.scalars_on_device = number == device_scalars && trial.target.is_gpu();
    if (number >= swept && trial.backend != nullptr) maker.make_layer(call, strides, Fill::wide);
    return call;
  }
  const unsigned orders = number % 4 + (number != unscaled && maker.one_in(3) ? 4 : 0);
  Call call = aligned_call(maker, types, shape, orders, exact);
  if (number == unscaled || (number == k_in_parts && trial.target.gpu_route == GpuRoute::native))
    call.options = {};
  if (number == times_transpose && types.a == types.b) call.b = conjugated(transposed(call.a));
  if (number == one_triangle) {
    call.options.triangle = maker.pick({Triangle::lower, Triangle::upper});
  }
  if (number == overwrites_a && types.a == types.c) call.c = call.a;
  return call;
}

/// The reference adds duplicates before it multiplies, so its bound on rounding holds only without
/// them.
SparseArray without_duplicates(Maker& maker, Storage storage, DType type) {
  constexpr Index rows = 40;
  constexpr Index cols = 600;
  std::vector<Entry> entries;
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; ++col) {
      if (row == 9 || maker.one_in(70))
        entries.push_back({row, col, maker.number(type, Fill::wide)});
    }
  }
  return stored_as(maker, storage, type, rows, cols, std::move(entries));
}

Case sparse_case(Maker& maker, const Trial& trial, DType type, int number) {
  const bool plain = number < plain_sparse_cases;
  const Index width = sparse_widths[number];
  const Fill fill = number % 2 == 0 ? Fill::small : Fill::wide;
  const Storage storage = every_storage[number % every_storage.size()];
  auto matrix =
      std::make_shared<SparseArray>(fill == Fill::small ? uneven(maker, storage, type, 1500)
                                                        : without_duplicates(maker, storage, type));
  const bool simple = plain || width % line_alignment == 0;
  Call call = sparse_call(maker, *matrix, simple || maker.one_in(2) ? Side::left : Side::right,
                          {type, type, width, simple ? Strides::row_major : Strides::any, fill});
  if (width % line_alignment == 0) {
    call.b = maker.array(type, call.b.shape, {.align = line_alignment}, fill);
  }
  if (is_zero(call.options.alpha)) call.options.alpha = 1;
  if (plain) {
    call.options = {};
    call.c = maker.result(type, call.c.shape, {.align = width > 3 ? line_alignment : 1}, {});
  }
  call.scalars_on_device &= !plain && trial.target.is_gpu();
  return {call, {}, matrix};
}

std::vector<Variant> variants_of(const Trial& trial, int number) {
  const Target& target = trial.target;
  if (trial.backend != nullptr) {
    return {{"nothing forced", std::shared_ptr<const Backend>(trial.backend, [](const auto*) {})}};
  }
  if (!target.is_gpu()) {
    return {target.variant(1, cpu::this_machine().l2_bytes), target.variant(3, tiny_l2_bytes)};
  }
  std::vector<Variant> variants;
  const bool sparse = trial.shapes.empty();
  if (sparse) variants.push_back(target.gpu_variant(-1, 0));
  const int dense_parts = number == k_in_parts ? 3 : number < any_strides ? 1 : number % 3;
  for (int tile = 0; tile < trial.tiles; ++tile) {
    variants.push_back(target.gpu_variant(tile, sparse ? (tile + number) % 4 : dense_parts));
  }
  return variants;
}

}  // namespace

std::vector<Trial> trials_of(const Subject& subject) {
  std::vector<Trial> trials;
  Trial usual{"default", {"cpu", cpu::this_machine().isa, {}}};
  for (const cpu::Isa* isa : subject.isas) add_cpu_trials(trials, isa, subject.brief);
  if (subject.platform != nullptr) {
    usual.target = {subject.platform->name(), nullptr,       {}, {}, {},
                    subject.platform,         subject.device};
    add_gpu_trials(trials, usual.target, subject.brief);
  }
  usual.backend = subject.usual;
  usual.types = subject.brief ? std::vector<Types>{DType::f32} : types_of(GpuRoute::any);
  usual.shapes = {{{96, 112, 128}}, {{131, 77, 90}, {2}}, {{5, 7, 6}, {99}}, {{1, 150, 333}}};
  usual.cases = swept + 2;  // which have a bias or an activation
  trials.push_back(usual);
  Trial encoded = usual;
  encoded.name = "default, other forms";
  encoded.types = {DType::f32, DType::bf16};
  encoded.shapes = {{{2, 70, 261}}, {{37, 38, 135}}};
  encoded.encoded = true;
  encoded.cases = subject.brief ? 7 : 32;
  trials.push_back(encoded);
  usual.name = "default, sparse";
  add_sparse(trials, usual, subject.brief);
  usual.name = "default, sparse results";
  usual.types = {};
  usual.sparse_results = true;
  usual.cases = ResultChecks::shapes * (subject.brief ? 1 : 3);
  trials.push_back(usual);
  return trials;
}

Case make_case(const Trial& trial, Types types, int number, std::uint64_t seed) {
  Maker maker(seed);
  if (trial.target.is_gpu()) {
    maker.favour_aligned_lines();
    maker.keep_between_guard_bands();
  }
  Case made = trial.shapes.empty() ? sparse_case(maker, trial, types.a, number)
                                   : Case{dense_call(maker, trial, types, number)};
  made.call.options.precision = trial.precision;
  if (!made.call.exact) fit_to_engine(made.call);
  made.variants = variants_of(trial, number);
  return made;
}

}  // namespace matloom::test
