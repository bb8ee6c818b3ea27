// The storage of a small cache that all threads share.
#pragma once

#include <atomic>
#include <cstddef>

namespace matloom {

/// A fixed number of entries, each lent to one caller at a time. Nobody waits: a caller that finds
/// its entry taken gets a blank one, which is not kept. It is therefore safe in a call nested in
/// another, and in a forked child, whose parent's other threads never give their entries back.
template <class Entry, std::size_t Count>
class Slots {
 public:
  /// Returns `use(entry)`.
  template <class Use>
  auto with(std::size_t hash, Use use) {
    Slot& slot = slots_[hash % Count];
    if (slot.taken.exchange(true, std::memory_order_acquire)) {
      Entry blank{};
      return use(blank);
    }
    const Loan loan{slot};
    return use(slot.entry);
  }

 private:
  struct Slot {
    std::atomic<bool> taken = false;
    Entry entry{};
  };
  struct Loan {
    Slot& slot;
    ~Loan() { slot.taken.store(false, std::memory_order_release); }
  };

  Slot slots_[Count];
};

}  // namespace matloom
