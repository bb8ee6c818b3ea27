// AMX's eight registers, and which tile each one holds in this thread.
//
// Register numbers are immediates that no compiler allocates, so a tile's type names its register.
// The registers then act as a cache: a tile that needs one sends its holder to memory. Tiles that
// share a register are therefore slower, and never wrong.
#pragma once

#include "matloom/tile/common.hpp"

#if defined(__x86_64__) && defined(__linux__) && !defined(MATLOOM_TILES_IN_DEVICE_CODE)
#define MATLOOM_TILES_ON_AMX

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "matloom/detail/amx_access.hpp"
#include "matloom/detail/amx_instructions.hpp"

namespace matloom::detail {

/// Answers queries without asking Linux for permission, which cannot be undone. AMX is the highest
/// value of MATLOOM_ISA, so any other value excludes it.
inline bool tiles_may_use_amx() {
  static const bool offered = [] {
    const char* cap = std::getenv("MATLOOM_ISA");
    return (cap == nullptr || *cap == '\0' || std::string_view(cap) == "amx") && amx_offered();
  }();
  return offered && amx_permission != AmxPermission::refused;
}

/// For a tile that is about to use AMX.
inline bool tiles_use_amx() {
  static const bool usable = []() __attribute__((noinline)) {
    return tiles_may_use_amx() && request_amx();
  }
  ();
  return usable;
}

/// Which tile holds each register. A tile is identified by the address of its image in memory.
/// Taking and releasing a register are kept to very few stores, because those queue behind a
/// kernel's stores to C and would stall its next block.
class AmxRegisters {
 public:
  [[nodiscard]] bool holds(int number, const void* memory) const {
    return holders_[number] == memory;
  }

  /// Gives a tile this register, with any contents. False if there is no AMX.
  MATLOOM_TILE_INLINE bool claim(int number, void* memory, int rows, int row_bytes) {
    const bool ready =
        holders_[number] == nullptr && has_shape(number, rows, row_bytes) && in_use();
    if (!ready && !prepare(number, rows, row_bytes)) return false;
    holders_[number] = memory;
    return true;
  }

  void release(int number) {
    holders_[number] = nullptr;
    whole_[static_cast<int>(use_of(number))] = nullptr;
  }

  /// The grid of this use that was last seen with all its cells in registers, or null. Checks
  /// compete with tile loads, so this lets a loop make one check for a grid and not one for each
  /// cell.
  const void*& whole(Use use) { return whole_[static_cast<int>(use)]; }

  /// Four sums and two of each operand, which suits a block of 2 × 2 and keeps the uses apart.
  static constexpr int number_of(Use use, int slot) {
    return use == Use::a ? 4 + slot % 2 : use == Use::b ? 6 + slot % 2 : slot % 4;
  }

 private:
  static constexpr int count = 8;
  static constexpr Use use_of(int number) {
    return number < 4 ? Use::accumulator : number < 6 ? Use::a : Use::b;
  }

  [[nodiscard]] bool in_use() const {
    std::uintptr_t any = 0;
    for (const void* holder : holders_) any |= reinterpret_cast<std::uintptr_t>(holder);
    return any != 0;
  }
  [[nodiscard]] bool has_shape(int number, int rows, int row_bytes) const {
    return config_.rows[number] == rows && config_.row_bytes[number] == row_bytes;
  }

  __attribute__((noinline)) bool prepare(int number, int rows, int row_bytes) {
    if (!tiles_use_amx()) return false;
    // Loading a configuration clears every register.
    const bool reshaped = !has_shape(number, rows, row_bytes);
    unroll<count>([&](auto each) MATLOOM_TILE_LAMBDA {
      constexpr int other = decltype(each)::value;
      if (holders_[other] == nullptr || (other != number && !reshaped)) return;
      amx_store<other>(holders_[other], config_.row_bytes[other]);
      release(other);
    });
    if (reshaped) {
      config_.rows[number] = static_cast<std::uint8_t>(rows);
      config_.row_bytes[number] = static_cast<std::uint16_t>(row_bytes);
    }
    // Other code may have used AMX while no tile did. Asking is much quicker than configuring.
    if (!in_use() && !is_configured()) amx_configure(config_);
    return true;
  }

  [[nodiscard]] bool is_configured() const {
    alignas(64) std::uint64_t current[8];
    amx_read_config(current);
    return std::memcmp(current, &config_, sizeof current) == 0;
  }

  AmxConfig config_;
  void* holders_[count] = {};
  const void* whole_[3] = {};
};

/// Visible, so that shared objects that are linked together agree on who holds what. It is `const`
/// and not inlined, like the function behind `errno`, so that a kernel finds its thread's state
/// once.
__attribute__((visibility("default"), const, noinline)) inline AmxRegisters&
amx_registers() noexcept {
  static thread_local constinit AmxRegisters registers;
  return registers;
}

}  // namespace matloom::detail
#endif
