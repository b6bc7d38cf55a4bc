#pragma once

// A grid's two CRC-32s: one of its head, and one of everything else.

#include <string>

#include "io/bytes.h"

namespace voxnear::detail::nvdb {

/// Sets both checksums of a grid that is otherwise finished.
void write_checksums(const Bytes& grid);

/// Throws a `FormatError` unless the checksums that a grid has are right. Its frame is checked.
void verify_checksums(const Bytes& grid, const std::string& label);

}  // namespace voxnear::detail::nvdb
