// Chooses whose threads run the tasks.
#include "cpu/executor.hpp"

#include "cpu/executor/pool.hpp"
#include "cpu/executor/team.hpp"
#include "cpu/scratch.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

void throw_if_stopped() {
  if (const Watch* watch = Watch::current(); watch != nullptr && watch->stopped())
    throw Interrupted();
}

}  // namespace

void run_tasks(const Work& work, const Body& body) {
  std::byte* const scratch =
      work.scratch_bytes > 0 ? thread_scratch(Use::tasks, work.scratch_bytes) : nullptr;
  const bool shared = work.threads > 1 && work.tasks > 1 && !in_parallel_region();
  if (shared && run_on_team(work, body, scratch)) return throw_if_stopped();
  // While another caller has the pool, this one works alone, and asks again before each task.
  for (Index task = 0; task < work.tasks; ++task) {
    if (shared && task + 1 < work.tasks && run_on_pool(work, task, body, scratch))
      return throw_if_stopped();
    body.run(body.context, task, scratch);
  }
}

}  // namespace matloom::cpu
