// Each rule names what makes one side faster. The constants were fitted to random shapes on a Zen
// 3, a Zen 5, a Xeon with AMX and an H100. Where the two sides are level, the host keeps the
// product.
#include "accelerate/model.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "cpu/machine.hpp"
#include "runtime/devices.hpp"
#include "torch/abi.hpp"

namespace matloom::python::accelerate {
namespace {

constexpr Verdict too_small{false, "too small to repay the change of hands"};
constexpr Verdict level{false, "the host's kernels are as fast for it"};
constexpr Verdict bound_by_memory{false, "it is bound by memory, which the host reads as fast"};
constexpr Verdict unmeasured{false, "matloom's kernels are not tuned for this machine"};
constexpr const char* on_one_thread = "the host runs it on one thread";
constexpr const char* converts_first = "the host first converts the matrix to a wider type";
constexpr const char* no_fast_kernel = "the host has no fast kernel for this type";

/// Multiply-adds that take a plain loop about as long as one of our calls takes to start.
constexpr double least_work = 1 << 11;

struct Size {
  explicit Size(const Request& p) {
    const auto [batch, m, n, k] =
        std::array<double, 4>{static_cast<double>(p.batch), static_cast<double>(p.m),
                              static_cast<double>(p.n), static_cast<double>(p.k)};
    item_work = p.storage == Storage::dense ? m * n * k : static_cast<double>(p.entries) * n;
    work = batch * item_work;
    bytes = batch * (m * n + (m + n) * k) * size_of(p.type);
  }

  double item_work, work;  ///< multiply-adds
  double bytes;
};

bool has_vector(const Request& p) { return std::min(p.m, p.n) == 1; }
Index shortest_side(const Request& p) { return std::min({p.m, p.n, p.k}); }
Index longest_side(const Request& p) { return std::max({p.m, p.n, p.k}); }

// CPUs

/// `bf16_pairs` is AVX-512 on a CPU whose AVX512-BF16 is fast.
enum class Cores : std::uint8_t { untuned, avx2, avx512, bf16_pairs, amx };

Cores cores() {
  static std::atomic<int> known{-1};
  if (known.load(std::memory_order_relaxed) < 0) {
    const cpu::Machine machine = cpu::this_machine();
    const std::string_view isa = cpu::name_of(*machine.isa);
    const bool has_pairs = isa == "avx512_bf16" && !machine.slow_bf16_pairs;
    const Cores found = isa == "amx"                ? Cores::amx
                        : has_pairs                 ? Cores::bf16_pairs
                        : isa.starts_with("avx512") ? Cores::avx512
                        : isa.starts_with("avx2")   ? Cores::avx2
                                                    : Cores::untuned;
    known.store(static_cast<int>(found), std::memory_order_relaxed);
  }
  return static_cast<Cores>(known.load(std::memory_order_relaxed));
}

int threads_of(const Request& p) { return std::min(p.threads, cpu::thread_count()); }

/// Our pool is often asleep between a program's products, and must then be woken.
constexpr double waking_seconds = 40e-6;

/// What one core takes for a dense product of BLAS's types.
double core_seconds(const Request& p, const Size& size) {
  constexpr double vector_bytes_per_second = 2e11, memory_bytes_per_second = 3e10;
  const double width = size_of(p.type) * (is_complex(p.type) ? 2 : 1);
  return size.work * width / vector_bytes_per_second + size.bytes / memory_bytes_per_second;
}

Verdict ours(const char* reason, double seconds_alone) {
  return {true, reason, seconds_alone < waking_seconds ? 1 : 0};
}

/// Against a general BLAS, which packs both operands and takes a batch one item at a time.
Verdict against_blas(const Request& p, const Size& size) {
  constexpr double call_seconds = 60e-9, tiny_item = 1 << 10, repays_planning = 1 << 18;
  constexpr double saturates_a_thread = 1 << 26;
  constexpr Index thin_side = 128;
  const int threads = threads_of(p);
  const double seconds = core_seconds(p, size);
  const bool shared = threads > 1 && seconds >= waking_seconds;
  if (p.batch >= 32 && size.item_work <= tiny_item && !has_vector(p)) {
    return ours("the host makes a call for each tiny item of the batch",
                seconds + static_cast<double>(p.batch) * call_seconds / 4);
  }
  if (cores() == Cores::untuned) return unmeasured;
  if (p.host == Host::numpy && p.batch >= threads && shared && size.item_work < repays_planning) {
    return {true, "the host runs the batch on one thread"};
  }
  if (has_vector(p)) {
    const bool host_is_serial = p.host == Host::torch && p.batch == 1;  // MKL's generic path
    return host_is_serial && shared ? Verdict{true, on_one_thread} : bound_by_memory;
  }
  if (size.work < repays_planning || size.item_work < repays_planning / 4) return too_small;
  if (threads < p.threads) return {false, "matloom may use fewer threads than the host"};
  if (p.host_spins) {
    return {false,
            "the threads of NumPy's BLAS would spin beside ours; see OPENBLAS_THREAD_TIMEOUT"};
  }
  if (p.host == Host::torch && cores() >= Cores::avx512) {  // so MKL is not tuned for this CPU
    return ours("the host does not use this CPU's widest vectors", seconds);
  }
  if (shared && size.item_work > saturates_a_thread * threads && shortest_side(p) > thin_side) {
    return level;
  }
  return ours("the host spends more on packing and on its threads", seconds);
}

/// NumPy first makes a complex copy of a matrix that is real or c64, on one thread. We read it as
/// it is, and a real one takes half the arithmetic.
Verdict against_conversion(const Request& p, const Size& size) {
  if (cores() == Cores::untuned) return unmeasured;
  if (has_vector(p)) {
    constexpr double repays_planning = 1 << 13;
    if (size.work < repays_planning) return too_small;
    // The copy alone takes longer than our product on one thread.
    return ours(converts_first, p.host_spins ? 0 : core_seconds(p, size));
  }
  const Verdict verdict = against_blas(p, size);
  const bool halves = !is_complex(*p.converted) && verdict.reason == level.reason;
  return halves ? Verdict{true, converts_first} : verdict;
}

/// MKL and oneDNN cut a product into tasks that suit large, square matrices. Many threads then
/// wait for few, or pack the same operand.
bool is_shared_badly(const Request& p, const Size& size) {
  constexpr int many_threads = 4;
  constexpr Index thick = 192;
  const double repays_threads = p.batch > 1 ? 1 << 21 : 1 << 24;
  return p.threads >= many_threads && threads_of(p) == p.threads && !has_vector(p) &&
         shortest_side(p) < thick && size.work >= repays_threads && !is_complex(p.type);
}
constexpr Verdict shared_badly{true, "the host shares a thin product badly among its threads"};

/// Otherwise MKL on Intel's CPUs is at least as fast as we are, except for a layer of weights that
/// is applied to many rows. That gain is small, and has not been measured with an addend.
Verdict against_tuned_mkl(const Request& p, const Size& size) {
  if (cores() >= Cores::avx512 && is_shared_badly(p, size)) return shared_badly;
  constexpr Index many_rows = 512, wide = 64;
  constexpr double long_product = 1 << 27;
  const bool is_tall = p.m >= std::max(p.n, many_rows) && std::min(p.n, p.k) >= wide;
  if (cores() >= Cores::avx512 && p.type == DType::f32 && !p.adds && is_tall && p.b_by_column &&
      !p.a_by_column && size.item_work >= long_product && threads_of(p) == p.threads) {
    return {true, "the host packs the tall operand, which matloom reads in place"};
  }
  return level;
}

/// PyTorch gives bf16 to oneDNN where the CPU has AVX-512, and f16 where it also has instructions
/// for that, as those with AMX do. Elsewhere they get plain loops.
Verdict against_torch_halves(const Request& p, const Size& size) {
  if (cores() == Cores::untuned) return unmeasured;
  static const bool has_amx = cpu::matrix_features().amx;
  if (cores() == Cores::avx2 || (p.type == DType::f16 && !has_amx)) {
    return has_vector(p) ? bound_by_memory : ours(no_fast_kernel, core_seconds(p, size));
  }
  if (cores() < Cores::bf16_pairs || p.type != DType::bf16) return level;
  if (cores() == Cores::amx && is_shared_badly(p, size)) return shared_badly;
  constexpr double hides_onednn_setup = 1 << 19, goes_to_onednn = 1 << 12;
  const bool is_short =
      p.batch == 1 && size.work > goes_to_onednn && size.work < hides_onednn_setup;
  // Without AMX we stay ahead for longer, unless the time goes to writing C.
  constexpr double hides_onednn_packing = 1 << 23;
  constexpr Index deep = 32;
  const bool is_middling = cores() == Cores::bf16_pairs && !has_vector(p) && p.k >= deep &&
                           size.work < hides_onednn_packing;
  return is_short || is_middling
             ? ours("the host takes longer to set up than to multiply", core_seconds(p, size))
             : level;
}

Verdict dense_on_cpu(const Request& p, const Size& size) {
  if (size.work < least_work) return too_small;
  if (p.type == DType::boolean) return {false, "the host stops each sum at its first true term"};
  if (kind_of(p.type) < Kind::real || (p.host == Host::numpy && is_half(p.type))) {
    constexpr double seconds_each = 0.2e-9;
    return ours(no_fast_kernel, size.work * seconds_each);
  }
  if (p.converted) return against_conversion(p, size);
  if (is_half(p.type)) return against_torch_halves(p, size);
  if (p.host == Host::torch && torch::mkl_is_tuned()) return against_tuned_mkl(p, size);
  return against_blas(p, size);
}

/// What one core takes for a multiply-add of a sparse product.
constexpr double entry_seconds = 0.5e-9;

/// SciPy runs one plain loop over the entries, in whatever order they are stored.
Verdict against_scipy(const Request& p, const Size& size) {
  const double seconds = size.work * entry_seconds;
  const int threads = threads_of(p);
  if (size.work < 2 * least_work) return too_small;
  if (p.n == 1 && p.converted && !is_complex(*p.converted)) return ours(converts_first, seconds);
  if (p.storage != Storage::by_row) {
    constexpr Index repays_sorting = 32;
    if (p.n >= repays_sorting && threads >= 4 && seconds > 20 * waking_seconds) {
      return {true, "threads repay sorting the entries by row"};
    }
    return {false, "matloom would have to sort the entries by row"};
  }
  if (p.n > 1) return ours("matloom keeps a row of the result in registers", seconds);
  if (p.converted) return ours(converts_first, seconds);
  if (threads > 1 && seconds >= waking_seconds) return {true, on_one_thread};
  return bound_by_memory;
}

Verdict against_torch_sparse(const Request& p, const Size& size) {
  // CSR times a vector is the one case that PyTorch hands to its vendor's library as it is.
  const bool direct = p.storage == Storage::by_row && p.compressed && p.n == 1;
  if (direct && (p.device != Device::cpu() || threads_of(p) == 1)) return bound_by_memory;
  return ours("the host converts, copies or loops over the entries", size.work * entry_seconds);
}

/// Our result is made in Python, which takes as long as a host needs for some thousand entries.
Verdict pair_on_cpu(const Request& p) {
  constexpr Index repays_python = 1 << 13;
  if (p.entries < repays_python) return too_small;
  if (p.host == Host::scipy && threads_of(p) == 1) return level;
  return {true, p.host == Host::torch && p.compressed ? "the host shares uneven rows badly"
                                                      : on_one_thread};
}

// GPUs

bool is_hopper(Device device) {
  static const std::vector<int> capabilities = architectures(Device::Kind::cuda);
  return device.index < std::ssize(capabilities) && capabilities[device.index] == 90;
}

Verdict dense_on_gpu(const Request& p, const Size& size) {
  // What an H100 does in about the time that the host takes to launch a kernel of ours.
  constexpr double launch_seconds = 5e-6, bytes_per_second = 2e12;
  const double work_per_second = is_half(p.type) ? 2e14 : is_complex(p.type) ? 4e12 : 1.5e13;
  const double seconds = std::max(size.work / work_per_second, size.bytes / bytes_per_second);
  constexpr Index small_side = 32, long_depth = 2048;
  if (p.batch >= 64 && longest_side(p) <= small_side) {
    return {true, "the host's tiles are far larger than these matrices"};
  }
  // Tensor cores need rows that start on a multiple of 16 bytes. If they do not, we first make an
  // aligned copy, while cuBLAS runs a slower kernel.
  const bool aligned = !is_half(p.type) || ((p.a_by_column ? p.m : p.k) % 8 == 0 &&
                                            (p.b_by_column ? p.k : p.n) % 8 == 0 && p.n % 8 == 0);
  const bool takes_pass = p.adds && !p.adds_in_store;
  if (seconds < launch_seconds) {
    const bool one_launch = !takes_pass && p.k <= long_depth && aligned;
    return one_launch
               ? Verdict{true, "the launch takes longer than the kernel, and ours is shorter"}
               : level;
  }
  // A pass over C must be small beside the product.
  constexpr Index hides_a_pass = 512, deep = 64;
  if (takes_pass && p.k < hides_a_pass) return level;
  if (p.type == DType::f32 && shortest_side(p) >= deep) {
    return {true, "matloom sums f32 on the f64 tensor cores"};
  }
  if (!aligned && !has_vector(p) && seconds > 2 * launch_seconds) {
    return {true, "the host is slow for rows that are not aligned"};
  }
  return level;
}

}  // namespace

Verdict judge(const Request& p) try {
  const bool on_gpu = p.device != Device::cpu();
  if (claims_all.load(std::memory_order_relaxed)) return {true, "every product is claimed"};
  if (on_gpu && !is_hopper(p.device)) return unmeasured;
  if (p.is_pair) return on_gpu ? unmeasured : pair_on_cpu(p);
  const Size size(p);
  if (p.storage == Storage::dense) return on_gpu ? dense_on_gpu(p, size) : dense_on_cpu(p, size);
  return p.host == Host::scipy ? against_scipy(p, size) : against_torch_sparse(p, size);
} catch (const std::exception&) {
  return {false, "a MATLOOM_ variable is invalid: `matloom info` names it"};
}

}  // namespace matloom::python::accelerate
