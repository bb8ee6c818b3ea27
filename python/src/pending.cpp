#include "pending.hpp"

namespace matloom::python {
namespace {

/// Short enough for Ctrl-C to feel immediate.
constexpr std::chrono::milliseconds signal_interval{20};

struct Reference {
  PyObject* object;
  Reference* next = nullptr;
};

std::atomic<Reference*> spent{nullptr};

}  // namespace

void release_spent() {
  for (Reference* next = spent.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Reference> reference(next);
    next = reference->next;
    Py_DECREF(reference->object);
  }
}

std::shared_ptr<const void> share(const nb::object& object) {
  const auto spend = [](Reference* reference) {
    Reference* head = spent.load();
    do {
      reference->next = head;
    } while (!spent.compare_exchange_weak(head, reference));
    // If Python's list of pending calls is full, the next call on a queue or an event releases the
    // references instead.
    const auto release = [](void* /*argument*/) { return release_spent(), 0; };
    if (head == nullptr && !exiting) Py_AddPendingCall(release, nullptr);
  };
  return std::shared_ptr<Reference>(new Reference{object.inc_ref().ptr()}, spend);
}

void settle(detail::Completion& completion) {
  for (bool ended = completion.ends_within({}); !ended;) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const ReleasedGil released;
    ended = completion.ends_within(signal_interval);
  }
  // This returns only once the job has put its operands on the list.
  completion.outcome();
  release_spent();
}

}  // namespace matloom::python
