#include "support/target.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.hpp"
#include "cpu/isa/emulated_amx.hpp"
#include "support/sparse_array.hpp"

namespace matloom::test {
namespace {

using enum DType;

constexpr std::pair<cpu::Force, const char*> forces[] = {
    {cpu::Force::nothing, "nothing"},   {cpu::Force::packed, "packed"},
    {cpu::Force::in_place, "in_place"}, {cpu::Force::buffered, "buffered"},
    {cpu::Force::split_k, "split_k"},   {cpu::Force::dots, "dots"},
    {cpu::Force::small, "small"}};

using GpuRoute = cuda::Force::Route;
constexpr std::pair<GpuRoute, const char*> gpu_routes[] = {
    {GpuRoute::any, "nothing"},   {GpuRoute::general, "general"}, {GpuRoute::small, "small"},
    {GpuRoute::skinny, "skinny"}, {GpuRoute::mma, "mma"},         {GpuRoute::hopper, "hopper"}};

/// Their number is a prime that no route's number of tiles is a multiple of, so all pairs come up.
constexpr int forced_parts[] = {1, 2, 1, 3, 0, 2, 5, 1, 4, 0, 7, 1, 16};

/// Copies of a call's memory on the GPU, at the same offsets from a cache line.
class Mirror {
 public:
  explicit Mirror(const Backend& backend) : backend_(backend) {}

  Operand upload(const Array& array) {
    Copied& copy = copies_[array.memory.data()];
    if (!copy.buffer) {
      copy = {backend_.allocate(array.memory.size(), Device::cuda(), nullptr), array.memory.size()};
      cuda::transfer(copy.buffer.get(), array.memory.data(), copy.bytes, Device::cuda());
    }
    Operand operand = array;
    operand.data = copy.buffer.get() + (array.at(0) - array.memory.data());
    operand.device = Device::cuda();
    return operand;
  }

  Scalar upload(const Scalar& scalar, DType type) {
    Number number = scalar.value();
    number.whole = static_cast<std::uint64_t>(scalar.integer().value_or(0));
    const Operand copy = upload(scalars_.emplace_back(Array(type, {}).with({number})));
    return visit_dtype(type, [&]<class T>(std::type_identity<T>) {
      return Scalar::on_device(static_cast<const T*>(copy.data));
    });
  }

  void download() const {
    for (const auto& [host, copy] : copies_) {
      cuda::transfer(host, copy.buffer.get(), copy.bytes, Device::cuda());
    }
  }

 private:
  struct Copied {
    Buffer buffer;
    std::size_t bytes;
  };
  const Backend& backend_;
  std::map<std::byte*, Copied> copies_;
  std::vector<Array> scalars_;
};

template <class Use>
auto with_problem(const Call& call, Use use) {
  if (call.sparse_a) return use(make_problem(*call.sparse_a, call.b, call.c, call.options));
  if (call.sparse_b) return use(make_problem(call.a, *call.sparse_b, call.c, call.options));
  return use(make_problem(call.a, call.b, call.c, call.options));
}

}  // namespace

std::vector<Types> Target::kernel_types() const {
  std::vector<Types> types{DType::bf16,   {DType::bf16, DType::bf16, f32},
                           {i8, i8, i32}, {u8, i8, i32},
                           {i8, u8, i32}, {u8, u8, i32}};
  if (isa == &cpu::emulated_amx()) return types;
  if (is_gpu()) types.insert(types.end(), {DType::bf16, DType::f16, {DType::f16, DType::f16, f32}});
  if (gpu_route == GpuRoute::hopper) return types;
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
  if (is_gpu()) return {"the GPU", cuda::make_backend({gpu_route})};
  return {text(threads, " threads, L2 of ", l2_bytes, " bytes"),
          cpu::make_backend({isa, threads, l2_bytes}, force)};
}

Variant Target::gpu_variant(int tile, int parts) const {
  return {text("tile ", tile, " and parts ", parts), cuda::make_backend({gpu_route, tile, parts})};
}

std::vector<Variant> Target::variants(int turn) const {
  const Index real = cpu::this_machine().l2_bytes;
  if (is_gpu())
    return {variant(1, real), gpu_variant(turn, forced_parts[turn % std::size(forced_parts)])};
  return {variant(3, real), variant(1, real), variant(3, tiny_l2_bytes), variant(1, tiny_l2_bytes)};
}

Call Target::handled(const Backend& backend, Call call) const {
  std::optional<SparseOperand>& matrix = call.sparse_a ? call.sparse_a : call.sparse_b;
  if (!matrix || matrix->trusted || call.prepared) return call;
  if (handling == Handling::trusted) matrix->trusted = may_be_trusted(*matrix);
  if (handling == Handling::prepared) {
    call.prepared = backend.prepare(*matrix, nullptr);
    matrix = call.prepared->operand();
  }
  return call;
}

void Target::run(const Backend& backend, const Call& call) const {
  if (!is_gpu()) {
    return with_problem(handled(backend, call),
                        [&](const auto& problem) { dispatch(backend, problem); });
  }
  Mirror gpu(backend);
  Options options = call.options;
  if (call.scalars_on_device) {
    const DType type = arithmetic_type(call.a.dtype, call.b.dtype, call.c.dtype, options.dtype);
    for (Scalar* scalar : {&options.alpha, &options.beta}) *scalar = gpu.upload(*scalar, type);
  }
  dispatch(backend,
           make_problem(gpu.upload(call.a), gpu.upload(call.b), gpu.upload(call.c), options));
  gpu.download();
}

Explanation Target::explain(const Backend& backend, const Call& call) const {
  Call moved = handled(backend, call);
  if (is_gpu()) moved.a.device = moved.b.device = moved.c.device = Device::cuda();
  return with_problem(moved,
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
    targets.push_back({text("cuda_force_", name), nullptr, cpu::Force::nothing, {}, route});
  }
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

std::vector<Target> every_sparse_route() {
  std::vector<Target> targets;
  for (const Target& x : every_cpu_isa()) {
    for (const auto& [handling, name] : {std::pair{Handling::borrowed, "borrowed"},
                                         {Handling::trusted, "trusted"},
                                         {Handling::prepared, "prepared"}}) {
      targets.push_back({text(cpu::name_of(*x.isa), "_force_", name), x.isa, x.force, handling});
    }
  }
  return targets;
}

}  // namespace matloom::test
