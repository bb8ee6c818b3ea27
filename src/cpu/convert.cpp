#include "cpu/convert.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace matloom::cpu {
namespace {

template <class T>
constexpr bool is_half_type = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

template <class To, class From>
To convert_one(const std::byte* from) {
  if constexpr (std::is_same_v<From, bool>) {
    const std::byte bit{*from != std::byte{0}};
    return convert_one<To, std::uint8_t>(&bit);
  } else {
    From value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (std::is_same_v<To, From>) {
      return value;
    } else if constexpr (is_half_type<To> && sizeof(From) > 2 && !std::is_same_v<From, float>) {
      return To(detail::round_to_odd(static_cast<double>(value)));
    } else if constexpr (is_half_type<To>) {
      return To(static_cast<float>(value));
    } else {
      return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): i8 is a number here
    }
  }
}

/// A complex number is converted one component at a time. As a `std::complex` it would be put
/// together on the stack, and reading it back from there would stall.
template <class From, class To>
[[gnu::always_inline]] inline void convert_element(const std::byte* from, std::byte* to) {
  if constexpr (std::is_same_v<From, To> && !std::is_same_v<To, bool>) {
    std::memcpy(to, from, sizeof(To));
  } else if constexpr (is_complex(dtype_of<From>)) {
    using Given = typename From::value_type;
    using Wanted = typename To::value_type;
    convert_element<Given, Wanted>(from, to);
    convert_element<Given, Wanted>(from + sizeof(Given), to + sizeof(Wanted));
  } else if constexpr (is_complex(dtype_of<To>)) {
    using Wanted = typename To::value_type;
    convert_element<From, Wanted>(from, to);
    std::memset(to + sizeof(Wanted), 0, sizeof(Wanted));
  } else {
    const To value = convert_one<To, From>(from);
    std::memcpy(to, &value, sizeof value);
  }
}

template <class From, class To>
void convert_strand(const std::byte* __restrict from, Index from_stride, std::byte* __restrict to,
                    Index to_stride, Index count) {
  const auto run = [&](Index from_step, Index to_step) {
    for (Index i = 0; i < count; ++i) {
      convert_element<From, To>(from + i * from_step * Index{sizeof(From)},
                                to + i * to_step * Index{sizeof(To)});
    }
  };
  // Constant strides let the compiler vectorise the loop. A stride of 2 gets a loop of its own
  // because it is the most common after 1.
  if (from_stride == 1 && to_stride == 1) return run(1, 1);
  if (std::is_same_v<From, To> && from_stride == 2 && to_stride == 1) return run(2, 1);
  run(from_stride, to_stride);
}

template <int Size>
void copy_strand(const std::byte* from, Index /*unit*/, std::byte* to, Index /*unit*/,
                 Index count) {
  std::memcpy(to, from, count * Size);
}

template <class From, class To>
constexpr Convert find_conversion() {
  constexpr Kind from = kind_of(dtype_of<From>);
  constexpr Kind to = kind_of(dtype_of<To>);
  if constexpr (from > std::max(to, Kind::integer)) {
    return nullptr;
  } else if constexpr (to == Kind::integer) {
    return convert_strand<From, std::make_unsigned_t<To>>;
  } else {
    return convert_strand<From, To>;
  }
}

constexpr auto conversions = [] {
  std::array<std::array<Convert, dtype_count>, dtype_count> table{};
  for (int from = 0; from < dtype_count; ++from) {
    for (int to = 0; to < dtype_count; ++to) {
      table[from][to] =
          visit_dtype(static_cast<DType>(from), [&]<class From>(std::type_identity<From>) {
            return visit_dtype(static_cast<DType>(to), []<class To>(std::type_identity<To>) {
              return find_conversion<From, To>();
            });
          });
    }
  }
  return table;
}();

template <class From>
void widen_fp8(const std::byte* from, Index from_stride, std::byte* to, Index to_stride,
               Index count) {
  static constexpr auto table = [] {
    std::array<bf16, 256> values{};
    for (int bits = 0; bits < 256; ++bits) {
      values[bits] = bf16(std::bit_cast<From>(static_cast<std::uint8_t>(bits)));
    }
    return values;
  }();
  for (Index i = 0; i < count; ++i) {
    std::memcpy(to + 2 * i * to_stride, &table[static_cast<std::uint8_t>(from[i * from_stride])],
                2);
  }
}

/// fp8 is only copied, or widened to bf16.
Convert conversion(DType from, DType to) {
  if (is_fp8(from)) {
    if (to == from) return convert_strand<std::uint8_t, std::uint8_t>;
    return from == DType::f8e4m3 ? widen_fp8<f8e4m3> : widen_fp8<f8e5m2>;
  }
  return conversions[static_cast<int>(from)][static_cast<int>(to)];
}

Convert consecutive_conversion(const VectorKernels& vector, DType from, DType to) {
  constexpr Convert copies[] = {copy_strand<1>, copy_strand<2>, copy_strand<4>, copy_strand<8>,
                                copy_strand<16>};
  Convert fast = nullptr;
  if (same_bits(from, to) && to != DType::boolean)
    fast = copies[std::countr_zero(static_cast<unsigned>(size_of(to)))];
  if (from == DType::f16 && to == DType::f32) fast = vector.from_f16;
  if (from == DType::f32 && to == DType::f16) fast = vector.to_f16;
  if (from == DType::bf16 && to == DType::f32) fast = vector.from_bf16;
  if (from == DType::f32 && to == DType::bf16) fast = vector.to_bf16;
  if (from == DType::f32 && to == DType::f64) fast = vector.to_f64;
  return fast != nullptr ? fast : conversion(from, to);
}

/// Consecutive complex numbers are converted as twice as many real ones.
bool goes_by_components(DType from, DType to) { return is_complex(from) && is_complex(to); }

}  // namespace

Converter::Converter(const Isa& isa, DType from, DType cast, DType to)
    : first_(conversion(from, cast == from ? to : cast)),
      consecutive_(goes_by_components(from, to)
                       ? consecutive_conversion(*isa.vector, component_of(from), component_of(to))
                       : consecutive_conversion(*isa.vector, from, to)),
      second_(cast == from || (is_fp8(from) && cast == to) ? nullptr : conversion(cast, to)),
      from_size_(size_of(from)),
      to_size_(size_of(to)),
      components_(goes_by_components(from, to) ? 2 : 1) {}

void Converter::in_two_steps(const std::byte* from, Index from_stride, std::byte* to,
                             Index to_stride, Index count) const {
  constexpr Index chunk = 256;
  std::byte between[chunk * 16];
  for (Index done = 0; done < count; done += chunk) {
    const Index length = std::min(chunk, count - done);
    first_(from + done * from_stride * from_size_, from_stride, between, 1, length);
    second_(between, 1, to + done * to_stride * to_size_, to_stride, length);
  }
}

}  // namespace matloom::cpu
