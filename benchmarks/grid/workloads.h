#pragma once

// Spherical shells, and the six operations that voxnear and NanoVDB are timed on.

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "voxnear/grid_batch.h"

namespace voxnear::benchmarks {

using Ijk = std::array<std::int32_t, 3>;

/// The integer points v with R^2 - R + 1 <= |v - centre|^2 <= R^2 + R.
struct Shell {
  std::int64_t radius;
  Ijk centre;

  [[nodiscard]] bool contains(const Ijk& voxel) const;
};

struct Scene {
  std::vector<Shell> shells;  ///< one for each member
  std::vector<Ijk> ijk;       ///< shuffled within each member
  std::vector<std::int64_t> splits;

  [[nodiscard]] View<const std::int32_t> view() const;
};

/// "big" is one shell of radius 631. "batch" is 256 of radius 38 to 42, each in one root tile, and
/// "centred" the same around the origin, in eight tiles each. In "apart" they lie far from each
/// other, which makes the builder sort.
inline constexpr std::array kScenes = {"big", "batch", "centred", "apart"};
const Scene& scene_named(const std::string& name);

enum class Operation : std::uint8_t { from_coords, dilate, refine, coarsen, merge, prune };
inline constexpr std::array kOperations = {Operation::from_coords, Operation::dilate,
                                           Operation::refine,      Operation::coarsen,
                                           Operation::merge,       Operation::prune};

/// Such as "grid dilate big".
std::string workload_name(Operation operation, const std::string& scene);

/// A scene on a device, with every operation's arguments.
struct Inputs {
  Inputs(const std::string& scene_name, Device device);

  /// Dilation is by 26, merging is with `shifted`, and pruning keeps even z.
  [[nodiscard]] GridBatch apply(Operation operation) const;

  /// Throws unless `result` agrees with the shells' formula on a sample of voxels near them.
  void check(Operation operation, const GridBatch& result) const;

  const Scene& scene;
  AnyArray ijk;
  GridBatch grid;
  GridBatch shifted;  ///< by (3, 2, 1)
  AnyArray keep;
};

/// The inputs of a scene. The latest are kept, since cases come scene by scene.
std::shared_ptr<const Inputs> inputs_of(const std::string& scene, Device device);

}  // namespace voxnear::benchmarks
