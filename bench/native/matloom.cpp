// matloom as a contender: the public `matmul` of the shared library, views built on every call.
#include "matloom/matloom.hpp"

#include "array.hpp"
#include "dense_job.hpp"
#include "matloom_glue.hpp"

namespace bench {

BENCH_EXPORT void multiply(Job* job) {
  perform(*job, [](const auto&... arguments) { matloom::matmul(arguments...); });
}

BENCH_EXPORT const char* describe_plan(Job* job) {
  const char* text = "";
  perform(*job,
          [&](const auto&... arguments) { text = keep(matloom::plan(arguments...).describe()); });
  return text;
}

BENCH_EXPORT void set_threads(int count) { matloom::set_num_threads(count); }

BENCH_EXPORT const char* describe() { return keep(matloom::describe_machine()); }

}  // namespace bench
