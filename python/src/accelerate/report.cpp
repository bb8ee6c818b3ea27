#include "accelerate/report.hpp"

#include <pthread.h>

#include <map>
#include <mutex>
#include <tuple>

#include "core/fail.hpp"
#include "runtime/devices.hpp"

namespace matloom::python::accelerate {
namespace {

using Place = std::pair<Device::Kind, int>;
/// The strings are literals, so their addresses identify them.
using Key = std::tuple<const char*, DType, Place, Index, Index, Index, Index, Storage, Index, bool,
                       const char*>;

struct Total {
  std::int64_t count = 0;
  double seconds = 0;
};

/// Beyond so many kinds of product, new ones are counted together, without their sizes.
constexpr std::size_t most_kinds = 10'000;

std::mutex mutex;
auto& totals = *new std::map<Key, Total>;  // never destroyed, since other threads may go on

[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

thread_local std::uint64_t records_begun = 0;

void wait_for(const Request& p) {
  if (p.device != Device::cpu() && !matloom::is_capturing(p.device, p.stream)) {
    matloom::synchronize(p.device, p.stream);
  }
}

std::string describe(const Key& key) {
  const auto& [call, type, device, batch, m, n, k, storage, entries, ours, reason] = key;
  if (m < 0) return text(call, " of other sizes or kinds");
  const std::string items = batch == 1 ? "" : text(batch, " of ");
  const std::string sparse = storage == Storage::dense ? "" : text(" with ", entries, " entries");
  return text(call, " ", type, " ", items, m, "x", n, "x", k, sparse, " on ",
              Device{device.first, device.second});
}

}  // namespace

void Record::begin() noexcept try {
  wait_for(request_);
  begun_ = true;
  number_ = ++records_begun;
  start_ = std::chrono::steady_clock::now();
} catch (const std::exception&) {
  return;  // the host reports a failing GPU, and the report leaves the call out
}

void Record::end() const noexcept try {
  if (records_begun != number_) return;  // the host passed it to another hook, which has filed it
  const Request& p = request_;
  wait_for(p);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
  Key key(p.call, p.type, {p.device.kind, p.device.index}, p.batch, p.m, p.n, p.k, p.storage,
          p.entries, verdict_.ours, verdict_.reason);
  const std::lock_guard lock(mutex);
  if (p.m < 0 || (totals.size() >= most_kinds && !totals.contains(key))) {
    key = {p.call, {}, {}, 0, -1, 0, 0, {}, 0, verdict_.ours, verdict_.reason};
  }
  Total& total = totals[key];
  total = {total.count + 1, total.seconds + time.count()};
} catch (const std::exception&) {
  return;
}

void add_report(nb::module_& module) {
  module.def("set_reporting", [](bool on) {
    const std::lock_guard lock(mutex);
    if (on) totals.clear();
    reporting = on;
  });
  module.def("reported", [] {
    const auto copy = (std::lock_guard(mutex), totals);
    nb::list rows;
    for (const auto& [key, total] : copy) {
      rows.append(nb::make_tuple(describe(key).c_str(), total.count, total.seconds,
                                 std::get<bool>(key), std::get<10>(key)));
    }
    return rows;
  });
}

}  // namespace matloom::python::accelerate
