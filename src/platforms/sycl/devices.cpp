// Finds the devices, their facts, and the copy of the kernels that suits each.
#include <cstdlib>
#include <deque>
#include <mutex>
#include <utility>

#include "platforms/sycl/entry.hpp"
#include "platforms/sycl/runtime.hpp"

namespace matloom::gpu::oneapi {
namespace {

namespace info = sycl::info::device;
namespace extension = sycl::ext::oneapi::experimental;
using extension::matrix::matrix_type;

/// Left for `shared_object` and for alignment, beside what a kernel asks for.
constexpr int reserved_shared_bytes = 1024;
/// More would admit the mma route's largest tile, whose sums and fragments do not fit the
/// registers.
constexpr int most_shared_bytes = 64 * 1024;

template <int Lanes, EngineKind Engine>
EngineCopy engine_for(DType format) {
  if constexpr (Lanes > engine_side || Engine == EngineKind::xmx) {
    return engine_copy<Lanes, EngineKind::xmx>();
  } else {
    if constexpr (Engine == EngineKind::amx && Lanes == 16) {
      if (format == DType::bf16 || format == DType::u8) return engine_copy<Lanes, Engine>();
    }
    return engine_copy<Lanes, EngineKind::model>();
  }
}

struct Copy {
  Kernels kernels;
  EngineCopy (*engine)(DType format);
};

template <int Lanes, EngineKind Engine>
Copy copy_with() {
  Kernels kernels = kernels_for<Lanes>();
  kernels.find = [](KernelArguments arguments) {
    const auto* const* mma = std::get_if<const MmaArguments*>(&arguments);
    return mma != nullptr ? engine_for<Lanes, Engine>((*mma)->format).find(**mma)
                          : kernels_for<Lanes>().find(arguments);
  };
  return {kernels, engine_for<Lanes, Engine>};
}

template <int Lanes, int... Others>
Copy copy_for(int lanes, EngineKind engine) {
  if (lanes != Lanes) {
    if constexpr (sizeof...(Others) > 0) return copy_for<Others...>(lanes, engine);
    fail(Error::Kind::runtime, "this build of matloom has no SYCL kernels of ", lanes,
         " lanes: build it again with that width in MATLOOM_SYCL_LANES");
  }
  if (engine == EngineKind::amx) return copy_with<Lanes, EngineKind::amx>();
  if (engine == EngineKind::model) return copy_with<Lanes, EngineKind::model>();
  return copy_with<Lanes, EngineKind::xmx>();
}

/// Whether the engine has the instruction of target/xmx.hpp for inputs of `type`.
bool has_instruction(const sycl::device& device, int lanes, matrix_type type, std::size_t depth) {
  if (!device.has(sycl::aspect::ext_intel_matrix)) return false;
  const auto allows = [](std::size_t wanted, std::size_t exact, std::size_t most) {
    return exact != 0 ? wanted == exact : wanted <= most;
  };
  return std::ranges::any_of(
      device.get_info<extension::info::device::matrix_combinations>(), [&](const auto& x) {
        return x.atype == type && allows(8, x.msize, x.max_msize) &&
               allows(lanes, x.nsize, x.max_nsize) && allows(depth, x.ksize, x.max_ksize);
      });
}

EngineKind find_engine(const sycl::device& device, int lanes) {
  if (lanes > engine_side) return EngineKind::none;
  const bool joint = has_instruction(device, lanes, matrix_type::bf16, 16) &&
                     has_instruction(device, lanes, matrix_type::sint8, 32);
  if (device.is_cpu()) return joint && lanes == 16 ? EngineKind::amx : EngineKind::model;
  return joint ? EngineKind::xmx : EngineKind::none;
}

int choose_lanes(const sycl::device& device) {
  if (const char* const wanted = std::getenv("MATLOOM_SYCL_LANES");
      wanted != nullptr && *wanted != 0) {
    for (const int lanes : {MATLOOM_SYCL_LANES}) {
      if (std::to_string(lanes) == wanted) return lanes;
    }
    refuse("MATLOOM_SYCL_LANES is ", wanted, ", but this build has no kernels of that width");
  }
  return device.has(sycl::aspect::fp64) ? 16 : 8;
}

struct Facts {
  Gpu gpu;
  Copy copy;
  const char* engine;  ///< for people
};

Facts examine(const sycl::device& device, Device number) {
  const int lanes = choose_lanes(device);
  const auto threads = static_cast<int>(
      std::min<std::size_t>(device.get_info<info::max_work_group_size>(), max_block_threads));
  const int shared_bytes = static_cast<int>(std::min<std::size_t>(
                               device.get_info<info::local_mem_size>(), most_shared_bytes)) -
                           reserved_shared_bytes;
  const auto require = [&](bool has, const auto&... what) {
    if (!has)
      fail(Error::Kind::runtime, "cannot run GPU kernels on ", number, ": they need ", what...);
  };
  const sycl::backend backend = device.get_backend();
  require(backend == sycl::backend::opencl || backend == sycl::backend::ext_oneapi_level_zero,
          "Level Zero or OpenCL");
  require(device.has(sycl::aspect::usm_device_allocations) && device.has(sycl::aspect::fp16),
          "USM memory and f16");
  require(std::ranges::count(device.get_info<info::sub_group_sizes>(), lanes) != 0,
          "sub-groups of ", lanes);
  require(threads >= std::min(std::max(32 * lanes, 512), max_block_threads) &&
              shared_bytes >= max_shared_bytes,
          "larger work-groups and more local memory");

  const bool cpu = device.is_cpu();
  const EngineKind engine = find_engine(device, lanes);
  const Copy copy = copy_for<MATLOOM_SYCL_LANES>(lanes, engine);
  // SYCL counts the vector engines of a GPU, of which 8 or 16 share local memory.
  const int units = static_cast<int>(device.get_info<info::max_compute_units>());
  const int sharing =
      device.has(sycl::aspect::ext_intel_gpu_eu_count_per_subslice)
          ? static_cast<int>(
                device.get_info<sycl::ext::intel::info::device::gpu_eu_count_per_subslice>())
          : 1;
  constexpr const char* engine_names[] = {"no matrix engine", "XMX", "AMX", "a model of XMX"};
  return {{.multiprocessors = std::max(units / std::max(sharing, 1), 1),
           .lanes = lanes,
           .shared_bytes = shared_bytes,
           .has_engine = engine != EngineKind::none,
           .block_threads = threads,
           .has_f64 = lanes != 8 && device.has(sycl::aspect::fp64),
           .has_f16_engine = cpu || has_instruction(device, lanes, matrix_type::fp16, 16),
           .has_tf32_engine =
               lanes == 16 && (cpu || has_instruction(device, lanes, matrix_type::tf32, 8)),
           .has_fixed_fragments = false,
           .has_subgroup_barriers = false},
          copy,
          engine_names[static_cast<int>(engine)]};
}

/// Turns off each format of the engine that gives a wrong result, or that the driver cannot
/// compile.
void probe_engine(Facts& facts, const Stream& stream) {
  const DeviceScope scope(stream.platform, stream.device);
  const auto works = [&](DType format) {
    try {
      return facts.copy.engine(format).works(format, stream);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::runtime) throw;
      return false;
    }
  };
  Gpu& gpu = facts.gpu;
  if (gpu.has_engine && !(works(DType::bf16) && works(DType::u8))) {
    gpu.has_engine = false;
    facts.engine = "a matrix engine that fails its check, and is not used";
  }
  gpu.has_f16_engine = gpu.has_engine && gpu.has_f16_engine && works(DType::f16);
  gpu.has_tf32_engine = gpu.has_engine && gpu.has_tf32_engine && works(DType::f32);
}

/// What stays the same for a device. Each part is made at first use; if that throws, the next use
/// tries again.
class State {
 public:
  State(sycl::device device, Device number) : device(std::move(device)), number(number) {}

  const Facts& facts() {
    const sycl::queue& shared = default_queue();
    const std::lock_guard lock(mutex_);
    if (facts_) return *facts_;
    Facts found = checked("query a device", [&] { return examine(device, number); });
    sycl::queue own = make_queue(shared.get_context(), device);  // behind nobody's work
    probe_engine(found, {platform(), number, &own});
    return facts_.emplace(found);
  }

  sycl::queue& default_queue() {
    const std::lock_guard lock(mutex_);
    if (!queue_) {
      // This is the context of a `sycl::queue` that names none, and dpctl's.
      const auto context =
          checked("make a context", [&] { return sycl::queue(device).get_context(); });
      queue_ = make_queue(context, device);
    }
    return *queue_;
  }

  const sycl::device device;
  const Device number;
  const bool is_cpu = device.is_cpu();

 private:
  std::mutex mutex_;
  std::optional<Facts> facts_;
  std::optional<sycl::queue> queue_;
};

/// Never destroyed, so that a destructor may multiply.
std::deque<State>& states() {
  static auto& all = *checked("list its devices", [] {
    auto found = std::make_unique<std::deque<State>>();
    for (const sycl::device& device : sycl::device::get_devices()) {
      found->emplace_back(device, Device::sycl(static_cast<int>(found->size())));
    }
    return found.release();
  });
  return all;
}

constexpr const char* no_device =
    "SYCL finds no device: it needs a GPU's driver, or Intel's OpenCL runtime for CPUs named in "
    "OCL_ICD_VENDORS, with its libraries on LD_LIBRARY_PATH";

State& state_of(Device device) {
  const auto count = static_cast<int>(states().size());
  if (count == 0) fail(Error::Kind::runtime, "cannot use ", device, ": ", no_device);
  if (device.kind != Device::Kind::sycl || device.index < 0 || device.index >= count) {
    refuse("cannot use ", device, ": the last SYCL device of this machine is ",
           Device::sycl(count - 1));
  }
  return states()[device.index];
}

thread_local State* current = nullptr;

std::string describe_device(State& state) {
  const std::string name =
      checked("query a device", [&] { return state.device.get_info<info::name>(); });
  const std::string start =
      text("sycl:     ", state.number, " ", name.substr(0, name.find_last_not_of(' ') + 1));
  try {
    // The probe takes a second, and a CPU seldom needs it.
    const Facts facts = state.is_cpu ? examine(state.device, state.number) : state.facts();
    const std::string kernels =
        text(facts.gpu.lanes, " lanes with ", facts.engine, facts.gpu.has_f64 ? "" : ", no f64");
    return state.is_cpu ? text(start,
                               ", a CPU, whose own kernels run by default; run on hardware. It can "
                               "emulate a GPU of ",
                               kernels, "\n")
                        : text(start, ", ", kernels,
                               "; only compiled for Intel's GPUs, and run emulated on a CPU\n");
  } catch (const Error& error) {
    return text(start, " (", error.what(), ")\n");
  }
}

const SyclPlatform& instance() {
  static const SyclPlatform& made = *new SyclPlatform;
  return made;
}

}  // namespace

const Platform& platform() { return instance(); }

Device number_of(sycl::device device) {
  for (;;) {
    const auto found = std::ranges::find(states(), device, &State::device);
    if (found != states().end()) return found->number;
    device =
        checked("find a device's parent", [&] { return device.get_info<info::parent_device>(); });
  }
}

sycl::queue& queue_of(const Stream& stream) {
  if (stream.handle == nullptr) return state_of(stream.device).default_queue();
  auto& queue = *static_cast<sycl::queue*>(stream.handle);
  if (const Device own = number_of(queue.get_device()); own != stream.device) {
    refuse("the operands are on ", stream.device, " but the SYCL queue is on ", own);
  }
  if (queue.ext_oneapi_get_state() == extension::queue_state::recording) {
    refuse("a product cannot be recorded in a SYCL graph");
  }
  return queue;
}

sycl::queue& queue_of(void* stream) { return queue_of({platform(), current->number, stream}); }

int SyclPlatform::device_count() const {
  try {
    return static_cast<int>(states().size());
  } catch (const Error&) {
    return 0;
  }
}

std::vector<int> SyclPlatform::architectures() const {
  std::vector<int> versions;
  for (int index = 0; index < device_count(); ++index) {
    const sycl::device& device = states()[index].device;
    if (!device.is_gpu() || !device.has(sycl::aspect::ext_intel_matrix)) continue;
    // SYCL's number for a GPU of Intel's holds the version's two parts from bits 30 and 22 on.
    const auto number = static_cast<std::uint64_t>(checked("query a device", [&] {
      return device.get_info<extension::info::device::architecture>();
    }));
    versions.push_back(static_cast<int>((number >> 30 & 0x3ff) * 100 + (number >> 22 & 0xff)));
  }
  return versions;
}

std::string SyclPlatform::describe() const {
  try {
    std::string lines;
    for (State& state : states()) lines += describe_device(state);
    return lines.empty() ? text("sycl:     none (", no_device, ")\n") : lines;
  } catch (const Error& error) {
    return text("sycl:     none (", error.what(), ")\n");
  }
}

const Gpu& SyclPlatform::find_gpu(Device device) const { return state_of(device).facts().gpu; }

const Kernels& SyclPlatform::kernels(Device device) const {
  return state_of(device).facts().copy.kernels;
}

Platform::Binding SyclPlatform::bind(Device device) const {
  return {true, std::exchange(current, &state_of(device))};
}

void SyclPlatform::unbind(Binding binding) const noexcept {
  current = static_cast<State*>(binding.previous);
}

Device SyclPlatform::device_of(const void* stream) const {
  return number_of(static_cast<const sycl::queue*>(stream)->get_device());
}

bool SyclPlatform::is_cpu(Device device) const { return state_of(device).is_cpu; }

}  // namespace matloom::gpu::oneapi

const matloom::gpu::Plugin* matloom_plugin() {
  using matloom::gpu::oneapi::instance;
  static const matloom::gpu::Plugin plugin{MATLOOM_VERSION, instance(), &instance()};
  return &plugin;
}
