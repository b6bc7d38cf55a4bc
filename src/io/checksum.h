#pragma once

// A grid's two CRC-32s: one of its head, and one of everything else.

#include <string>

#include "io/bytes.h"

namespace voxnear::detail::nvdb {

/// Sets both checksums of a grid that is otherwise finished.
void write_checksums(const Bytes& grid);

/// Throws a `FormatError` if a grid's checksums show damage. Its frame is checked.
///
/// fVDB sets the name, the map and more after the head's checksum is taken, so a wrong one alone
/// proves nothing. It counts where the grid has both checksums and a single byte has changed,
/// or where `damage_spreads`: Blosc has no check of its own, and turns one bad byte into many.
void verify_checksums(const Bytes& grid, bool damage_spreads, const std::string& label);

}  // namespace voxnear::detail::nvdb
