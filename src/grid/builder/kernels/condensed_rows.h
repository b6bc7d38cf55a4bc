#pragma once

// The builder reads its source twice, after a pass for the bounds. On a CPU, reading rows is most
// of the time, so that first pass also joins rows into whole leaves, which stand in for them later.

#include <algorithm>
#include <cstdint>

#include "grid/builder/kernels/positions.h"

namespace voxnear::detail {

/// Runs are taken in *stretches*, each with a fixed room for leaves. A stretch condenses its runs
/// until that is full, and leaves the rest as they are, so scattered rows cost little extra.
struct CondensedRows {
  static constexpr int kRunsPerStretch = 512;  // so that a stretch's leaves stay in the L2 cache
  static constexpr int kLeavesPerRun = 4;

  struct Stretch {
    std::int64_t end_run;   ///< its runs before this one are condensed
    std::int64_t end_leaf;  ///< its leaves start at `kLeavesPerRun` times its first run
    RowBounds bounds;
  };

  /// One item for each run. `rest` is the source of the rows themselves.
  template <class Rest>
  struct Source {
    template <class Sink>
    void operator()(std::int64_t run, Sink& sink) const {
      const Stretch& stretch = stretches[run / kRunsPerStretch];
      const std::int64_t end = std::min(stretch.end_leaf, (run + 1) * kLeavesPerRun);
      for (std::int64_t i = run * kLeavesPerRun; i < end; ++i) {
        sink.add_lazily(leaves[i], [&](int x) { return masks[i].words[x]; });
      }
      if (run >= stretch.end_run) rest(run, sink);
    }

    const Stretch* stretches;
    const Leaf* leaves;
    const LeafMask* masks;
    Rest rest;
  };

  template <class Rest>
  [[nodiscard]] Source<Rest> source(Rest rest) const {
    return {stretches.data(), leaves.data(), masks.data(), rest};
  }

  Array<Stretch> stretches;
  Array<Leaf> leaves;
  Array<LeafMask> masks;
  RowBounds bounds;
};

/// For the CPU alone. One wait.
CondensedRows condense(Context& context, const Positions& positions);

}  // namespace voxnear::detail
