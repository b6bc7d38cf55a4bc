#pragma once

// A grid's payload in a container. ZIP is a length and one zlib stream; Blosc is a length and a
// frame for each GiB.

#include <cstdint>
#include <string>
#include <vector>

#include "core/context.h"
#include "io/bytes.h"
#include "voxnear/nvdb.h"

namespace voxnear::detail::nvdb {

/// How much larger than its payload a grid can be: deflate's limit. LZ4's is 255.
inline constexpr std::uint64_t kMostGrowth = 1032;

Bytes encode(Context& host, const Bytes& grid, NvdbCodec codec);

/// The `size` bytes that `payload` stands for. A size that no such payload can reach is refused
/// before it is allocated.
Bytes decode(Context& host, const Bytes& payload, std::uint64_t size, NvdbCodec codec,
             const std::string& label);

/// The ZIP payload of a grid that passes by in pieces.
std::vector<std::uint8_t> zip_pieces(const Pieces& grid);

/// Passes on what `decode` returns for a compressed payload, a piece at a time. It stops early
/// where the payload is corrupt.
void decode_pieces(const Bytes& payload, std::int64_t size, NvdbCodec codec, const Sink& sink);

}  // namespace voxnear::detail::nvdb
