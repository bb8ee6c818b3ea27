#include "cpu/executor/team.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <utility>

#include "cpu/executor/round.hpp"
#include "cpu/machine.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

thread_local const Team* current_team = nullptr;
thread_local bool has_run_on_team = false;

std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked.store(true); });

/// Whether this process was forked and has not called `exec`. Linux is asked because the fork may
/// have come before we were loaded, when our handler could not see it.
bool began_as_a_fork() {
  constexpr unsigned long forked_without_exec = 0x40;  // Linux's PF_FORKNOEXEC
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  // The flags are the seventh field after the name, which may hold any character.
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  for (int i = 0; i < 7; ++i) fields >> field;
  return (std::strtoul(field.c_str(), nullptr, 10) & forked_without_exec) != 0;
}

/// The `omp_in_parallel` of each runtime in the process.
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
    // Each thread looks once, for the program's own runtime and for GCC's. Listing all libraries
    // would take a lock that threadpoolctl holds while it waits for Python's GIL.
    static thread_local bool has_looked = false;
    if (!std::exchange(has_looked, true)) {
      add(RTLD_DEFAULT);
      if (void* gomp = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD)) add(gomp);
    }
    for (const std::atomic<Query>& slot : queries_) {
      const Query query = slot.load();
      if (query == nullptr) break;
      if (query() != 0) return true;
    }
    return false;
  }

 private:
  using Query = int (*)();
  std::array<std::atomic<Query>, 4> queries_{};
} runtimes;

/// More threads than this share no product on a team, so that their ranges fit on the stack.
constexpr int max_members = 256;

struct ParallelRegion {
  const Team& team;
  Round round;
  int threads;
  Index scratch_bytes;
  std::byte* first_scratch;
  /// Threads that could not work, because OpenMP gave fewer or because they got no memory.
  std::array<bool, max_members> absent{};

  void run() {
    const int index = team.member();
    if (index == 0) {
      std::fill(absent.begin() + std::min(team.size(), threads), absent.begin() + threads, true);
      return round.work(0, threads, first_scratch);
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
    round.help(index, threads, scratch);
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
  if (began_as_a_fork()) return std::nullopt;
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

bool team_is_started() { return has_run_on_team; }

bool in_parallel_region() { return runtimes.any_is_parallel(); }

bool run_on_team(const Work& work, const Body& body, std::byte* scratch) {
  if (current_team == nullptr) return false;
  const int threads = static_cast<int>(std::min<Index>({work.threads, max_members, work.tasks}));
  auto* const shares =
      static_cast<Share*>(__builtin_alloca_with_align(threads * sizeof(Share), 8 * alignof(Share)));
  std::uninitialized_default_construct_n(shares, threads);
  std::atomic<int> raised{0};
  ParallelRegion region{
      *current_team, {body, 0, work.tasks, shares, &raised}, threads, work.scratch_bytes, scratch};
  region.round.deal(threads);
  has_run_on_team = true;
  // We always start the whole team, because GCC's runtime ends the threads that a smaller team
  // leaves out, and would have to create them again.
  region.team.parallel([](void* context) { static_cast<ParallelRegion*>(context)->run(); }, &region,
                       0, 0);
  for (int i = 1; i < threads; ++i) {
    if (region.absent[i]) region.round.work(i, threads, scratch);
  }
  region.round.finish();
  return true;
}

}  // namespace matloom::cpu
