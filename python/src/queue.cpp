#include "queue.hpp"

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "call.hpp"
#include "core/fail.hpp"
#include "devices.hpp"
#include "numpy_api.hpp"
#include "pending.hpp"
#include "runtime/devices.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/queue_host.hpp"
#include "sycl_order.hpp"
#include "torch/tracing.hpp"

namespace matloom::python {
namespace {

using detail::Completion;
using detail::Failure;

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
  Device device;
  void* stream = nullptr;  ///< on a GPU, the current one of the operands' library
  nb::object queue;        ///< on a SYCL device, the operands' own, which is that stream

  void finish_stream() const {
    if (device == Device::cpu()) return;
    follow_order(queue);
    const ReleasedGil released;
    matloom::synchronize(device, stream);
  }
  void leave() {
    if (gate) std::exchange(gate, nullptr)->end();
  }
  ~Turn() { leave(); }
};

/// The GIL guards both. They are never destroyed, since `report_unseen` may run after `exit` began.
auto& live_queues = *new std::set<detail::JobQueue*>;
auto& orphans = *new std::vector<std::shared_ptr<Failure>>;  ///< of queues that are gone

/// Whether a subclass of NumPy's has wrapped other memory than the result's.
bool is_a_copy(nb::handle result, const Array& c) {
  return PyArray_Check(result.ptr()) && PyArray_DATA(as_array(result)) != c.view.data;
}

/// A queue's thread cannot call the library's allocator, which may need the GIL, so it takes its
/// workspace from the driver.
template <class AnyProblem>
void make_room(const Call& call, const AnyProblem& problem) {
  const Device device = call.c.view.device;
  const Backend& backend = backend_for(device, call.options.backend);
  const std::size_t bytes = explain(backend, problem).summary.workspace_bytes;
  if (bytes != 0) call.library->make_room(bytes, device);
}

/// Each job holds a reference to its queue, so a queue is destroyed only when it is idle.
class Queue {
 public:
  /// `stream` is the address of one to borrow, or None. `lender` keeps that stream alive.
  Queue(nb::handle device, nb::handle stream, nb::object lender)
      : lender_(std::move(lender)),
        jobs_(detail::make_job_queue(to_device(device), stream.is_none()
                                                            ? std::nullopt
                                                            : std::optional(to_pointer(stream)))) {
    live_queues.insert(jobs_.get());
  }

  ~Queue() {
    live_queues.erase(jobs_.get());
    std::erase_if(orphans, [](const auto& failure) { return !failure->unseen(); });
    if (auto failure = detail::retire(std::move(jobs_))) orphans.push_back(std::move(failure));
  }

  /// The result and an event. None if the call must wait for its turn and run on this thread.
  nb::object submit(nb::handle a, nb::handle b, const nb::dict& keywords, const nb::list& depends) {
    release_spent();
    Arguments arguments;
    arguments.a = a;
    arguments.b = b;
    for (const auto [name, value] : keywords) set_keyword("matmul", arguments, name, value);
    arguments.as_scalar = false;
    if (is_watched(arguments)) return nb::none();
    Call call(arguments);
    const Device device = call.a.view.device;
    if (device != jobs_->device()) {
      refuse("the operands are on ", device, " but the queue is on ", jobs_->device());
    }
    if (!call.can_wait()) return nb::none();

    nb::object result;
    if (!call.has_out()) {
      // The result is allocated on the borrowed stream, since the caller is likely to go on using
      // it there, and an allocator reuses memory on the stream that it was allocated for.
      std::optional<With> scope;
      if (!lender_.is_none()) scope.emplace(call.library->on_stream(device, jobs_->stream()));
      call.allocate();
      result = call.result();
      if (is_a_copy(result, call.c)) return nb::none();
    }
    Options options = call.signed_options(call.options);
    options.stream = nullptr;
    void* const current = followed_stream_of(call.leader());
    auto run = visit_inputs(call.a, call.b, [&](const auto& x, const auto& y) {
      if (device != Device::cpu()) make_room(call, make_problem(x, y, call.c.view, options));
      return product_on(*jobs_, x, y, call.c.view, options);
    });
    Event event{
        jobs_->submit({std::move(run), completions(depends), share(owners(call)), current})};
    if (call.has_out()) result = call.result();
    if (auto* const handover = event.completion->handover()) {
      settle(*handover);
      handover->wait();
    }
    // The handler that waits for all queues at exit has already run.
    if (exiting) event.wait();
    return nb::make_tuple(result, event);
  }

  /// Submits two empty jobs: one that signals the turn, and one that holds up the queue until the
  /// turn is left. The GIL keeps other threads' jobs from coming between the two.
  Turn* take_turn(const nb::list& depends, nb::handle a, nb::handle b) {
    auto turn = std::make_unique<Turn>();
    turn->device = jobs_->device();
    for (const nb::handle x : {a, b}) {
      const Library& library = library_of(x);
      if (turn->device == Device::cpu() || !library.leads) continue;
      turn->queue = library.queue_of(x);
      turn->stream = turn->queue ? address_of_queue(turn->queue) : library.stream(turn->device);
    }
    void* const current = turn->stream;
    const auto self = share(nb::find(this));
    turn->gate = std::make_shared<detail::HostCompletion>();
    turn->reached = {jobs_->submit({[] {}, completions(depends), self, current})};
    turn->passed = {jobs_->submit({[] {}, {turn->gate}, self, current})};
    return turn.release();
  }

  void wait() {
    const auto last = jobs_->last();
    if (!last) return;
    settle(*last);
    last->wait_as_last();
  }

 private:
  /// All that must live until the call's product has ended.
  nb::list owners(const Call& call) const {
    nb::list all;
    all.append(nb::find(this));
    for (const Array& x : call.others) all.append(x.library->pin(x.owner, lender_));
    for (const Array* x : {&call.a, &call.b, &call.c}) {
      if (!x->sparse) {
        all.append(x->library->pin(x->owner, lender_));
      } else if (x->sparse->matrix) {
        using Holder = std::shared_ptr<const SparseMatrix>;
        all.append(nb::capsule(new Holder(x->sparse->matrix),
                               [](void* holder) noexcept { delete static_cast<Holder*>(holder); }));
      } else {
        for (const nb::object& array : x->sparse->owners)
          all.append(x->library->pin(array, lender_));
      }
    }
    return all;
  }

  static detail::Completions completions(const nb::list& events) {
    detail::Completions all;
    for (const nb::handle event : events) all.push_back(nb::cast<const Event&>(event).completion);
    return all;
  }

  nb::object lender_;
  std::unique_ptr<detail::JobQueue> jobs_;
};

detail::Completions last_jobs() {
  detail::Completions jobs = work_on_sycl_queues();
  for (const detail::JobQueue* queue : live_queues) {
    if (auto last = queue->last()) jobs.push_back(std::move(last));
  }
  return jobs;
}

/// Prints the errors that nothing has waited for, and returns whether there were any.
bool report_unseen() {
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
  return failed;
}

/// Runs when the interpreter has flushed its files and gone. An exception from an `atexit` function
/// or a destructor would only be printed, and the process would still succeed.
void fail_if_unseen() {
  if (report_unseen()) std::exit(EXIT_FAILURE);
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
      .def("finish_stream", &Turn::finish_stream)
      .def("leave", &Turn::leave);
  nb::class_<Queue>(module, "JobQueue")
      .def(nb::init<nb::handle, nb::handle, nb::object>(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("submit", &Queue::submit, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("take_turn", &Queue::take_turn, nb::arg(), nb::arg() = nb::none(),
           nb::arg() = nb::none())
      .def("wait", &Queue::wait);
  module.def("finish_queues", finish_all);
  module.def("report_unseen", report_unseen);
  nb::module_::import_("atexit").attr("register")(module.attr("finish_queues"));
  if (Py_AtExit(fail_if_unseen) != 0) throw std::runtime_error("Py_AtExit has no room left");
}

}  // namespace matloom::python
