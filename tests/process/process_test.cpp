// What depends on the state of the whole process. Each case runs in a new one, in which the library
// has not yet been used.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>
#include <vector>

#include "cpu/executor/quota.hpp"
#include "matloom/matloom.hpp"
#include "matloom/tile.hpp"
#include "matloom/tile/machine.hpp"
#include "selftest/array.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Turns a hang into a failure.
constexpr unsigned deadline_seconds = 120;

/// Runs `check` in a new process. It must return true, and standard error must match `log`.
template <class Check>
void expect_in_new_process(Check check, const char* log = "") {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // the style that starts the program afresh
  const auto child = [&] {
    alarm(deadline_seconds);
    std::exit(check() ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), log);
}

bool ones_square_right(Index n, DType input = f32, DType result = f32) {
  const Array x = ones(input, {n, n});
  const Array c(result, {n, n});
  matmul(x, x, c);
  return c.values() == Values(n * n, static_cast<double>(n));
}

std::string route_for(DType input, DType result) {
  return plan(Array(input, {64, 64}), Array(input, {64, 64}), Array(result, {64, 64})).describe();
}

auto live_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

bool forked_child_multiplies() {
  const pid_t child = fork();
  if (child == 0) {
    alarm(deadline_seconds);
    _exit(ones_square_right(300) && live_threads() > 1 ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Process, ThreadsStartOnlyForALargeProduct) {
  expect_in_new_process([] {
    set_num_threads(3);
    return ones_square_right(8) && live_threads() == 1 && ones_square_right(512) &&
           live_threads() > 1 && live_threads() <= 3;
  });
}

void unset_thread_counts() {
  unsetenv("MATLOOM_NUM_THREADS");
  unsetenv("OMP_NUM_THREADS");
}

/// Of the calling thread, by default.
int cpu_count(pid_t thread = 0) {
  cpu_set_t cpus;
  return sched_getaffinity(thread, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

bool bind_to_one_cpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  return sched_setaffinity(0, sizeof one, &one) == 0;
}

/// Whether the default cap is that of so many CPUs, a worker may run on all of them, and the
/// calling thread stays bound to one.
bool workers_start_on(int cpus) {
  const bool capped = get_num_threads() == std::min(cpus, cpu::cpu_quota().value_or(cpus));
  set_num_threads(2);
  if (!capped || !ones_square_right(512) || cpu_count() != 1) return false;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    if (thread != getpid() && thread != syscall(SYS_gettid)) return cpu_count(thread) == cpus;
  }
  return false;
}

TEST(Process, TheDefaultThreadCountKeepsToTheAffinity) {
  expect_in_new_process([] {
    unset_thread_counts();
    return bind_to_one_cpu() && get_num_threads() == 1 && ones_square_right(512) &&
           live_threads() == 1;
  });
}

TEST(Process, ABoundThreadStartsWorkersOnAllCpus) {
  expect_in_new_process([] {
    unset_thread_counts();
    const int cpus = cpu_count();
    bool right = false;
    std::thread([&] { right = bind_to_one_cpu() && workers_start_on(cpus); }).join();
    return right;
  });
}

/// As `import torch` does.
bool openmp_binds_main_thread() {
  setenv("OMP_PROC_BIND", "true", 1);
  return dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL) != nullptr && cpu_count() == 1;
}

TEST(Process, AMainThreadBoundByOpenMpStartsWorkersOnAllCpus) {
  expect_in_new_process([] {
    unset_thread_counts();
    const int cpus = cpu_count();
    return openmp_binds_main_thread() && workers_start_on(cpus);
  });
}

TEST(Process, WorkersStartWithinTheAffinityThatOpenMpFound) {
  expect_in_new_process([] {
    unset_thread_counts();
    return bind_to_one_cpu() && openmp_binds_main_thread() && workers_start_on(1);
  });
}

TEST(Process, IdleWorkersFallAsleep) {
  expect_in_new_process([] {
    set_num_threads(4);
    const bool right = ones_square_right(512);
    alarm(10);
    for (int asleep = 0; asleep < 3; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      asleep = 0;
      for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string number, name, state;
        std::ifstream(task.path() / "stat") >> number >> name >> state;
        asleep += name == "(matloom)" && state == "S" ? 1 : 0;
      }
    }
    return right && ones_square_right(512);
  });
}

TEST(Process, ManyCallersAtOnce) {
  expect_in_new_process([] {
    constexpr int callers = 64;
    set_num_threads(4);
    std::latch ready(callers);
    std::atomic<int> wrong = 0;
    const auto keep_multiplying = [&](Index n) {
      ready.arrive_and_wait();
      for (const DType input : {f32, bf16, i8}) wrong += ones_square_right(n, input) ? 0 : 1;
    };
    std::vector<std::jthread> threads;
    threads.reserve(callers);
    for (int i = 0; i < callers; ++i) threads.emplace_back(keep_multiplying, 20 + 3 * i);
    threads.clear();
    return wrong == 0;
  });
}

TEST(Process, ForkAfterAThreadedProduct) {
  expect_in_new_process([] {
    set_num_threads(3);
    return ones_square_right(300) && forked_child_multiplies() && ones_square_right(300);
  });
}

TEST(Process, ForkWhileAnotherThreadMultiplies) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's allocator can be left locked by a fork";
#endif
  expect_in_new_process([] {
    set_num_threads(3);
    const Array x = ones(f32, {400, 400});
    const Array c(f32, {400, 400});
    matmul(x, x, c);
    std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) matmul(x, x, c);
    });
    for (int i = 0; i < 10; ++i) {
      if (!forked_child_multiplies()) return false;
    }
    busy = {};
    return c.values() == Values(std::size_t{400} * 400, 400);
  });
}

TEST(Process, APlanKeepsToALaterThreadCap) {
  expect_in_new_process([] {
    set_num_threads(3);
    const Array x = ones(f32, {400, 400});
    const Array c(f32, {400, 400});
    const Plan square = plan(x, x, c);
    set_num_threads(1);
    square.run(x, x, c);
    return live_threads() == 1 && c.values() == Values(std::size_t{400} * 400, 400);
  });
}

/// Needs workspace, and unlike an `Array` no `thread_local` object of the tests' own.
bool packed_square_right() {
  constexpr Index n = 200;
  const std::vector<std::int8_t> x(n * n, 1);
  std::vector<float> c(n * n);
  matmul(View(x.data(), {n, n}), View(x.data(), {n, n}), View(c.data(), {n, n}));
  return c == std::vector<float>(n * n, n);
}

// By then the thread's `thread_local` objects have been destroyed.
TEST(Process, AProductDuringExit) {
  expect_in_new_process([] {
    std::atexit([] {
      if (!packed_square_right()) _exit(1);
    });
    return packed_square_right();
  });
}

TEST(Process, AProductWhileAThreadEnds) {
  struct Last {
    bool* right;
    ~Last() { *right = packed_square_right(); }
  };
  expect_in_new_process([] {
    bool first = false;
    bool last = false;
    std::thread([&] {
      static thread_local const Last guard{&last};
      first = packed_square_right();
    }).join();
    return first && last;
  });
}

TEST(Process, ThreadsCannotStart) {
  expect_in_new_process([] {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, std::size_t{1} << 60);
    pthread_setattr_default_np(&attributes);
    set_num_threads(4);
    return ones_square_right(512) && ones_square_right(512) && live_threads() == 1;
  });
}

#ifdef __x86_64__
bool has_amx_permission() {
  constexpr int get_permissions = 0x1022;  // ARCH_GET_XCOMP_PERM
  std::uint64_t features = 0;
  return syscall(SYS_arch_prctl, get_permissions, &features) == 0 && (features >> 18 & 1) != 0;
}

TEST(Process, AmxIsRequestedOnlyByAProductThatUsesIt) {
  if (!detail::amx_offered()) GTEST_SKIP() << "no AMX";
  expect_in_new_process([] {
    unsetenv("MATLOOM_ISA");
    const bool offered =
        describe_machine().find("kernels:  amx") != std::string::npos &&
        route_for(DType::bf16, f32).find("amx bf16") != std::string::npos &&
        tile_shapes(Arch::intel_cpu_spr).front().hardware && tile_shapes().front().hardware &&
        TileParams<Arch::intel_cpu_spr, matloom::bf16, matloom::bf16, float>::on_hardware();
    return offered && ones_square_right(200) && ones_square_right(64, i16, i32) &&
           !has_amx_permission() && ones_square_right(200, DType::bf16) && has_amx_permission();
  });
}

TEST(Process, AmxYieldsToASmallSignalStack) {
  if (!detail::amx_offered()) GTEST_SKIP() << "no AMX";
  expect_in_new_process([] {
    static char memory[8192];
    const stack_t stack{.ss_sp = memory, .ss_flags = 0, .ss_size = sizeof memory};
    return ones_square_right(200) && sigaltstack(&stack, nullptr) == 0 &&
           ones_square_right(200, DType::bf16);
  });
}

TEST(Process, AmxPermissionIsRefused) {
  expect_in_new_process([] {
    constexpr unsigned request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
    constexpr unsigned tile_data = 18;
    sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_arch_prctl, 0, 3),
                            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request_permission, 0, 1),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog program{std::size(filter), filter};
    const bool refused = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
                         syscall(SYS_arch_prctl, request_permission, tile_data) == -1 &&
                         errno == EPERM;
    return refused && ones_square_right(64, i8, i32) && ones_square_right(64, DType::bf16) &&
           route_for(i8, i32).find("amx") == std::string::npos;
  });
}
#endif

TEST(Environment, SetsTheThreadCount) {
  expect_in_new_process([] {
    setenv("MATLOOM_NUM_THREADS", "5", 1);
    setenv("OMP_NUM_THREADS", "3", 1);
    return get_num_threads() == 5;
  });
}

TEST(Environment, OpenMpsThreadCountComesSecond) {
  const auto expect_count = [](const char* value, int count) {
    SCOPED_TRACE(value);
    expect_in_new_process([&] {
      unset_thread_counts();
      setenv("OMP_NUM_THREADS", value, 1);
      return bind_to_one_cpu() && get_num_threads() == count;
    });
  };
  for (const char* value : {"3", " +3 ", "3,2", "3 , 5,1"}) expect_count(value, 3);
  for (const char* value : {"", "0", "-3", "3x", "3,", "3,0", "3.5"}) expect_count(value, 1);
}

TEST(Environment, CapsTheInstructionSet) {
  expect_in_new_process([] {
    setenv("MATLOOM_ISA", "portable", 1);
    return route_for(f32, f32).find("portable") != std::string::npos && ones_square_right(64);
  });
}

TEST(Environment, AnUnknownInstructionSetIsNamed) {
  expect_in_new_process([] {
    setenv("MATLOOM_ISA", "avx3", 1);
    return is_refused([] { ones_square_right(4); }, {"MATLOOM_ISA", "avx3"});
  });
}

TEST(Environment, VerboseLogsEachProduct) {
  expect_in_new_process(
      [] {
        setenv("MATLOOM_VERBOSE", "1", 1);
        return ones_square_right(7) && ones_square_right(9);
      },
      "^matloom: [^\n]*M=7[^\n]* ms\nmatloom: [^\n]*M=9[^\n]* ms\n$");
}

}  // namespace
}  // namespace matloom::test
