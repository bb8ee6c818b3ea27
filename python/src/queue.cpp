// A queue's thread never takes the GIL: a busy interpreter cannot stall it, and a dying one cannot
// kill it. It leaves the operands of ended jobs on a list, which Python's threads empty.
#include "queue.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "api/queue_host.hpp"
#include "tuples.hpp"

namespace matloom::python {
namespace {

using detail::Completion;
using detail::Failure;

/// Short enough for Ctrl-C to feel immediate.
constexpr std::chrono::milliseconds signal_interval{20};

struct Reference {
  PyObject* object;
  Reference* next = nullptr;
};

std::atomic<Reference*> spent{nullptr};
std::atomic<bool> exiting{false};

int release_spent(void* /*argument*/ = nullptr) {
  for (Reference* next = spent.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Reference> reference(next);
    next = reference->next;
    Py_DECREF(reference->object);
  }
  return 0;
}

/// A reference that any thread may drop.
std::shared_ptr<const void> share(const nb::object& object) {
  const auto spend = [](Reference* reference) {
    Reference* head = spent.load();
    do {
      reference->next = head;
    } while (!spent.compare_exchange_weak(head, reference));
    // Should Python's own list be full, the next call on a queue or an event does it.
    if (head == nullptr && !exiting) Py_AddPendingCall(release_spent, nullptr);
  };
  return std::shared_ptr<Reference>(new Reference{object.inc_ref().ptr()}, spend);
}

/// Blocks without the GIL until the job has ended or a signal handler raises.
void settle(Completion& completion) {
  for (bool ended = completion.ends_within({}); !ended;) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const ReleasedGil released;
    ended = completion.ends_within(signal_interval);
  }
  completion.outcome();  // by which time the operands are spent
  release_spent();
}

struct Event {
  std::shared_ptr<Completion> completion;

  [[nodiscard]] bool done() const {
    const bool ended = completion->ends_within({});
    release_spent();
    return ended;
  }
  void wait() const {
    settle(*completion);
    completion->wait();
  }
};

/// A place in a queue for work that Python does itself. Later jobs wait until it is left.
struct Turn {
  Event reached;
  Event passed;
  std::shared_ptr<detail::HostCompletion> gate;

  void leave() {
    if (gate) std::exchange(gate, nullptr)->end();
  }
  ~Turn() { leave(); }
};

/// The GIL guards both. They are never destroyed, since `report_unseen` may run after `exit` began.
auto& lanes = *new std::set<detail::Lane*>;
auto& orphans = *new std::vector<std::shared_ptr<Failure>>;  ///< of queues that are gone

/// Each job holds a reference to its queue, so a queue is destroyed only when it is idle.
class Queue {
 public:
  /// `stream` is the address of one to borrow, or None. `lender` keeps that stream alive.
  Queue(int device, nb::handle stream, nb::object lender)
      : lender_(std::move(lender)),
        lane_(detail::make_lane(to_device(device), stream.is_none()
                                                       ? std::nullopt
                                                       : std::optional(to_pointer(stream)))) {
    lanes.insert(lane_.get());
  }

  ~Queue() {
    lanes.erase(lane_.get());
    std::erase_if(orphans, [](const auto& failure) { return !failure->unseen(); });
    if (auto failure = detail::retire(std::move(lane_))) orphans.push_back(std::move(failure));
  }

  Event multiply(const nb::tuple& first, const nb::tuple& second, const nb::tuple& result,
                 const nb::tuple& settings, const nb::list& depends) {
    release_spent();
    Options options = to_options(settings);
    void* const current = std::exchange(options.stream, nullptr);
    auto run = visit_inputs(first, second, [&](const auto& a, const auto& b) {
      return product_on(*lane_, a, b, to_dense(result), options);
    });
    const auto owners = nb::make_tuple(nb::find(this), first, second, result, settings);
    Event event{lane_->submit({std::move(run), completions(depends), share(owners), current})};
    if (auto* const handover = event.completion->handover()) {
      settle(*handover);
      handover->wait();
    }
    if (exiting) event.wait();  // nothing else will
    return event;
  }

  /// The GIL keeps other threads' jobs from coming between these two.
  Turn* take_turn(const nb::list& depends, nb::handle stream) {
    void* const current = to_pointer(stream);
    const auto self = share(nb::find(this));
    auto turn = std::make_unique<Turn>();
    turn->gate = std::make_shared<detail::HostCompletion>();
    turn->reached = {lane_->submit({[] {}, completions(depends), self, current})};
    turn->passed = {lane_->submit({[] {}, {turn->gate}, self, current})};
    return turn.release();
  }

  void wait() {
    const auto last = lane_->last();
    if (!last) return;
    settle(*last);
    last->wait_as_last();
  }

 private:
  static detail::Completions completions(const nb::list& events) {
    detail::Completions all;
    for (const nb::handle event : events) all.push_back(nb::cast<const Event&>(event).completion);
    return all;
  }

  nb::object lender_;
  std::unique_ptr<detail::Lane> lane_;
};

detail::Completions last_jobs() {
  detail::Completions jobs;
  for (const detail::Lane* lane : lanes) {
    if (auto last = lane->last()) jobs.push_back(std::move(last));
  }
  return jobs;
}

/// Runs when the interpreter has flushed its files and gone. An exception from an `atexit` function
/// or a destructor would only be printed, and the process would still succeed.
void report_unseen() {
  for (const auto& job : last_jobs()) {
    if (job->ends_within({})) orphans.push_back(job->outcome());
  }
  bool failed = false;
  for (const auto& failure : orphans) {
    try {
      if (failure && failure->unseen()) failure->report();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "matloom: a queued product failed, and nothing waited for it: %s\n",
                   error.what());
      failed = true;
    }
  }
  if (failed) std::exit(EXIT_FAILURE);
}

void finish_all() {
  exiting = true;
  for (const auto& job : last_jobs()) settle(*job);
}

}  // namespace

void add_queues(nb::module_& module) {
  nb::class_<Event>(module, "Event", "The end of a queued product, from `Queue.matmul`.")
      .def("done", &Event::done, "Whether the product has ended, well or badly. Does not block.")
      .def("wait", &Event::wait, "Block until the product has ended, and raise its error, if any.");
  nb::class_<Turn>(module, "Turn")
      .def_prop_ro("reached", [](const Turn& turn) { return turn.reached; })
      .def_prop_ro("passed", [](const Turn& turn) { return turn.passed; })
      .def("leave", &Turn::leave);
  nb::class_<Queue>(module, "Lane")
      .def(nb::init<int, nb::handle, nb::object>(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("multiply", &Queue::multiply)
      .def("take_turn", &Queue::take_turn, nb::arg(), nb::arg() = 0)
      .def("wait", &Queue::wait);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(finish_all));
  if (Py_AtExit(report_unseen) != 0) throw std::runtime_error("Py_AtExit has no room left");
}

}  // namespace matloom::python
