#pragma once

// NanoVDB's .nvdb files. A system's refusal is a `FileError`; a file that is cut, corrupt or of an
// unsupported kind is a `FormatError` that names the place.

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/grid_batch.h"
#include "voxnear/stream.h"

namespace voxnear {

/// How a file holds its grids: in NanoVDB's container with one of its three codecs, or `raw`, back
/// to back as in memory.
enum class NvdbCodec : std::uint8_t { none, zip, blosc, raw };

/// Per-voxel data to save: an array on any device, with one row for each voxel of the batch.
struct ChannelView {
  std::string name;
  AnyView values;
};

/// Per-voxel data that was loaded.
struct Channel {
  std::string name;
  AnyArray values;
};

struct SaveOptions {
  NvdbCodec codec = NvdbCodec::zip;
};

struct LoadOptions {
  Device device = {};
  /// Loads only the grids of these names, in the file's order. Each name must occur.
  std::optional<std::vector<std::string>> names = {};
  /// Whether to load per-voxel data, which must then be alike in all grids that have voxels.
  bool channels = true;
};

struct NvdbContents {
  GridBatch grid;
  std::vector<Channel> channels;
};

struct ChannelInfo {
  std::string name;
  DType dtype;
  Shape shape;
};

/// What a file says of one of its grids.
struct NvdbGridInfo {
  std::string name;
  std::string type;  ///< NanoVDB's name, such as "float" or "OnIndex"
  std::string version;
  NvdbCodec codec;
  bool has_checksum;
  std::int64_t num_voxels;
  std::int64_t num_leaves;
  std::int64_t num_bytes;  ///< once decoded
  /// The least and the greatest active coordinates; no value for an empty grid.
  std::optional<std::array<std::array<std::int32_t, 3>, 2>> bounds;
  Vec3 voxel_size;
  Vec3 origin;
  std::vector<ChannelInfo> channels;
  std::string unsupported;  ///< why `load_nvdb` would refuse the grid, if it would
};

/// Writes a batch of one member or more as index grids, with their names and checksums. The file
/// appears whole or not at all. The stream is that of the grid's device.
VOXNEAR_API void save_nvdb(const std::filesystem::path& path, const GridBatch& grid,
                           const std::vector<ChannelView>& channels = {},
                           const SaveOptions& options = {}, const Stream& stream = {});

/// Reads a file's grids as one batch. The values of a value grid, or of an fVDB tensor, become the
/// channel "values".
VOXNEAR_API NvdbContents load_nvdb(const std::filesystem::path& path,
                                   const LoadOptions& options = {}, const Stream& stream = {});

/// Describes a file's grids, those that `load_nvdb` does not support too, and verifies checksums.
VOXNEAR_API std::vector<NvdbGridInfo> inspect_nvdb(const std::filesystem::path& path);

}  // namespace voxnear
