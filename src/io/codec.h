#pragma once

// A grid's payload in a container. ZIP is a length and one zlib stream; Blosc is a length and a
// frame for each GiB.

#include <cstdint>
#include <string>

#include "core/context.h"
#include "io/bytes.h"
#include "voxnear/nvdb.h"

namespace voxnear::detail::nvdb {

Bytes encode(Context& host, const Bytes& grid, NvdbCodec codec);

/// The `size` bytes that `payload` stands for. A size that no such payload can reach is refused
/// before it is allocated.
Bytes decode(Context& host, const Bytes& payload, std::uint64_t size, NvdbCodec codec,
             const std::string& label);

}  // namespace voxnear::detail::nvdb
