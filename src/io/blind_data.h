#pragma once

// What may follow a grid's leaves: an array of records, then their payloads.

#include <cstdint>

#include "grid/nanovdb/layout.h"
#include "voxnear/view.h"

namespace voxnear::detail::nvdb {

inline constexpr std::uint32_t kChannelKind = 4;

struct BlindRecord {
  std::int64_t payload;  ///< from this record
  std::uint64_t count;
  std::uint32_t element_bytes;
  std::uint32_t meaning;
  std::uint32_t kind;
  std::uint32_t type;  ///< 0 if none of NanoVDB's fits
  char name[kNameBytes];
};

/// NanoVDB has no type for most shapes of row. A last record, named `kShapesName` and then
/// `kShapesVersion`, holds one of these for each channel of such a shape. Other readers skip it.
struct ChannelShape {
  std::int64_t record;
  char dtype[16];  ///< NumPy's name
  std::int64_t rank;
  std::int64_t extents[Shape::kMaxRank];
};

inline constexpr std::string_view kShapesName = "voxnear channel shapes, version ";
inline constexpr std::string_view kShapesVersion = "1";

static_assert(sizeof(BlindRecord) == 288 && sizeof(ChannelShape) == 96);

}  // namespace voxnear::detail::nvdb
