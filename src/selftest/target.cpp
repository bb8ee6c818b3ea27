#include "selftest/target.hpp"

#include <functional>

#include "core/contraction.hpp"
#include "core/fail.hpp"
#include "selftest/mirror.hpp"
#include "selftest/sparse_array.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Their number is a prime that no route's number of tiles is a multiple of, so all pairs come up.
constexpr int forced_parts[] = {1, 2, 1, 3, 0, 2, 5, 1, 4, 0, 7, 1, 16};

/// `place` gives each of the call's operands as the library is to see it.
template <class Place, class Use>
auto with_problem(const Call& call, Place place, Use use) {
  Output c = call.c;
  static_cast<Operand&>(c) = place(call.given ? call.given->c : call.c);
  Options options = call.options;
  if (const auto& given = call.given) {
    if (given->bias) options.bias = place(*given->bias);
    if (given->scale_a) options.scale_a = place(*given->scale_a);
    if (given->scale_b) options.scale_b = place(*given->scale_b);
    const Operand &a = place(given->a), &b = place(given->b);
    if (!given->subscripts.empty())
      return use(make_contraction(given->subscripts, a, b, c, options));
    return use(given->offsets ? make_grouped_problem(a, b, place(*given->offsets), c, options)
                              : make_problem(a, b, c, options));
  }
  if (call.bias) options.bias = place(*call.bias);
  if (call.sparse_a) {
    const Operand& b = place(call.b);
    return use(make_problem(place(*call.sparse_a), b, c, options));
  }
  const Operand& a = place(call.a);
  if (call.sparse_b) return use(make_problem(a, place(*call.sparse_b), c, options));
  return use(make_problem(a, place(call.b), c, options));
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

bool Target::is_emulated() const {
  if (!is_gpu() || platform == nullptr) return false;
  return device.kind == Device::Kind::sycl ? plugin_of(device.kind).queues->is_cpu(device)
                                           : name.starts_with("emulated");
}

std::vector<Types> Target::kernel_types() const {
  if (only_adds_bf16()) return {DType::bf16, {DType::bf16, DType::bf16, f32}};
  std::vector<Types> types{DType::bf16,   {DType::bf16, DType::bf16, f32},
                           {i8, i8, i32}, {u8, i8, i32},
                           {i8, u8, i32}, {u8, u8, i32}};
  if (name.starts_with("emulated_amx")) return types;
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
    return observer(call.c.memory);
  }
  Mirror gpu(platform, device);
  Options& options = given.options;
  if (call.scalars_on_device) {
    const DType type = arithmetic_type(call.sparse_a ? call.sparse_a->dtype : call.a.dtype,
                                       call.sparse_b ? call.sparse_b->dtype : call.b.dtype,
                                       call.c.dtype, options.dtype);
    options.alpha = gpu.upload(options.alpha, type);
    if (options.activation != Activation::swiglu) options.beta = gpu.upload(options.beta, type);
  }
  const auto upload = [&](const auto& operand) { return gpu.upload(operand); };
  try {
    with_problem(given, upload, multiply);
  } catch (const Error&) {
    gpu.download();  // to show what a refused call wrote
    throw;
  }
  gpu.download();
  observer(call.c.memory);
}

Explanation Target::explain(const Backend& backend, const Call& call) const {
  const auto relabel = [&](auto operand) {
    if (is_gpu()) operand.device = device;
    return operand;
  };
  return with_problem(handled(backend, call), relabel,
                      [&](const auto& problem) { return matloom::explain(backend, problem); });
}

}  // namespace matloom::test
