#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <exception>
#include <functional>
#include <span>
#include <vector>

#include "backend/cpu/threads.h"
#include "voxnear/array.h"

namespace voxnear::detail::nvdb {

/// Memory on the host.
using Bytes = Array<std::uint8_t>;

/// Takes bytes, one piece after another.
using Sink = std::function<void(std::span<const std::uint8_t>)>;
/// Bytes that need not all exist at once: each call passes them to a sink, in order.
using Pieces = std::function<void(const Sink&)>;

inline std::span<const std::uint8_t> span_of(const Bytes& bytes) {
  return {bytes.data(), static_cast<std::size_t>(bytes.size())};
}

template <class T>
std::span<const std::uint8_t> bytes_of(const T& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof(T)};
}

/// The value at a position that the caller has checked, and that need not be aligned.
template <class T>
T load(const Bytes& bytes, std::int64_t at) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data() + at, sizeof(T));
  return value;
}

template <class T>
void store(const Bytes& bytes, std::int64_t at, const T& value) {
  std::memcpy(bytes.data() + at, &value, sizeof(T));
}

/// Calls `body(i)` for each of `count` grids, on several threads. Of several failures it throws
/// the first, so that a file gives the same message on every run.
template <class Body>
void for_each_grid(std::int64_t count, const Body& body) {
  std::vector<std::exception_ptr> errors(static_cast<std::size_t>(count));
  std::atomic<std::int64_t> failed = count;  // any that did; later grids cannot matter
  parallel_ranges(count, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end && i < failed; ++i) {
      try {
        body(i);
      } catch (...) {
        errors[i] = std::current_exception();
        failed = i;
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace voxnear::detail::nvdb
