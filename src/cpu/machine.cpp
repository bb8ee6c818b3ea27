#include "cpu/machine.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <sstream>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "cpu/caches.hpp"
#include "cpu/executor/affinity.hpp"
#include "cpu/executor/quota.hpp"
#include "cpu/isa/tables.hpp"
#include "matloom/detail/amx_access.hpp"

namespace matloom::cpu {
namespace {

std::atomic<const Isa*> chosen_isa{nullptr};

struct Candidate {
  const Isa* isa;
  bool present;
};

/// A build with MATLOOM_NATIVE lacks the kernels that its own machine has no use for.
bool is_built(const Candidate& x) { return x.isa->vector != nullptr; }

#if defined(__x86_64__)

std::vector<Candidate> candidates() {
  constexpr unsigned avx_vnni_bit = 1U << 4;
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  return {{&portable_isa, true},
          {&avx2_isa, avx2},
          {&avx2_vnni_isa, avx2 && detail::has_extended_features(1, avx_vnni_bit, 0)},
          {&avx512_isa, avx512},
          {&avx512_vnni_isa, vnni},
          {&avx512_bf16_isa, vnni && __builtin_cpu_supports("avx512bf16")},
          {&amx_isa, vnni && detail::has_amx()}};
}

bool usable(const Candidate& x) {
  return x.present && is_built(x) && (x.isa != &amx_isa || detail::amx_offered());
}

const Isa* permitted_isa(const Isa* isa) {
  if (isa != &amx_isa || detail::request_amx()) return isa;
  // A virtual machine may offer AMX and hide AVX512-BF16.
  const Isa* next_best = nullptr;
  for (const Candidate& x : candidates()) {
    if (x.isa != isa && usable(x)) next_best = x.isa;
  }
  chosen_isa.compare_exchange_strong(isa, next_best);
  return next_best;
}

bool has_slow_bf16_pairs() { return !__builtin_cpu_is("amd"); }

#else

std::vector<Candidate> candidates() {
#if defined(__aarch64__)
  return {{&portable_isa, true}, {&neon_isa, true}};
#else
  return {{&portable_isa, true}};
#endif
}

bool usable(const Candidate& x) { return x.present && is_built(x); }

const Isa* permitted_isa(const Isa* isa) { return isa; }

bool has_slow_bf16_pairs() { return false; }

#endif

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// The names of the instruction sets that `wanted` accepts.
std::string names_of(bool (*wanted)(const Candidate&)) {
  std::string names;
  for (const Candidate& x : candidates()) {
    if (wanted(x)) names += text(names.empty() ? "" : ", ", x.isa->name);
  }
  return names;
}

const Isa* best_isa() {
  std::vector<Candidate> allowed = candidates();
  const std::string_view cap = variable("MATLOOM_ISA");
  if (!cap.empty()) {
    while (!allowed.empty() && allowed.back().isa->name != cap) allowed.pop_back();
    if (allowed.empty()) {
      refuse("MATLOOM_ISA is '", cap, "', not one of ",
             names_of([](const Candidate&) { return true; }));
    }
  }
  while (!allowed.empty() && !usable(allowed.back())) allowed.pop_back();
  if (allowed.empty()) {
    refuse("this build has kernels only for ", names_of(is_built), ", which ",
           cap.empty() ? "this CPU" : "this CPU or MATLOOM_ISA",
           " rules out; build matloom again without MATLOOM_NATIVE");
  }
  return allowed.back().isa;
}

/// The fallback for where Linux lists no caches. The C library asks only the current core, so its
/// answer is not used on a CPU with two kinds of core. Returns 0 if the size is unknown.
Index l2_bytes_of_any_core() {
#if defined(__x86_64__) && defined(_SC_LEVEL2_CACHE_SIZE)
  constexpr unsigned hybrid_bit = 1U << 15;
  if (!detail::has_extended_features(0, 0, hybrid_bit)) return sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  return 0;
}

Index l2_bytes() {
  constexpr Index smallest_in_use = Index{256} << 10;  // also stands in where the size is unknown
  const std::optional<Index> listed = smallest_l2_cache();
  return std::max(listed ? *listed : l2_bytes_of_any_core(), smallest_in_use);
}

/// OMP_NUM_THREADS lists a positive number for each level of nesting, and the first is ours. Like
/// OpenMP's runtimes we ignore any other value, and then return 0.
int openmp_thread_count() {
  std::istringstream list{std::string(variable("OMP_NUM_THREADS"))};
  list.imbue(std::locale::classic());
  int first = 0;
  for (int count = 0; list >> count && count > 0;) {
    if (first == 0) first = count;
    char separator = 0;
    if (!(list >> separator)) return first;
    if (separator != ',') break;
  }
  return 0;
}

int default_thread_count() {
  if (const std::string_view value = variable("MATLOOM_NUM_THREADS"); !value.empty()) {
    int count = 0;
    const char *first = value.data(), *end = first + value.size();
    if (std::from_chars(first, end, count).ptr != end || count < 1) {
      refuse("MATLOOM_NUM_THREADS is '", value, "', not a positive whole number");
    }
    return count;
  }
  if (const int count = openmp_thread_count(); count > 0) return count;
  int allowed = CpuSet::of_process().count();
  if (allowed == 0) allowed = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  return std::min(allowed, cpu_quota().value_or(allowed));
}

/// Fills `known` on first use, without a lock. A static local variable has a lock, which would stay
/// taken for ever in a child that was forked while another thread initialised it.
template <class T>
T remembered(std::atomic<T>& known, T (*find)()) {
  T value = known.load(std::memory_order_acquire);
  if (value != T{}) return value;
  const T found = find();
  return known.compare_exchange_strong(value, found) ? found : value;
}

std::atomic<Index> known_l2_bytes{0};
std::atomic<int> chosen_threads{0};
thread_local int own_limit = 0;

}  // namespace

Machine this_machine() {
  return {.isa = remembered(chosen_isa, best_isa),
          .threads = thread_count(),
          .l2_bytes = remembered(known_l2_bytes, l2_bytes),
          .request_engine = permitted_isa,
          .slow_bf16_pairs = has_slow_bf16_pairs()};
}

std::span<const Isa* const> supported_isas() {
  static const std::vector<const Isa*> isas = [] {
    std::vector<const Isa*> found;
    for (const Candidate& x : candidates()) {
      if (usable(x) && permitted_isa(x.isa) == x.isa) found.push_back(x.isa);
    }
    return found;
  }();
  return isas;
}

const char* name_of(const Isa& isa) { return isa.name; }

std::string cpu_features() {
  std::string names;
  for (const Candidate& x : candidates()) {
    if (x.present) names += text(names.empty() ? "" : " ", x.isa->name);
  }
  return names;
}

MatrixFeatures matrix_features() {
#if defined(__x86_64__)
  constexpr unsigned amx_fp16_bit = 1U << 21;
  __builtin_cpu_init();
  return {.amx = detail::has_amx(),
          .amx_fp16 = detail::has_extended_features(1, amx_fp16_bit, 0),
          .avx512_bf16 = __builtin_cpu_supports("avx512bf16") != 0};
#elif defined(__aarch64__)
  constexpr unsigned long i8mm_bit = 1U << 13, bf16_bit = 1U << 14;  // old headers lack their names
  const unsigned long bits = getauxval(AT_HWCAP2);
  return {.arm_i8mm = (bits & i8mm_bit) != 0, .arm_bf16 = (bits & bf16_bit) != 0};
#else
  return {};
#endif
}

int thread_count() {
  const int count = remembered(chosen_threads, default_thread_count);
  return own_limit > 0 ? std::min(count, own_limit) : count;
}

int limit_this_thread(int count) { return std::exchange(own_limit, count); }

void set_thread_count(int count) {
  if (count < 1) refuse("the number of threads must be at least 1, not ", count);
  chosen_threads.store(count, std::memory_order_relaxed);
}

}  // namespace matloom::cpu
