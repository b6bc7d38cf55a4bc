#pragma once

#include "algorithms/neighborhoods/neighborhoods.h"
#include "core/op.h"
#include "primitives/splits.h"
#include "voxnear/normals.h"

namespace voxnear::detail {

/// The places that normals face, as kernels see them.
struct Viewpoints {
  enum class Each : std::uint8_t { none, batch, member, point };

  Each each = Each::none;  ///< what has a place of its own
  bool wide = false;       ///< float64 rather than float32
  const void* places = nullptr;
  SplitsView splits;
};

/// Writes the tile's rows of `out`. Its lists name rows of `points`; any other number is left out.
VOXNEAR_API extern Op<void(Context&, const AnyView& points, const Neighborhoods&, const Viewpoints&,
                           const Normals& out)>
    fit_normals_op;

/// What `normals` gives for the `[Q, k]` int32 lists of a kNN search that someone else has made,
/// such as one that spans tiles of a larger cloud. Each list starts with its own point.
VOXNEAR_API Normals normals_of_lists(const AnyView& points, const AnyView& indices,
                                     const std::optional<AnyView>& toward, const Stream& stream);

}  // namespace voxnear::detail
