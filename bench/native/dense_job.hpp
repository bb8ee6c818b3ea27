// A dense product for matloom, as Python describes it.
#pragma once

#include <exception>

#include "array.hpp"
#include "matloom/matloom.hpp"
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

/// Calls `action` with the arguments of `matmul`.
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

}  // namespace bench
