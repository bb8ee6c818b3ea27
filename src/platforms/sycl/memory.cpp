// Where a pointer lies, and where memory comes from. SYCL frees memory at once, even under a
// running kernel, so a dropped block waits in a list for the events of the commands that may use
// it.
#include <list>
#include <mutex>

#include "platforms/sycl/runtime.hpp"

namespace matloom::gpu::oneapi {
namespace {

constexpr std::size_t alignment = 256;
/// Between calls at most so many unused blocks are kept, with so many bytes.
constexpr std::size_t most_idle_blocks = 64;
constexpr std::size_t most_idle_bytes = 64 << 20;
/// A caller that submits faster than the device works is made to wait once the dropped blocks take
/// this fraction of its memory.
constexpr int most_busy_fraction = 8;

struct Block {
  sycl::queue queue;  ///< of its latest use
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  std::vector<sycl::event> uses{};
  std::vector<std::byte> source{};  ///< of an upload
};

/// Blocks move between lists without allocating, so that dropping one cannot fail.
using Blocks = std::list<Block>;

class Pool {
 public:
  /// A list of one block.
  Blocks take(std::size_t bytes, sycl::queue& queue) {
    bytes = round_up(static_cast<Index>(std::min<std::size_t>(bytes, Index{1} << 62)), 4096);
    if (Blocks found = reuse(bytes, queue); !found.empty()) return found;
    const std::size_t memory = queue.get_device().get_info<sycl::info::device::global_mem_size>();
    if (busy_bytes() > memory / most_busy_fraction) drain();
    Blocks made{{queue, nullptr, bytes}};
    const auto attempt = [&] {
      made.front().data = sycl::aligned_alloc_device<std::byte>(alignment, bytes, queue);
      return made.front().data != nullptr;
    };
    if (bytes <= memory && (attempt() || (drain(), attempt()))) return made;
    fail(Error::Kind::memory, "SYCL could not allocate ", bytes, " bytes on ",
         queue.get_device().get_info<sycl::info::device::name>());
  }

  void give(Blocks& blocks) {
    const std::lock_guard lock(mutex_);
    for (const Block& block : blocks) busy_bytes_ += block.bytes;
    busy_.splice(busy_.end(), blocks);
  }

  std::size_t busy_bytes() {
    const std::lock_guard lock(mutex_);
    return busy_bytes_;
  }

  /// Every kernel has a block for its arguments, so these cover all that may still be running.
  std::vector<sycl::event> pending() {
    const std::lock_guard lock(mutex_);
    std::vector<sycl::event> events;
    for (const Block& block : busy_) {
      if (!block.source.empty()) events.insert(events.end(), block.uses.begin(), block.uses.end());
    }
    return events;
  }

  /// Frees what is not in use, but for `kept` bytes.
  void collect(std::size_t kept = most_idle_bytes) {
    Blocks freed;
    {
      const std::lock_guard lock(mutex_);
      // Blocks end in about the order of the list, and asking an event takes time.
      int misses = 0;
      for (auto next = busy_.begin(); next != busy_.end() && (misses < 8 || kept == 0);) {
        const auto block = next++;
        std::erase_if(block->uses, has_ended);
        misses += block->uses.empty() ? 0 : 1;
        if (!block->uses.empty()) continue;
        busy_bytes_ -= block->bytes;
        idle_.splice(idle_.begin(), busy_, block);
      }
      std::size_t count = 0;
      for (auto next = idle_.begin(); next != idle_.end();) {
        const auto block = next++;
        const bool fits = block->bytes <= kept && ++count <= most_idle_blocks;
        fits ? void(kept -= block->bytes) : freed.splice(freed.end(), idle_, block);
      }
    }
    for (const Block& block : freed) sycl::free(block.data, block.queue);
  }

 private:
  Blocks reuse(std::size_t bytes, sycl::queue& queue) {
    collect();
    const auto suits = [&](const Block& x) {
      return x.bytes >= bytes && x.bytes / 2 <= bytes &&
             x.queue.get_device() == queue.get_device() &&
             x.queue.get_context() == queue.get_context();
    };
    const std::lock_guard lock(mutex_);
    Blocks found;
    if (const auto block = std::ranges::find_if(idle_, suits); block != idle_.end()) {
      found.splice(found.end(), idle_, block);
      block->queue = queue;
      block->source.clear();
    }
    return found;
  }

  void drain() {
    std::vector<sycl::event> events;
    {
      const std::lock_guard lock(mutex_);
      for (const Block& block : busy_)
        events.insert(events.end(), block.uses.begin(), block.uses.end());
    }
    for (const sycl::event& event : events) await(event);
    collect(0);
  }

  std::mutex mutex_;
  Blocks busy_;  ///< oldest first
  Blocks idle_;  ///< newest first
  std::size_t busy_bytes_ = 0;
};

Pool& pool() {
  static Pool& instance = *new Pool;  // for destructors that multiply
  return instance;
}

/// `uses(block)` gives the events that the block must outlast once it is dropped.
template <class Uses>
Buffer own(Blocks blocks, Uses uses) {
  std::byte* const data = blocks.front().data;
  return {data, [blocks = std::move(blocks), uses](std::byte* /*data*/) mutable {
            try {
              Block& block = blocks.front();
              sycl::queue queue = block.queue;
              const std::vector<sycl::event> events = block.uses = uses(block);
              pool().give(blocks);
              if (pool().busy_bytes() <= most_idle_bytes) return;
              // There may be no later call to free it.
              queue.submit([&](sycl::handler& handler) {
                handler.depends_on(events);
                handler.host_task([] { pool().collect(0); });
              });
            } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
              // The queue is broken, as its next use will say, and the memory may still be in use.
            }
          }};
}

Blocks take(std::size_t bytes, const Stream& stream) {
  return checked("allocate memory", [&] { return pool().take(bytes, queue_of(stream)); });
}

std::vector<sycl::event> work_so_far(Block& block) { return {end_of(block.queue)}; }

}  // namespace

void SyclPlatform::check_memory(const char* name, const void* pointer, const Stream& stream) const {
  const sycl::queue& queue = queue_of(stream);
  checked("look up a pointer", [&] {
    const sycl::context context = queue.get_context();
    const sycl::usm::alloc kind = sycl::get_pointer_type(pointer, context);
    if (kind == sycl::usm::alloc::unknown) {
      refuse(name, " is said to be on ", stream.device, " but ", pointer,
             " is not USM memory of the queue's context");
    }
    if (kind != sycl::usm::alloc::device) return;
    const sycl::device owner = sycl::get_pointer_device(pointer, context);
    if (const Device other = number_of(owner); other != stream.device) {
      refuse(name, " is said to be on ", stream.device, " but ", pointer, " is memory of ", other);
    }
  });
}

void SyclPlatform::check_context(const char* name, const void* pointer,
                                 const Stream& stream) const {
  check_memory(name, pointer, stream);
}

Buffer SyclPlatform::allocate(std::size_t bytes, const Stream& stream) const {
  return own(take(bytes, stream), work_so_far);
}

Buffer SyclPlatform::allocate_lasting(std::size_t bytes, const Stream& like) const {
  return own(take(std::max<std::size_t>(bytes, 1), like), [](Block& block) {
    std::vector<sycl::event> events = pool().pending();
    // If its maker has failed, a copy into it may be under way.
    if (std::uncaught_exceptions() != 0) events.push_back(end_of(block.queue));
    return events;
  });
}

Buffer upload(const void* from, std::size_t bytes, const Stream& stream) {
  Blocks blocks = take(bytes, stream);
  const auto* const first = static_cast<const std::byte*>(from);
  std::vector<std::byte>& source = blocks.front().source;
  source.assign(first, first + bytes);
  const std::byte* const kept = source.data();
  Buffer memory = own(std::move(blocks), work_so_far);
  platform().copy(memory.get(), kept, bytes, stream.handle);
  return memory;
}

void SyclPlatform::copy(void* to, const void* from, std::size_t bytes, void* stream) const {
  sycl::queue& queue = queue_of(stream);
  in_order(queue, [&](const auto& depends) { return queue.memcpy(to, from, bytes, depends); });
}

void SyclPlatform::fill(void* to, int byte, std::size_t bytes, void* stream) const {
  sycl::queue& queue = queue_of(stream);
  in_order(queue, [&](const auto& depends) { return queue.memset(to, byte, bytes, depends); });
}

}  // namespace matloom::gpu::oneapi
