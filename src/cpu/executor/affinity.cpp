#include "cpu/executor/affinity.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

namespace matloom::cpu {
namespace {

/// OpenMP binds threads to CPUs only if one of these variables is set. Querying a runtime can start
/// it, so we query none unless a variable is set.
bool openmp_may_bind() {
  constexpr const char* names[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                   "KMP_AFFINITY"};
  return std::ranges::any_of(names, [](const char* name) { return std::getenv(name) != nullptr; });
}

/// The OpenMP runtimes that are loaded, the earliest first. Python's packages each bring their own,
/// under names such as libgomp-a34b3233.so.1, and need not make its symbols global.
std::vector<std::string> openmp_files() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* found) {
        const std::string_view path = object->dlpi_name;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        if (name.starts_with("libgomp") || name.starts_with("libomp") ||
            name.starts_with("libiomp"))
          static_cast<std::vector<std::string>*>(found)->emplace_back(path);
        return 0;
      },
      &files);
  return files;
}

}  // namespace

CpuSet CpuSet::of_process() {
  const CpuSet main = of_thread(getpid());
  CpuSet cpus = main;
  if (openmp_may_bind() && main.count() < sysconf(_SC_NPROCESSORS_CONF)) {
    for (const std::string& file : openmp_files()) {
      void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (library == nullptr) continue;
      cpus = places_around(main, library);
      dlclose(library);
      if (cpus.count() > main.count()) break;
    }
  }
  return cpus |= of_thread(0);
}

int CpuSet::count() const { return CPU_COUNT_S(sizeof bits_, bits_.data()); }

void CpuSet::assign_to(std::thread& thread) const {
  pthread_setaffinity_np(thread.native_handle(), sizeof bits_, bits_.data());
}

CpuSet CpuSet::of_thread(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof cpus.bits_, cpus.bits_.data());
  return cpus;
}

// GNU's runtime binds the main thread to one CPU or core as soon as it is loaded. The CPUs that the
// thread had before are then recorded only in the runtime's list of places.
CpuSet CpuSet::places_around(const CpuSet& bound, void* library) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  if (places == nullptr || size == nullptr || list == nullptr) return bound;
  CpuSet cpus;
  for (int place = 0, count = places(); place < count; ++place) {
    std::vector<int> members(size(place));
    list(place, members.data());
    for (const int cpu : members) CPU_SET_S(cpu, sizeof bits_, cpus.bits_.data());
    if (place == 0 && !CPU_EQUAL_S(sizeof bits_, cpus.bits_.data(), bound.bits_.data()))
      return bound;
  }
  return cpus |= bound;
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  CPU_OR_S(sizeof bits_, bits_.data(), bits_.data(), other.bits_.data());
  return *this;
}

}  // namespace matloom::cpu
