// Facts about element types, and the rules that combine them.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "matloom/types.hpp"

namespace matloom {

/// The types that any array may have. The fp8 types follow them, and are only for a dense A or B.
inline constexpr int dtype_count = static_cast<int>(DType::c128) + 1;
inline constexpr int input_dtype_count = static_cast<int>(DType::f8e5m2) + 1;

constexpr bool is_fp8(DType type) { return type == DType::f8e4m3 || type == DType::f8e5m2; }

/// In rising order: a value can be stored in its own kind or a later one.
enum class Kind : std::uint8_t { boolean, integer, real, complex };

struct DTypeFacts {
  const char* name;
  int size;
  Kind kind;
  bool is_signed;
  int digits;  ///< bits of magnitude held exactly
};

inline constexpr DTypeFacts dtype_facts[input_dtype_count] = {
    {"bool", 1, Kind::boolean, false, 1},  {"i8", 1, Kind::integer, true, 7},
    {"u8", 1, Kind::integer, false, 8},    {"i16", 2, Kind::integer, true, 15},
    {"u16", 2, Kind::integer, false, 16},  {"i32", 4, Kind::integer, true, 31},
    {"u32", 4, Kind::integer, false, 32},  {"i64", 8, Kind::integer, true, 63},
    {"u64", 8, Kind::integer, false, 64},  {"f16", 2, Kind::real, true, 11},
    {"bf16", 2, Kind::real, true, 8},      {"f32", 4, Kind::real, true, 24},
    {"f64", 8, Kind::real, true, 53},      {"c64", 8, Kind::complex, true, 24},
    {"c128", 16, Kind::complex, true, 53}, {"f8e4m3", 1, Kind::real, true, 4},
    {"f8e5m2", 1, Kind::real, true, 3},
};

constexpr const DTypeFacts& facts_of(DType type) { return dtype_facts[static_cast<int>(type)]; }
constexpr const char* name_of(DType type) { return facts_of(type).name; }
constexpr int size_of(DType type) { return facts_of(type).size; }
constexpr Kind kind_of(DType type) { return facts_of(type).kind; }
constexpr bool is_complex(DType type) { return kind_of(type) == Kind::complex; }
constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr int alignment_of(DType type) { return size_of(type) / (is_complex(type) ? 2 : 1); }

/// Whether every value of `narrow` is a value of `wide`.
constexpr bool holds(DType wide, DType narrow) {
  if (wide == DType::f16 && narrow == DType::bf16) return false;  // enough digits, too little range
  const DTypeFacts& w = facts_of(wide);
  const DTypeFacts& n = facts_of(narrow);
  return w.kind >= n.kind && w.digits >= n.digits && (w.is_signed || !n.is_signed);
}

/// The type in which A @ B is summed and scaled for a result of type `c`. bool and integer results
/// are their own: OR of ANDs, and wrapping. Otherwise it is f32 or c64 if that holds all three
/// types, else f64 or c128. `cast` replaces the types of A and B. Refuses a cast or a result of an
/// earlier `Kind` than an input's.
DType arithmetic_type(DType a, DType b, DType c, std::optional<DType> cast);

/// Calls `visit(std::type_identity<T>{})` with the C++ type behind `type`, which is not fp8.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType type, Visitor&& visit) {
  switch (type) {
    case DType::boolean: return visit(std::type_identity<bool>{});
    case DType::i8: return visit(std::type_identity<std::int8_t>{});
    case DType::u8: return visit(std::type_identity<std::uint8_t>{});
    case DType::i16: return visit(std::type_identity<std::int16_t>{});
    case DType::u16: return visit(std::type_identity<std::uint16_t>{});
    case DType::i32: return visit(std::type_identity<std::int32_t>{});
    case DType::u32: return visit(std::type_identity<std::uint32_t>{});
    case DType::i64: return visit(std::type_identity<std::int64_t>{});
    case DType::u64: return visit(std::type_identity<std::uint64_t>{});
    case DType::f16: return visit(std::type_identity<f16>{});
    case DType::bf16: return visit(std::type_identity<bf16>{});
    case DType::f32: return visit(std::type_identity<float>{});
    case DType::f64: return visit(std::type_identity<double>{});
    case DType::c64: return visit(std::type_identity<std::complex<float>>{});
    default: break;
  }
  return visit(std::type_identity<std::complex<double>>{});
}

/// Refuses a cast to an earlier kind, such as from real to integer.
void check_kind(const char* what, DType from, DType to);

}  // namespace matloom
