// AMX's eight registers, and which tile each one holds in this thread.
//
// Register numbers are immediates that no compiler allocates, so a tile's type names its register.
// The registers then act as a cache: a tile that needs one sends its holder to memory. Tiles that
// share a register are therefore slower, and never wrong.
//
// The instructions are assembly because GCC 12's intrinsics under-declare the memory they touch. It
// also spares callers any compiler flag.
#pragma once

#if defined(__x86_64__) && defined(__linux__) && !defined(__CUDA_ARCH__)
#define MATLOOM_TILES_ON_AMX

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "matloom/detail/amx_access.hpp"
#include "matloom/tile/common.hpp"

namespace matloom::detail {

/// AMX is the highest instruction set, so any other cap excludes it.
inline bool tiles_use_amx() {
  static const bool usable = [] {
    const char* cap = std::getenv("MATLOOM_ISA");
    const bool capped = cap != nullptr && *cap != '\0' && std::string_view(cap) != "amx";
    return !capped && has_amx() && amx_granted();
  }();
  return usable;
}

template <int number>
inline void amx_load(const void* from, std::ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(number) : "memory");
}

template <int number>
inline void amx_store(void* to, std::ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(number) : "memory");
}

/// The operand of `ldtilecfg`: palette 1, with all eight registers at their full size.
struct alignas(64) AmxConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row_and_reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// The part of a tile that the registers know.
struct AmxHolder {
  void* memory;
  bool in_register = false;  ///< if so, `memory` is out of date
};

class AmxRegisters {
 public:
  /// Gives `holder` a register of this shape, with any contents. False if there is no AMX.
  __attribute__((noinline)) bool claim(AmxHolder& holder, int number, int rows, int row_bytes) {
    if (!tiles_use_amx()) return false;
    const bool reshaped = config_.rows[number] != rows || config_.row_bytes[number] != row_bytes;
    // Loading a configuration clears every register.
    unroll<count>([&](auto each) {
      if (reshaped || number == decltype(each)::value) evict<decltype(each)::value>();
    });
    if (held_ == 0) configure(number, rows, row_bytes);
    holders_[number] = &holder;
    holder.in_register = true;
    ++held_;
    return true;
  }

  void release(int number) {
    holders_[number]->in_register = false;
    holders_[number] = nullptr;
    --held_;
  }

 private:
  static constexpr int count = 8;

  template <int number>
  void evict() {
    if (holders_[number] == nullptr) return;
    amx_store<number>(holders_[number]->memory, config_.row_bytes[number]);
    release(number);
  }

  /// Other code may have used AMX while no tile did. Asking is much quicker than configuring.
  void configure(int number, int rows, int row_bytes) {
    config_.rows[number] = static_cast<std::uint8_t>(rows);
    config_.row_bytes[number] = static_cast<std::uint16_t>(row_bytes);
    AmxConfig current;
    asm volatile("sttilecfg %0" : "=m"(current));
    if (std::memcmp(&current, &config_, sizeof current) != 0) {
      asm volatile("ldtilecfg %0" : : "m"(config_));
    }
  }

  AmxConfig config_;
  AmxHolder* holders_[count] = {};
  int held_ = 0;
};

/// Visible, so that all the shared objects of a process agree on who holds what.
__attribute__((visibility("default"))) inline thread_local constinit AmxRegisters amx_registers;

}  // namespace matloom::detail
#endif
