#pragma once

// How a file holds its grids. A container is a series of segments, each a header, then a record and
// a name for every grid, then their payloads. A raw file is a chain of grids as in memory.

#include <cstdint>
#include <string>
#include <vector>

#include "core/context.h"
#include "grid/nanovdb/read.h"
#include "io/bytes.h"
#include "io/file.h"
#include "voxnear/nvdb.h"

namespace voxnear::detail::nvdb {

/// A payload that lies inside its file.
struct StoredGrid {
  std::string name;
  std::string label;  ///< names the file and the grid in messages
  NvdbCodec codec;
  std::int64_t at;
  std::int64_t stored_bytes;
  std::uint64_t grid_bytes;  ///< as the file claims
  bool is_last = false;
};

std::vector<StoredGrid> list_grids(const InputFile& file);

struct FetchedGrid {
  GridHead head;  ///< as stored
  Bytes bytes;
  bool is_outline = false;  ///< see outline.h
};

/// The grid's bytes, with its frame and checksums verified.
FetchedGrid fetch_grid(Context& host, const InputFile& file, const StoredGrid& stored);

/// One grid as it goes into a file.
struct Segment {
  std::vector<std::uint8_t> preface;  ///< empty in a raw file
  Pieces payload;
};

/// A segment for this grid alone: NanoVDB's reader cannot pick a grid by number from a larger one.
Segment make_segment(Context& host, const Bytes& grid, NvdbCodec codec);

/// The same for a large grid that passes by in pieces. The codec is not Blosc, which cannot take
/// it.
Segment make_segment(const GridHead& head, const Pieces& grid, NvdbCodec codec);

}  // namespace voxnear::detail::nvdb
