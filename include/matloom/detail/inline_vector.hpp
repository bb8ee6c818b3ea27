// A vector with one slot per axis, stored in place, so that a call allocates nothing. Only the
// slots in use are initialised and copied: room for 64 axes costs a matrix nothing.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <string>
#include <type_traits>

#include "matloom/detail/any_integer.hpp"
#include "matloom/error.hpp"

namespace matloom {

/// The most axes that an operand may have.
inline constexpr int max_rank = 64;

namespace detail {

template <class T>
class InlineVector {
  using Listed = std::conditional_t<std::is_same_v<T, std::int64_t>, AnyInteger, T>;

 public:
  constexpr InlineVector() {
    // A constant expression may not hold indeterminate values.
    if (std::is_constant_evaluated()) {
      for (T& item : items_) item = T{};
    }
  }
  constexpr InlineVector(std::initializer_list<Listed> items)
      : InlineVector(items.begin(), items.end()) {}
  /// For a list that has its type already.
  template <std::same_as<std::initializer_list<T>> List>
  constexpr InlineVector(const List& items) : InlineVector(items.begin(), items.end()) {}
  template <std::input_iterator Iterator>
  constexpr InlineVector(Iterator first, Iterator last) : InlineVector() {
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }
  constexpr InlineVector(const InlineVector& other) : InlineVector(other.begin(), other.end()) {}
  constexpr InlineVector& operator=(const InlineVector& other) {
    if (this == &other) return *this;
    size_ = 0;
    for (const T& item : other) push_back(item);
    return *this;
  }

  [[nodiscard]] constexpr int size() const { return size_; }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  constexpr T& operator[](int i) { return items_[i]; }
  constexpr const T& operator[](int i) const { return items_[i]; }
  constexpr T& back() { return items_[size_ - 1]; }
  [[nodiscard]] constexpr const T& back() const { return items_[size_ - 1]; }
  constexpr T* begin() { return items_; }
  constexpr T* end() { return items_ + size_; }
  [[nodiscard]] constexpr const T* begin() const { return items_; }
  [[nodiscard]] constexpr const T* end() const { return items_ + size_; }

  constexpr void push_back(const T& item) {
    if (size_ == max_rank) overflow();
    items_[size_++] = item;
  }
  constexpr void erase(int at) {
    for (int i = at + 1; i < size_; ++i) items_[i - 1] = items_[i];
    --size_;
  }

  friend constexpr bool operator==(const InlineVector& x, const InlineVector& y) {
    if (x.size_ != y.size_) return false;
    for (int i = 0; i < x.size_; ++i) {
      if (!(x[i] == y[i])) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void overflow() {
    throw Error(Error::Kind::value, "an operand has more than 64 axes");
  }

  int size_ = 0;
  T items_[max_rank];
};

}  // namespace detail
}  // namespace matloom
