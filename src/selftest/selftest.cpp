#include "selftest/selftest.hpp"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "selftest/compare.hpp"
#include "selftest/crash.hpp"
#include "selftest/mirror.hpp"
#include "selftest/sparse_results.hpp"
#include "selftest/timing.hpp"

namespace matloom::test {
namespace {

/// How often a product whose sums are rounded is repeated. Any other has only one right result.
constexpr int repeats = 2;

std::string indented(const std::string& lines) {
  std::string result = "    ";
  for (const char c : lines) result += c == '\n' ? "\n    " : std::string(1, c);
  return result + '\n';
}

/// Runs the call, and returns what was wrong, if anything.
std::string run_and_judge(const Target& target, const Backend& backend, const Call& call,
                          const Judge& judge) {
  std::vector<std::byte> first;
  for (int run = 0; run <= (call.exact ? 0 : repeats); ++run) {
    judge.restore();
    target.run(backend, call);
    if (run == 0) {
      if (std::string fault = judge.find_fault(); !fault.empty()) return fault;
      first.assign(call.c.memory.begin(), call.c.memory.end());
    } else if (!std::ranges::equal(first, call.c.memory)) {
      const std::byte* const other = &*std::ranges::mismatch(first, call.c.memory).in2;
      return text("a repeat gave other bits, ", other - call.c.at(0),
                  " bytes from C's first element");
    }
  }
  return "";
}

/// One device's test, and its report.
class Run {
 public:
  Run(const Subject& subject, const Print& print) : subject_(subject), print_(print) {}

  void check(const Trial& trial) {
    const auto start = std::chrono::steady_clock::now();
    const Count before = begin_line(trial.name);
    std::string lacking;
    std::uint64_t seed = 0;
    if (trial.sparse_results) check_sparse_results(trial);
    for (const Types types : trial.types) {
      const int earlier = count_.products;
      for (int number = 0; number < trial.cases && answers_; ++number) {
        ++seed;
        check(trial, make_case(trial, types, number, seed), seed);
      }
      if (count_.products != earlier || !answers_) continue;
      lacking += text(lacking.empty() ? "; not for " : ", ", types.a,
                      types.b != types.a ? text(" @ ", types.b) : "",
                      types.c != types.a ? text(" to ", types.c) : "");
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const int products = count_.products - before.products;
    const int wrong = count_.wrong - before.wrong;
    if (products == 0) return print_("not on this device\n");
    if (wrong != 0) begin_line(trial.name);
    print_(text(wrong == 0 ? "ok, " : text(wrong, " WRONG of "), products, " products, ",
                std::fixed, std::setprecision(1), time.count(), " s", lacking, "\n"));
  }

  void time(const Timed& product) {
    constexpr std::uint64_t seed = 1;
    begin_line(product.name());
    const Call call = product.call(seed);
    std::string speed;
    input_ = text("route default, seed ", seed, "\n", describe(call));
    attempt([&] {
      const CrashReport report(indented(input_));
      speed = time_product(subject_, call);
      return std::optional(find_fault_in_sample(call));
    });
    if (line_is_open_) print_(speed.empty() ? "not on this device\n" : speed + '\n');
  }

  /// False once a fault has ended all use of the GPU in this process.
  [[nodiscard]] bool answers() const { return answers_; }

  [[nodiscard]] bool finish() const {
    if (!answers_) print_("  The device no longer answers, so the rest was not run.\n");
    const bool passed = count_.wrong == 0 && count_.products > 0;
    print_(passed ? text(subject_.device, " passed: all ", count_.products, " products are right\n")
                  : text(subject_.device, " FAILED: ", count_.wrong, " of ", count_.products,
                         " products are wrong\n"));
    return passed;
  }

 private:
  struct Count {
    int products = 0;
    int wrong = 0;
  };

  /// The name comes first, to show what is running.
  Count begin_line(const std::string& name) {
    print_(text("  ", std::left, std::setw(25), name, " "));
    line_is_open_ = true;
    return count_;
  }

  void check(const Trial& trial, const Case& x, std::uint64_t seed) {
    const Target& target = trial.target;
    std::optional<Judge> judge;  // none is needed if no variant takes the route
    Call call = x.call;
    for (const Variant& variant : x.variants) {
      if (!answers_) return;
      input_ =
          text("route ", trial.name, ", ", variant.name, ", seed ", seed, "\n", describe(call));
      attempt([&]() -> std::optional<std::string> {
        std::string plan;
        {
          const CrashReport report(indented(input_));
          call = target.handled(*variant.backend, call);
          plan = target.explain(*variant.backend, call).summary.text;
        }
        if (plan.find(trial.mark) == std::string::npos) return {};
        input_ += "\nplan: " + plan;
        if (!judge) judge.emplace(call);
        const CrashReport report(indented(input_));
        return run_and_judge(target, *variant.backend, call, *judge);
      });
    }
  }

  void check_sparse_results(const Trial& trial) {
    constexpr std::pair<const char*, std::string (ResultChecks::*)(int)> kinds[] = {
        {"sparse times sparse", &ResultChecks::rows_of_any_shape},
        {"sparse times sparse into dense", &ResultChecks::into_dense},
        {"sampled from dense operands", &ResultChecks::sampled_from_dense},
        {"sampled from sparse operands", &ResultChecks::sampled_from_sparse}};
    for (const auto& kind : kinds) {
      for (int round = 0; round < trial.cases && answers_; ++round) {
        input_ = text("route ", trial.name, ", ", kind.first, ", seed ", round);
        attempt([&] {
          const CrashReport report(indented(input_));
          Maker maker(round);
          ResultChecks checks(maker, trial.target, *trial.backend);
          return std::optional((checks.*kind.second)(round));
        });
      }
    }
  }

  /// `product` returns its fault, which is empty if it was right, or nothing if it did not run.
  template <class Product>
  void attempt(Product product) {
    std::optional<std::string> fault;
    try {
      fault = product();
    } catch (const std::exception& error) {
      if (lacks_type(error)) return;
      fault = text("it failed: ", error.what());
      answers_ = can_copy();
    }
    if (!fault) return;
    ++count_.products;
    if (fault->empty()) return;
    ++count_.wrong;
    print_(text(std::exchange(line_is_open_, false) ? "FAILED\n" : "",
                indented(*fault + '\n' + input_), "\n"));
  }

  /// Every case has types that go together, and a CPU has them all.
  [[nodiscard]] bool lacks_type(const std::exception& error) const {
    const auto* const ours = dynamic_cast<const Error*>(&error);
    return subject_.platform != nullptr && ours != nullptr && ours->kind() == Error::Kind::type;
  }

  [[nodiscard]] bool can_copy() const {
    if (subject_.platform == nullptr) return true;
    try {
      Mirror(subject_.platform, subject_.device).upload(ones(DType::f32, {1}));
    } catch (const std::exception&) {
      return false;
    }
    return true;
  }

  const Subject& subject_;
  const Print& print_;
  Count count_;
  std::string input_;  ///< of the product that is running
  bool line_is_open_ = false;
  bool answers_ = true;
};

}  // namespace

Subject subject_for(Device device, bool full) {
  if (device.kind == Device::Kind::cpu) {
    const auto isas = cpu::supported_isas();
    return {device, &backend_for(device), nullptr, {isas.begin(), isas.end()}};
  }
  const gpu::Plugin& plugin = plugin_of(device.kind);
  static_cast<void>(plugin.platform.find_gpu(device));
  const bool is_cpu = plugin.queues != nullptr && plugin.queues->is_cpu(device);
  return {.device = device,
          .usual = &backend_for(device),
          .platform = &plugin.platform,
          .brief = !full && device.kind == Device::Kind::sycl,
          .timed_side = is_cpu ? 1024 : 2048};
}

bool selftest(const Subject& subject, std::span<const Trial> trials, const Print& print) {
  print(
      text("Testing ", subject.device,
           subject.brief ? " briefly; --full tries every type on every route" : "", "\n",
           subject.platform != nullptr ? subject.platform->describe() : subject.usual->describe()));
  Run run(subject, print);
  for (const Trial& trial : trials) {
    if (run.answers()) run.check(trial);
  }
  for (const Timed& product : timed_products(subject)) {
    if (run.answers()) run.time(product);
  }
  return run.finish();
}

}  // namespace matloom::test
