// Opens the shared libraries that lie beside libmatloom.so.
#pragma once

namespace matloom {

/// A part of matloom that a build may lack, and that needs another maker's libraries.
struct PluginFile {
  const char* title;   ///< such as "SYCL"
  const char* file;    ///< null if this build lacks it
  const char* remedy;  ///< for such a build
  const char* needs;   ///< the libraries, and where to put them
};

/// The address of `symbol` in the library, which stays loaded. The error says what is missing.
void* load_plugin(const PluginFile& plugin, const char* symbol);

}  // namespace matloom
