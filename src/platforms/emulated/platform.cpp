#include "platforms/emulated/platform.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/fail.hpp"
#include "gpu/kernels.hpp"
#include "platforms/emulated/block.hpp"
#include "platforms/hip/chips.hpp"

// The build writes this. MATLOOM_EACH_COPY(f) calls `f(name, lanes, chip, borrows)` for each copy
// of the kernels.
#include "emulated_copies.hpp"

#define MATLOOM_DECLARE(name, ...) \
  namespace matloom::gpu::name {   \
  const Kernels& kernels();        \
  }
MATLOOM_EACH_COPY(MATLOOM_DECLARE)

namespace matloom::gpu::emulated {
namespace {

/// Few, so that small problems already give a block several turns.
constexpr int multiprocessors = 6;
constexpr int shared_bytes = 160 * 1024;
/// A grid holds only this many blocks, so that small problems already need several.
constexpr Index max_grid = 5;
/// So much memory after a block's shared bytes is watched for stray writes.
constexpr int guard_bytes = 1024;

Buffer poisoned(std::size_t bytes) {
  constexpr std::align_val_t alignment{256};
  auto* const memory = static_cast<std::byte*>(operator new(bytes, alignment, std::nothrow));
  if (memory == nullptr) fail(Error::Kind::memory, "cannot allocate ", bytes, " bytes");
  std::memset(memory, poison, bytes);
  return {memory, [=](std::byte* data) { operator delete(data, alignment); }};
}

struct Copy {
  const char* name;
  int lanes;
  std::string_view chip;  ///< empty unless it stands for one of AMD's
  bool borrows;
  const Kernels& kernels;
};

Gpu gpu_of(const Copy& copy) {
  if (!copy.chip.empty()) return hip::gpu_of(copy.chip, multiprocessors);
  return {.multiprocessors = multiprocessors,
          .lanes = copy.lanes,
          .shared_bytes = shared_bytes,
          .has_engine = true,
          .fast_f64 = true};
}

class EmulatedPlatform final : public Platform {
 public:
  explicit EmulatedPlatform(const Copy& copy) : copy_(copy), gpu_(gpu_of(copy)) {}

  [[nodiscard]] const char* name() const override { return copy_.name; }
  [[nodiscard]] std::string_view chip() const { return copy_.chip; }

  [[nodiscard]] int device_count() const override { return 1; }
  [[nodiscard]] std::vector<int> architectures() const override { return {gpu_.lanes}; }
  [[nodiscard]] std::string describe() const override {
    return text("gpu:      emulated, ", gpu_.lanes, " lanes\n");
  }
  [[nodiscard]] const Gpu& find_gpu(Device) const override { return gpu_; }
  [[nodiscard]] Binding bind(Device) const override { return {}; }

  void check_memory(const char*, const void*, const Stream&) const override {}
  [[nodiscard]] Buffer allocate(std::size_t bytes, const Stream&) const override {
    return poisoned(bytes);
  }
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const Stream&) const override {
    return poisoned(bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes, void*) const override {
    std::memcpy(to, from, bytes);
  }
  void fill(void* to, int byte, std::size_t bytes, void*) const override {
    std::memset(to, byte, bytes);
  }

  // All work is done at once, so streams and events have nothing to order.
  [[nodiscard]] Handle make_stream(const Stream&) const override {
    return std::make_shared<char>();
  }
  void wait_for_stream(void*) const override {}
  [[nodiscard]] bool is_idle(void*) const override { return true; }
  [[nodiscard]] bool is_capturing(void*) const override { return false; }
  [[nodiscard]] Handle make_event(Device) const override { return std::make_shared<char>(); }
  void record(void*, void*) const override {}
  void order_after(void*, void*) const override {}
  void wait_for_event(void*) const override {}
  [[nodiscard]] bool has_happened(void*, Device) const noexcept override { return true; }

  [[nodiscard]] const Kernels& kernels(Device) const override { return copy_.kernels; }

  void launch(const Kernel& kernel, const void* arguments, const Operands& operands, const Stream&,
              bool) const override {
    if (kernel.threads > max_block_threads || kernel.threads % gpu_.lanes != 0 ||
        kernel.shared_bytes > gpu_.shared_bytes) {
      fail(Error::Kind::runtime, "no block has ", kernel.threads, " threads and ",
           kernel.shared_bytes, " shared bytes");
    }
    const auto entry = reinterpret_cast<Entry>(const_cast<void*>(kernel.entry));
    const Buffer memory = poisoned(kernel.shared_bytes + guard_bytes);
    char* const shared = reinterpret_cast<char*>(memory.get());
    running.has_waited = false;
    const Index most = kernel.is_one_launch ? kernel.blocks : max_grid;
    for (Index first = 0; first < kernel.blocks; first += most) {
      const auto grid = static_cast<unsigned>(std::min(most, kernel.blocks - first));
      const std::function<void()> body = [&] { entry(arguments, operands, first); };
      for (unsigned id = 0; id < grid; ++id) {
        std::memset(shared, poison, kernel.shared_bytes);
        run_block({static_cast<unsigned>(gpu_.lanes), static_cast<unsigned>(kernel.threads), id,
                   grid, shared},
                  body);
      }
    }
    if (!running.has_waited) {
      fail(Error::Kind::runtime, "an emulated kernel did not wait for the one ahead of it");
    }
    if (std::count(shared + kernel.shared_bytes, shared + kernel.shared_bytes + guard_bytes,
                   static_cast<char>(poison)) != guard_bytes) {
      fail(Error::Kind::runtime, "an emulated kernel wrote more shared memory than it asked for");
    }
  }

 private:
  Copy copy_;
  Gpu gpu_;
};

/// The platforms are never destroyed.
template <class Wanted>
std::vector<const Platform*> platforms_where(Wanted wanted) {
#define MATLOOM_LIST(name, lanes, chip, borrows) {#name, lanes, chip, borrows, name::kernels()},
  std::vector<const Platform*> made;
  for (const Copy& copy : std::vector<Copy>{MATLOOM_EACH_COPY(MATLOOM_LIST)}) {
    if (wanted(copy)) made.push_back(new EmulatedPlatform(copy));
  }
  return made;
}

}  // namespace

const std::vector<const Platform*>& platforms() {
  static const auto& all = *new auto(platforms_where([](const Copy& x) { return !x.borrows; }));
  return all;
}

const std::vector<const Platform*>& borrowing_platforms() {
  static const auto& all = *new auto(platforms_where([](const Copy& x) { return x.borrows; }));
  return all;
}

const Platform* platform_for(std::string_view chip) {
  for (const auto* list : {&platforms(), &borrowing_platforms()}) {
    for (const Platform* platform : *list) {
      if (static_cast<const EmulatedPlatform*>(platform)->chip() == chip) return platform;
    }
  }
  return nullptr;
}

}  // namespace matloom::gpu::emulated
