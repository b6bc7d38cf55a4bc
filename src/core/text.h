#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

#include "voxnear/view.h"

namespace voxnear::detail {

inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, DType dtype) { text += name_of(dtype); }
inline void append(std::string& text, Device device) { text += device.name(); }
inline void append(std::string& text, const Shape& shape) { text += shape.to_string(); }

template <Element T>
void append(std::string& text, T number) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  text.append(digits.data(), end);
}

/// Joins strings, numbers, types, shapes and devices into one message.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  (append(joined, parts), ...);
  return joined;
}

/// Such as "1.5 GiB (1610612736 bytes)". Takes a double, so that sizes past 2^64 can be named.
VOXNEAR_API std::string describe_bytes(double bytes);

}  // namespace voxnear::detail
