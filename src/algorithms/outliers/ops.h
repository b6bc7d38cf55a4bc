#pragma once

// The steps of `outliers`. A point's *score* is its mean distance to its nearest neighbours.
//
// A member's mean and deviation of scores must not depend on the order of its rows, nor on how they
// are cut into pieces. So each score is placed on a scale of 2^48 steps from the member's least to
// its greatest, and the steps and their squares are summed exactly, as integers.

#include <cstdint>

#include "algorithms/neighborhoods/neighborhoods.h"
#include "core/op.h"
#include "primitives/splits.h"

namespace voxnear::detail {

/// Of one member's finite scores. The tallies of pieces that share a range add up word by word.
struct ScoreTally {
  std::uint64_t count;
  std::uint64_t steps[2];    ///< their sum, in digits of base 2^24 whose carries are kept
  std::uint64_t squares[4];  ///< likewise
};

/// The least and the greatest finite score of a member.
struct ScoreRange {
  double low;
  double high;
};

/// Writes the scores of the tile's rows; infinity for a point that is not finite.
VOXNEAR_API extern Op<void(Context&, const Neighborhoods&, DType distance_type, double* scores)>
    score_op;

VOXNEAR_API extern Op<Array<ScoreRange>(Context&, const double* scores, const SplitsView&)>
    score_ranges_op;

VOXNEAR_API extern Op<Array<ScoreTally>(Context&, const double* scores, const SplitsView&,
                                        const ScoreRange*)>
    tally_scores_op;

VOXNEAR_API extern Op<Array<bool>(Context&, const double* scores, const SplitsView&,
                                  const ScoreRange*, const ScoreTally*, double sigma)>
    mark_outliers_op;

// The same steps on the CPU, for one piece of a cloud that is larger than memory.

/// From the `[Q, k]` int32 indices and the distances of a kNN search.
VOXNEAR_API Array<double> outlier_scores(const AnyView& indices, const AnyView& distances);
VOXNEAR_API ScoreTally tally_scores(const AnyView& scores, const ScoreRange& range);
VOXNEAR_API Array<bool> mark_outliers(const AnyView& scores, const ScoreRange& range,
                                      const ScoreTally& tally, double sigma);

}  // namespace voxnear::detail
