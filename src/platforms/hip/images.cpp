// Embeds each chip's machine code, and learns the kernels' names.
//
// Clang makes every object with kernels announce itself to HIP's runtime as it is loaded. ROCm 5
// then ends the process if the machine has any GPU for which that object has no code. So this file
// takes those calls in the runtime's place, and a device gets its image when it is first used.
#include "platforms/hip/images.hpp"

#include <unordered_map>

// The build writes this. MATLOOM_EACH_IMAGE(f) calls `f(chip, lanes, file)` for each.
#include "image_list.hpp"

#define MATLOOM_EMBED(chip, lanes, file)                                              \
  asm(".pushsection .rodata\n.balign 4096\n.hidden matloom_" #chip "\nmatloom_" #chip \
      ":\n.incbin \"" file "\"\n.popsection");                                        \
  extern "C" [[gnu::visibility("hidden")]] const char matloom_##chip[];               \
  namespace matloom::gpu::hip##lanes {                                                \
    const Kernels& kernels();                                                         \
  }
MATLOOM_EACH_IMAGE(MATLOOM_EMBED)

namespace matloom::gpu::hip {
namespace {

/// It is filled while the plug-in is loaded, and only read afterwards.
auto& names() {
  static auto& all = *new std::unordered_map<const void*, const char*>;
  return all;
}

}  // namespace

std::span<const Image> images() {
#define MATLOOM_LIST(chip, lanes, file) {#chip, matloom_##chip, hip##lanes::kernels},
  static constexpr Image all[] = {MATLOOM_EACH_IMAGE(MATLOOM_LIST)};
  return all;
}

const char* kernel_name(const void* entry) { return names().at(entry); }

}  // namespace matloom::gpu::hip

// These are hidden, so other libraries still call the runtime's. Their last parameters are unused.
extern "C" {
void** __hipRegisterFatBinary() {
  static void* handle = nullptr;
  return &handle;
}
void __hipRegisterFunction(void** /*handle*/, const void* entry, const char* name) {
  matloom::gpu::hip::names()[entry] = name;
}
void __hipRegisterVar() {}
void __hipUnregisterFatBinary() {}
}
