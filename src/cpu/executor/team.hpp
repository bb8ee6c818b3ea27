// Another library's OpenMP threads. They spin for a while after each of that library's operations,
// so our own pool would have to fight them for the cores. Running our tasks on them avoids that.
#pragma once

#include <optional>

#include "cpu/executor.hpp"

namespace matloom::cpu {

/// Entry points that GCC's, LLVM's and Intel's runtimes all export.
struct Team {
  void (*parallel)(void (*)(void*), void*, unsigned, unsigned);
  int (*member)();
  int (*size)();
  int (*most)();
};

/// The runtime that a library from `dlopen` uses. Nothing if it has none, or in a forked child.
std::optional<Team> team_of(void* library);

/// Until the end of the scope, this thread's products run on `team` and use at most `most_threads`.
/// A null team means our pool, and 0 means no limit. The child of a fork has lost the team's
/// threads, so it always uses the pool.
class UsingTeam {
 public:
  explicit UsingTeam(const Team* team, int most_threads = 0) {
    if (team != nullptr || most_threads != 0) enter(team, most_threads);
  }
  UsingTeam(const UsingTeam&) = delete;
  UsingTeam& operator=(const UsingTeam&) = delete;
  ~UsingTeam() {
    if (entered_) leave();
  }

 private:
  void enter(const Team* team, int most_threads);
  void leave() const;

  bool entered_ = false;
  const Team* outer_team_ = nullptr;
  int outer_limit_ = 0;
};

/// Whether this thread has run tasks on a team, whose threads therefore exist already.
bool team_is_started();

/// Whether this thread is one of several in an OpenMP parallel region, where all cores are in use.
bool in_parallel_region();

/// Runs the tasks on this thread's team. False if it has none.
bool run_on_team(const Work& work, const Body& body, std::byte* scratch);

}  // namespace matloom::cpu
