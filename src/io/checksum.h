#pragma once

// A grid's two CRC-32s: one of its head, and one of everything else.

#include <cstdint>
#include <string>

#include "grid/nanovdb/read.h"
#include "io/bytes.h"

namespace voxnear::detail::nvdb {

struct Checksums {
  std::uint32_t head;
  std::uint32_t tail;

  friend bool operator==(const Checksums&, const Checksums&) = default;
};

/// The checksums of a grid of `size` bytes that passes by in pieces.
class RunningChecksums {
 public:
  explicit RunningChecksums(std::int64_t size);

  void add(std::span<const std::uint8_t> piece);
  [[nodiscard]] Checksums result() const;

 private:
  std::int64_t size_;
  std::int64_t at_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t block_ = 0;  // of the bytes since the last whole block
  std::uint32_t tail_ = 0;
};

/// Whether a grid has both checksums, in the form that `RunningChecksums` gives.
bool has_running_checksums(const GridHead& head);

/// Sets both checksums of a grid that is otherwise finished.
void write_checksums(const Bytes& grid);

/// Throws a `FormatError` if a grid's checksums show damage. Its frame is checked.
///
/// fVDB sets the name, the map and more after the head's checksum is taken, so a wrong one alone
/// proves nothing. It counts where the grid has both checksums and a single byte has changed,
/// or where `damage_spreads`: Blosc has no check of its own, and turns one bad byte into many.
void verify_checksums(const Bytes& grid, bool damage_spreads, const std::string& label);

}  // namespace voxnear::detail::nvdb
