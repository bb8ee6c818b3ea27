// matloom as a contender: the public `matmul` of the shared library, views built on every call.
#include "matloom/matloom.hpp"

#include <exception>

#include "array.hpp"
#include "matloom_glue.hpp"

namespace bench {

/// Mirrors `Job` in peers/ours.py.
struct Job {
  Array a;
  Array b;
  Array c;
  void* stream;
  bool on_gpu;
  bool lower_triangle;
  bool batch_invariant;
  matloom::Precision precision;
  const char* error;  ///< set by a call that threw
};

namespace {

template <class Action>
void perform(Job& job, Action action) {
  const auto device = job.on_gpu ? matloom::Device::cuda() : matloom::Device::cpu();
  try {
    action(view_of(job.a, device), view_of(job.b, device), view_of(job.c, device),
           matloom::Options{
               .triangle = job.lower_triangle ? matloom::Triangle::lower : matloom::Triangle::full,
               .precision = job.precision,
               .batch_invariant = job.batch_invariant,
               .stream = job.stream});
  } catch (const std::exception& error) {
    job.error = keep(error.what());
  }
}

}  // namespace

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
