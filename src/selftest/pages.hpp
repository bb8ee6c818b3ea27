// Memory with an inaccessible page on either side, so that a stray read or write is a crash.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace matloom::test {

class Pages {
 public:
  /// At least `bytes` zero bytes, which cost nothing until they are touched.
  explicit Pages(std::size_t bytes);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  /// At least `bytes` bytes with any contents. Small ones are reused: a sweep needs millions.
  static std::shared_ptr<Pages> borrow(std::size_t bytes);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace matloom::test
