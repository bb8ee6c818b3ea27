#include "support/target.hpp"

#include <map>
#include <utility>

#include "core/fail.hpp"
#include "cpu/isa/emulated_amx.hpp"
#include "cuda/backend.hpp"
#include "support/sparse_array.hpp"

namespace matloom::test {
namespace {

using enum DType;

constexpr std::pair<cpu::Force, const char*> forces[] = {
    {cpu::Force::nothing, "nothing"},   {cpu::Force::packed, "packed"},
    {cpu::Force::in_place, "in_place"}, {cpu::Force::buffered, "buffered"},
    {cpu::Force::split_k, "split_k"},   {cpu::Force::dots, "dots"},
    {cpu::Force::small, "small"}};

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
};

template <class Use>
auto with_problem(const Call& call, Use use) {
  if (call.sparse_a) return use(make_problem(*call.sparse_a, call.b, call.c, call.options));
  if (call.sparse_b) return use(make_problem(call.a, *call.sparse_b, call.c, call.options));
  return use(make_problem(call.a, call.b, call.c, call.options));
}

}  // namespace

bool Target::takes(Types types) const {
  return !is_gpu() ||
         (types.a == types.c && types.b == types.c && (types.c == f32 || types.c == f64));
}

std::vector<Types> Target::kernel_types() const {
  if (is_gpu()) return {f32, f64};
  std::vector<Types> types{DType::bf16,   {DType::bf16, DType::bf16, f32},
                           {i8, i8, i32}, {u8, i8, i32},
                           {i8, u8, i32}, {u8, u8, i32}};
  if (isa == &cpu::emulated_amx()) return types;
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
  if (is_gpu()) {
    return {"the GPU",
            cuda::make_backend({force == cpu::Force::nothing ? cuda::Force::Route::any
                                                             : cuda::Force::Route::general})};
  }
  return {text(threads, " threads, L2 of ", l2_bytes, " bytes"),
          cpu::make_backend({isa, threads, l2_bytes}, force)};
}

std::vector<Variant> Target::variants() const {
  const Index real = cpu::this_machine().l2_bytes;
  if (is_gpu()) return {variant(1, real)};
  return {variant(3, real), variant(1, real), variant(3, tiny_l2_bytes), variant(1, tiny_l2_bytes)};
}

Call Target::handled(const Backend& backend, Call call) const {
  std::optional<SparseOperand>& matrix = call.sparse_a ? call.sparse_a : call.sparse_b;
  if (!matrix || matrix->trusted || call.prepared) return call;
  if (handling == Handling::trusted) matrix->trusted = may_be_trusted(*matrix);
  if (handling == Handling::prepared) {
    call.prepared = backend.prepare(*matrix);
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
  dispatch(backend,
           make_problem(gpu.upload(call.a), gpu.upload(call.b), gpu.upload(call.c), call.options));
  gpu.download();
}

Explanation Target::explain(const Backend& backend, const Call& call) const {
  Call moved = handled(backend, call);
  if (is_gpu()) moved.a.device = moved.b.device = moved.c.device = Device::cuda();
  return with_problem(moved,
                      [&](const auto& problem) { return matloom::explain(backend, problem); });
}

std::vector<Target> every_route() {
  std::vector<const cpu::Isa*> isas(cpu::supported_isas().begin(), cpu::supported_isas().end());
  isas.push_back(&cpu::emulated_amx());
  std::vector<Target> targets;
  for (const cpu::Isa* isa : isas) {
    const char* name = isa == &cpu::emulated_amx() ? "emulated_amx" : cpu::name_of(*isa);
    for (const auto& [force, route] : forces) {
      targets.push_back({text(name, "_force_", route), isa, force});
    }
  }
  targets.push_back({"cuda_force_nothing", nullptr, cpu::Force::nothing});
  targets.push_back({"cuda_force_general", nullptr, cpu::Force::packed});
  return targets;
}

std::vector<Target> every_isa() {
  std::vector<Target> targets = every_route();
  std::erase_if(targets,
                [](const Target& x) { return !x.is_gpu() && x.force != cpu::Force::nothing; });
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
