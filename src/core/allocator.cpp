#include "core/allocator.hpp"

#include <utility>

namespace matloom {
namespace {

thread_local const UsingAllocator* innermost = nullptr;

}  // namespace

UsingAllocator::UsingAllocator(Allocator* allocator, Pointers pointers)
    : allocator_(allocator), pointers_(pointers), outer_(std::exchange(innermost, this)) {}

UsingAllocator::~UsingAllocator() { innermost = outer_; }

Allocator* UsingAllocator::allocator() {
  return innermost != nullptr ? innermost->allocator_ : nullptr;
}

Pointers UsingAllocator::pointers() {
  return innermost != nullptr ? innermost->pointers_ : Pointers::checked;
}

}  // namespace matloom
