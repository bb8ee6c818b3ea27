#include "runtime/plugins.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"

namespace matloom {

void* load_plugin(const PluginFile& plugin, const char* symbol) {
  if (plugin.file == nullptr) {
    fail(Error::Kind::runtime, "this build of matloom has no ", plugin.title, ": ", plugin.remedy);
  }
  // The search path of libmatloom.so has its own folder.
  void* const library = dlopen(plugin.file, RTLD_NOW | RTLD_LOCAL);
  void* const address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address != nullptr) return address;
  const std::string reason = dlerror();
  fail(Error::Kind::runtime, "matloom's ", plugin.title, " plug-in does not load (", reason,
       "): it is installed beside libmatloom.so, and needs ", plugin.needs);
}

}  // namespace matloom
