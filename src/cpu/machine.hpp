// What the CPU planner knows of the machine.
#pragma once

#include <span>
#include <string>

#include "core/integers.hpp"

namespace matloom::cpu {

struct Isa;

struct Machine {
  const Isa* isa;
  int threads;
  Index l2_bytes;  ///< per core; the smallest, where cores differ
  /// Asks the operating system for permission to use the matrix engine of `isa`. A grant changes
  /// the process for good, so it is asked for only when a product needs it. Returns `isa`, or after
  /// a refusal the best instruction set without an engine. Null where no permission is needed.
  const Isa* (*request_engine)(const Isa* isa) = nullptr;
  /// An operand larger than this leaves the last-level cache before anything reads it again. It is
  /// a typical share of that cache, and is not measured.
  Index last_cache_bytes = Index{16} << 20;
  /// AVX512-BF16's dot product does twice the multiply-adds a cycle of f32 FMA on AMD's Zen 4 and
  /// 5, but half of them on Intel's Golden Cove. Where it is slow, bf16 is widened to f32 instead.
  bool slow_bf16_pairs = false;
};

/// This machine, with the best instruction set that MATLOOM_ISA allows.
Machine this_machine();

/// The instruction sets that this CPU runs, weakest first, whatever MATLOOM_ISA says. Their
/// engines have been requested.
std::span<const Isa* const> supported_isas();

/// The name that MATLOOM_ISA takes.
const char* name_of(const Isa& isa);

/// The features that matter to our kernels, separated by spaces.
std::string cpu_features();

/// The matrix instructions that a CPU has, whether or not this process may use them.
struct MatrixFeatures {
  bool amx = false;
  bool amx_fp16 = false;
  bool arm_i8mm = false;
  bool arm_bf16 = false;
  bool avx512_bf16 = false;
};

MatrixFeatures matrix_features();

/// At first MATLOOM_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs that the process may use.
int thread_count();
void set_thread_count(int count);

/// Keeps `thread_count()` to at most `count` on the calling thread alone. 0 lifts the limit.
/// Returns the limit before.
int limit_this_thread(int count);

}  // namespace matloom::cpu
