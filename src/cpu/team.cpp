#include "cpu/team.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "cpu/job.hpp"
#include "cpu/machine.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

thread_local const Team* current_team = nullptr;

std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked.store(true); });

/// The `omp_in_parallel` of each runtime in the process. Python's wheels often bring one each.
class Runtimes {
 public:
  void add(void* library) {
    const auto query = reinterpret_cast<Query>(dlsym(library, "omp_in_parallel"));
    for (std::atomic<Query>& slot : queries_) {
      Query found = nullptr;
      if (query == nullptr || slot.compare_exchange_strong(found, query) || found == query) return;
    }
  }

  bool any_is_parallel() {
    // A child may have inherited the loader's lock from a thread that it does not have.
    if (!forked.load(std::memory_order_relaxed)) refresh();
    for (const std::atomic<Query>& slot : queries_) {
      const Query query = slot.load();
      if (query == nullptr) break;
      if (query() != 0) return true;
    }
    return false;
  }

 private:
  using Query = int (*)();
  static constexpr std::size_t most = 8;

  /// Finds the program's own runtime and every copy of GCC's. Asking another copy of LLVM's or
  /// Intel's would start it, and two of those that have started end the process.
  void refresh() {
    unsigned long long loads = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t /*size*/, void* count) {
          *static_cast<unsigned long long*>(count) = library->dlpi_adds;
          return 1;
        },
        &loads);
    if (loads == loads_.load()) return;

    // The loader may not be entered while it lists its libraries, so their paths are copied.
    struct Found {
      std::array<std::array<char, 1024>, most> paths;
      std::size_t count = 0;
    } found;
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t /*size*/, void* context) {
          auto& [paths, count] = *static_cast<Found*>(context);
          const std::string_view path = library->dlpi_name == nullptr ? "" : library->dlpi_name;
          if (path.substr(path.rfind('/') + 1).starts_with("libgomp") &&
              path.size() < paths[count].size()) {
            std::memcpy(paths[count++].data(), path.data(), path.size() + 1);
          }
          return count == most ? 1 : 0;
        },
        &found);
    add(RTLD_DEFAULT);
    for (std::size_t i = 0; i < found.count; ++i) {
      if (void* library = dlopen(found.paths[i].data(), RTLD_LAZY | RTLD_NOLOAD)) add(library);
    }
    loads_.store(loads);
  }

  std::array<std::atomic<Query>, most> queries_{};
  std::atomic<unsigned long long> loads_{0};
} runtimes;

/// More threads than this share no product on a team, so that their ranges fit on the stack.
constexpr int max_members = 256;

struct Region {
  const Team& team;
  Job job;
  int threads;
  Index scratch_bytes;
  std::byte* first_scratch;
  /// Threads that could not work, because OpenMP gave fewer or because they got no memory.
  std::array<bool, max_members> absent{};

  void run() {
    const int index = team.member();
    if (index == 0) {
      std::fill(absent.begin() + std::min(team.size(), threads), absent.begin() + threads, true);
      return job.work(0, threads, first_scratch);
    }
    if (index >= threads) return;
    std::byte* scratch = nullptr;
    try {
      if (scratch_bytes > 0) scratch = thread_scratch(Use::tasks, scratch_bytes);
    } catch (const std::exception&) {
      absent[index] = true;
      return;
    }
    const FloatModes own = float_modes();
    job.help(index, threads, scratch);
    set_float_modes(own);
  }
};

}  // namespace

std::optional<Team> team_of(void* library) {
  Team team{};
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  if (!find(team.parallel, "GOMP_parallel") || !find(team.member, "omp_get_thread_num") ||
      !find(team.size, "omp_get_num_threads") || !find(team.most, "omp_get_max_threads")) {
    return std::nullopt;
  }
  runtimes.add(library);
  return team;
}

void UsingTeam::enter(const Team* team, int most_threads) {
  if (forked.load(std::memory_order_relaxed)) team = nullptr;
  entered_ = true;
  outer_team_ = std::exchange(current_team, team);
  outer_limit_ = limit_this_thread(0);
  int limit = max_threads;
  for (const int each : {outer_limit_, most_threads, team == nullptr ? 0 : team->most()}) {
    if (each > 0) limit = std::min(limit, each);
  }
  limit_this_thread(limit);
}

void UsingTeam::leave() const {
  current_team = outer_team_;
  limit_this_thread(outer_limit_);
}

bool in_parallel_region() { return runtimes.any_is_parallel(); }

bool run_on_team(const Work& work, const Body& body, std::byte* scratch) {
  if (current_team == nullptr) return false;
  const int threads = static_cast<int>(std::min<Index>({work.threads, max_members, work.tasks}));
  auto* const shares =
      static_cast<Share*>(__builtin_alloca_with_align(threads * sizeof(Share), 8 * alignof(Share)));
  std::uninitialized_default_construct_n(shares, threads);
  std::atomic<int> raised{0};
  Region region{
      *current_team, {body, 0, work.tasks, shares, &raised}, threads, work.scratch_bytes, scratch};
  region.job.deal(threads);
  // Always the whole team: GCC's runtime ends the threads that a smaller one leaves out.
  region.team.parallel([](void* context) { static_cast<Region*>(context)->run(); }, &region, 0, 0);
  for (int i = 1; i < threads; ++i) {
    if (region.absent[i]) region.job.work(i, threads, scratch);
  }
  region.job.finish();
  return true;
}

}  // namespace matloom::cpu
