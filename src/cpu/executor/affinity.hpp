// The CPUs that the process may use, which can be more than the calling thread's.
#pragma once

#include <sched.h>

#include <array>
#include <thread>

namespace matloom::cpu {

class CpuSet {
 public:
  /// The CPUs of the main thread, which is what `taskset` sets, and those of the calling thread. If
  /// OpenMP has bound the main thread to its first place, the other places count too.
  static CpuSet of_process();

  /// 0 if Linux does not tell.
  [[nodiscard]] int count() const;

  /// A new thread inherits its creator's CPUs. This gives it these instead, if Linux allows.
  void assign_to(std::thread& thread) const;

 private:
  static CpuSet of_thread(pid_t thread);
  /// All the places of one library's OpenMP runtime if `bound` is the first, and otherwise `bound`.
  static CpuSet places_around(const CpuSet& bound, void* library);
  CpuSet& operator|=(const CpuSet& other);

  std::array<cpu_set_t, 8> bits_{};  ///< Linux can be built for eight times what one set holds
};

}  // namespace matloom::cpu
