#include "gpu/stream.hpp"

#include <algorithm>

#include "core/allocator.hpp"
#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

void check_scales(const Stream& stream, const Problem& p) {
  for (const Scales* x : {&p.scale_a, &p.scale_b}) {
    if (x->values.data != nullptr) stream.check_memory("a scale", x->values.data);
  }
}

void check_matrix(const Stream& stream, const SparseOperand& s) {
  if (s.prepared == nullptr) stream.check_memory(s);
}

}  // namespace

Buffer Stream::allocate(std::size_t bytes) const {
  bytes = std::max<std::size_t>(bytes, 1);
  Allocator* const allocator = UsingAllocator::allocator();
  return allocator != nullptr ? allocator->allocate(bytes, device, handle)
                              : platform.allocate(bytes, *this);
}

void Stream::transfer(void* to, const void* from, std::size_t bytes) const {
  if (bytes != 0) platform.copy(to, from, bytes, handle);
  platform.wait_for_stream(handle);
}

void Stream::check_memory(const char* name, const void* pointer) const {
  if (UsingAllocator::pointers() == Pointers::checked) platform.check_memory(name, pointer, *this);
}

void Stream::check_memory(const Problem& p) const {
  if (p.k != 0) check_memory(p.transposed ? "B" : "A", p.a.data);
  check_scales(*this, p);
  if (p.groups && p.groups->count != 0) check_memory("offsets", p.groups->ends);
  check_memory_but_a(p);
}

void Stream::check_memory(const SparseOperand& s) const {
  if (s.entries > 0 || s.format == SparseOperand::Format::csr) {
    check_memory("the sparse matrix's row data", s.row_data);
  }
  if (s.entries == 0) return;
  check_memory("the sparse matrix's column indices", s.col_indices);
  check_memory("the sparse matrix's values", s.values);
}

void Stream::check_memory(const PairProblem& problem) const {
  check_matrix(*this, problem.a);
  check_matrix(*this, problem.b);
  if (const void* const alpha = problem.dense.epilogue.alpha.pointer())
    check_memory("alpha", alpha);
}

void Stream::check_memory(const SampledProblem& problem) const {
  check_matrix(*this, problem.pattern);
  if (!problem.a || !problem.b) return check_memory(problem.dense);
  check_memory(PairProblem{*problem.a, *problem.b, problem.dense});
  check_memory_of_store(problem.dense);
}

void Stream::check_memory_but_a(const Problem& p) const {
  if (p.k != 0) check_memory(p.transposed ? "A" : "B", p.b.data);
  check_memory_of_store(p);
}

void Stream::check_memory_of_decoding(const Problem& p) const {
  check_memory(p.transposed ? "A" : "B", p.b.data);
  check_scales(*this, p);
  check_memory("the result", p.c.data);
}

void Stream::check_memory_of_store(const Problem& p) const {
  check_memory("C", p.c.data);
  p.epilogue.for_each_pointer([&](const char* name, const void* pointer, DType type) {
    check_memory(name, pointer);
    if (reinterpret_cast<std::uintptr_t>(pointer) % alignment_of(type) != 0) {
      refuse(name, "'s pointer ", pointer, " is not aligned for ", type);
    }
  });
}

}  // namespace matloom::gpu
