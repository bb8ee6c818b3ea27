#include "support/target.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/fail.hpp"
#include "cpu/isa/emulated_amx.hpp"
#include "platforms/emulated/platform.hpp"
#include "support/digest.hpp"
#include "support/mirror.hpp"
#include "support/sparse_array.hpp"

namespace matloom::test {
namespace {

using enum DType;

constexpr std::pair<cpu::Force, const char*> forces[] = {
    {cpu::Force::nothing, "nothing"},   {cpu::Force::packed, "packed"},
    {cpu::Force::in_place, "in_place"}, {cpu::Force::buffered, "buffered"},
    {cpu::Force::split_k, "split_k"},   {cpu::Force::dots, "dots"},
    {cpu::Force::small, "small"}};

using GpuRoute = gpu::Force::Route;
constexpr std::pair<GpuRoute, const char*> gpu_routes[] = {
    {GpuRoute::any, "nothing"},   {GpuRoute::general, "general"}, {GpuRoute::small, "small"},
    {GpuRoute::skinny, "skinny"}, {GpuRoute::mma, "mma"},         {GpuRoute::native, "hopper"}};

/// Their number is a prime that no route's number of tiles is a multiple of, so all pairs come up.
constexpr int forced_parts[] = {1, 2, 1, 3, 0, 2, 5, 1, 4, 0, 7, 1, 16};

/// `place` gives each of the call's operands as the library is to see it.
template <class Place, class Use>
auto with_problem(const Call& call, Place place, Use use) {
  Output c = call.c;
  static_cast<Operand&>(c) = place(call.c);
  if (call.sparse_a) {
    const Operand& b = place(call.b);
    return use(make_problem(place(*call.sparse_a), b, c, call.options));
  }
  const Operand& a = place(call.a);
  if (call.sparse_b) return use(make_problem(a, place(*call.sparse_b), c, call.options));
  return use(make_problem(a, place(call.b), c, call.options));
}

/// A GPU that the cases run on.
struct Place {
  const char* name;
  const gpu::Platform* platform;
  Device device;
};

std::vector<Place> gpu_places() {
  std::vector<Place> places;
  for (const auto& [name, device] :
       {std::pair{"cuda", Device::cuda()}, {"sycl", Device::sycl()}, {"hip", Device::hip()}}) {
    places.push_back({name, present_platform(device), device});
  }
  for (const gpu::Platform* platform : gpu::emulated::platforms()) {
    places.push_back({platform->name(), platform, Device::cuda()});
  }
  return places;
}

/// Whether it also runs what does not depend on the width. One of the emulated widths does.
bool is_main(const gpu::Platform* platform) {
  const auto& widths = gpu::emulated::platforms();
  return std::ranges::count(widths, platform) == 0 || platform == widths.back();
}

Target on_gpu(const Place& place, std::pair<GpuRoute, const char*> route) {
  return {text(place.name, "_force_", route.second),
          nullptr,
          {},
          {},
          route.first,
          place.platform,
          place.device};
}

std::vector<Target> with_each_handling(const std::vector<Target>& places) {
  std::vector<Target> targets;
  for (const Target& x : places) {
    const std::string place = x.name.substr(0, x.name.find("_force_"));
    for (const auto& [handling, name] : {std::pair{Handling::borrowed, "borrowed"},
                                         {Handling::trusted, "trusted"},
                                         {Handling::prepared, "prepared"}}) {
      if (handling == Handling::trusted && !is_main(x.platform)) continue;
      targets.push_back({text(place, "_force_", name), x.isa, x.force, handling, x.gpu_route,
                         x.platform, x.device});
    }
  }
  return targets;
}

}  // namespace

gpu::Force forced(GpuRoute route, int tile, int parts) {
  gpu::Force force{route, tile, parts};
  if (parts > 0) force.bundles.subgroups = 1 << parts % 4;
  if (tile < 0) return force;
  using enum gpu::Force::SkinnyKernel;
  force.skinny = tile % 3 == 1 ? dots : stream;
  // On so few multiprocessors, each block of the streaming kernel takes several shares.
  if (route == GpuRoute::skinny && tile % 3 == 2) force.multiprocessors = 3;
  force.segments = {.team_log = tile % 6, .subgroups = 1 << tile % 4, .general = tile % 7 == 6};
  force.bundles.team_log = tile / 2 % 6;
  force.bundles.words = 1 + tile % 2;
  return force;
}

const gpu::Platform* present_platform(Device device) {
  return device_count(device.kind) > device.index ? &platform_of(device) : nullptr;
}

bool Target::is_emulated() const {
  if (!is_gpu() || platform == nullptr) return false;
  return device.kind == Device::Kind::sycl ? plugin_of(device.kind).queues->is_cpu(device)
                                           : name.starts_with("emulated");
}

std::vector<Types> Target::kernel_types() const {
  std::vector<Types> types{DType::bf16,   {DType::bf16, DType::bf16, f32},
                           {i8, i8, i32}, {u8, i8, i32},
                           {i8, u8, i32}, {u8, u8, i32}};
  if (isa == &cpu::emulated_amx()) return types;
  if (is_gpu()) types.insert(types.end(), {DType::bf16, DType::f16, {DType::f16, DType::f16, f32}});
  if (gpu_route == GpuRoute::native) return types;
  if (is_gpu()) {
    types.insert(types.end(), {f32, f32, f32, f64, f64, c64, c128, i8, i16, i32, i64, boolean});
    return types;
  }
  // f32 and f64 have the most routes, so a sweep draws them the most often.
  types.insert(types.end(), {f32,
                             f32,
                             f32,
                             f32,
                             f64,
                             f64,
                             f64,
                             c64,
                             c128,
                             DType::f16,
                             {i16, i16, i32},
                             i32,
                             i64,
                             boolean});
  return types;
}

Variant Target::variant(int threads, Index l2_bytes) const {
  if (is_gpu()) return {"the GPU", gpu::make_backend(*platform, {gpu_route})};
  cpu::Machine machine{isa, threads, l2_bytes};
  if (force == cpu::Force::small)
    machine.last_cache_bytes = 0;  // so that a small C is streamed too
  return {text(threads, " threads, L2 of ", l2_bytes, " bytes"), cpu::make_backend(machine, force)};
}

Variant Target::gpu_variant(int tile, int parts) const {
  return {text("tile ", tile, " and parts ", parts),
          gpu::make_backend(*platform, forced(gpu_route, tile, parts))};
}

std::vector<Variant> Target::variants(int turn) const {
  const Index real = cpu::this_machine().l2_bytes;
  if (is_gpu())
    return {variant(1, real), gpu_variant(turn, forced_parts[turn % std::size(forced_parts)])};
  return {variant(3, real), variant(1, real), variant(3, tiny_l2_bytes), variant(1, tiny_l2_bytes),
          variant(3, large_l2_bytes)};
}

Call Target::handled(const Backend& backend, Call call) const {
  std::optional<SparseOperand>& matrix = call.sparse_a ? call.sparse_a : call.sparse_b;
  if (!matrix || matrix->trusted || matrix->prepared != nullptr) return call;
  if (handling == Handling::trusted) matrix->trusted = may_be_trusted(*matrix);
  if (handling == Handling::prepared) {
    call.prepared = prepare(backend, *matrix);
    matrix = call.prepared->operand();
  }
  return call;
}

std::shared_ptr<detail::PreparedSparse> Target::prepare(const Backend& backend,
                                                        const SparseOperand& matrix) const {
  Mirror gpu(platform, device);
  return backend.prepare(is_gpu() ? gpu.upload(matrix) : matrix, nullptr);
}

void Target::set_values(detail::PreparedSparse& state, const Array& values) const {
  Mirror gpu(platform, device);
  const void* data = is_gpu() ? gpu.upload(values).data : values.data;
  state.set_values(static_cast<const std::byte*>(data), values.strides[0], nullptr);
}

void Target::run(const Backend& backend, const Call& call) const {
  const auto multiply = [&](const auto& problem) { dispatch(backend, problem); };
  Call given = handled(backend, call);
  if (!is_gpu()) {
    with_problem(given, std::identity{}, multiply);
    return add_to_digest(call.c.memory);
  }
  Mirror gpu(platform, device);
  Options& options = given.options;
  if (call.scalars_on_device) {
    const DType type = arithmetic_type(call.sparse_a ? call.sparse_a->dtype : call.a.dtype,
                                       call.sparse_b ? call.sparse_b->dtype : call.b.dtype,
                                       call.c.dtype, options.dtype);
    for (Scalar* scalar : {&options.alpha, &options.beta}) *scalar = gpu.upload(*scalar, type);
  }
  const auto upload = [&](const auto& operand) { return gpu.upload(operand); };
  try {
    with_problem(given, upload, multiply);
  } catch (const Error&) {
    gpu.download();  // to show what a refused call wrote
    throw;
  }
  gpu.download();
  add_to_digest(call.c.memory);
}

Explanation Target::explain(const Backend& backend, const Call& call) const {
  const auto relabel = [&](auto operand) {
    if (is_gpu()) operand.device = device;
    return operand;
  };
  return with_problem(handled(backend, call), relabel,
                      [&](const auto& problem) { return matloom::explain(backend, problem); });
}

std::vector<Target> every_cpu_route() {
  std::vector<const cpu::Isa*> isas(cpu::supported_isas().begin(), cpu::supported_isas().end());
  isas.push_back(&cpu::emulated_amx());
  std::vector<Target> targets;
  for (const cpu::Isa* isa : isas) {
    const char* name = isa == &cpu::emulated_amx() ? "emulated_amx" : cpu::name_of(*isa);
    for (const auto& [force, route] : forces) {
      targets.push_back({text(name, "_force_", route), isa, force});
    }
  }
  return targets;
}

std::vector<Target> every_gpu_route() {
  std::vector<Target> targets;
  for (const auto& [route, name] : gpu_routes) {
    for (const Place& place : gpu_places()) {
      if (route == GpuRoute::native && std::string_view(place.name) != "cuda") continue;
      // The general route uses no sub-groups, and an unforced planner takes one of the other
      // routes.
      if ((route == GpuRoute::general || route == GpuRoute::any) && !is_main(place.platform))
        continue;
      targets.push_back(on_gpu(place, {route, name}));
    }
  }
  return targets;
}

std::vector<Target> every_gpu() {
  std::vector<Target> targets;
  for (const Place& place : gpu_places()) targets.push_back(on_gpu(place, gpu_routes[0]));
  return targets;
}

std::vector<Target> every_route() {
  std::vector<Target> targets = every_cpu_route();
  std::ranges::copy(every_gpu_route(), std::back_inserter(targets));
  return targets;
}

std::vector<Target> every_isa() {
  std::vector<Target> targets = every_route();
  std::erase_if(targets, [](const Target& x) { return x.force != cpu::Force::nothing; });
  return targets;
}

std::vector<Target> every_cpu_isa() {
  std::vector<Target> targets = every_isa();
  std::erase_if(targets,
                [](const Target& x) { return x.is_gpu() || x.isa == &cpu::emulated_amx(); });
  return targets;
}

std::vector<Target> every_gpu_sparse_route() { return with_each_handling(every_gpu()); }

std::vector<Target> every_sparse_route() {
  std::vector<Target> places = every_cpu_isa();
  std::ranges::copy(every_gpu(), std::back_inserter(places));
  return with_each_handling(places);
}

std::vector<Target> every_prepared_route() {
  std::vector<Target> targets = every_sparse_route();
  std::erase_if(targets, [](const Target& x) { return x.handling != Handling::prepared; });
  return targets;
}

}  // namespace matloom::test
