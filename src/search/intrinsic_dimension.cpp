// The maximum-likelihood estimate of Levina and Bickel (2004). In m dimensions the number of points
// within a distance grows as its m-th power, so the logarithm of the ratio between the k-th and any
// nearer neighbour's distance averages 1 / m.

#include "search/intrinsic_dimension.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "core/checks.h"

namespace voxnear::detail::search {
namespace {

// These give an error of about 7%, for the work of 32 queries by brute force among 512 points.
constexpr int kSamples = 512;
constexpr int kProbes = 32;
constexpr int kNeighbors = 8;

template <class T>
double estimate(const T* points, std::int64_t rows, std::int64_t dimension) {
  // One row from each of equal stretches, so that none is drawn twice.
  std::minstd_rand random;
  std::vector<const T*> sample(std::min<std::int64_t>(kSamples, rows));
  const std::int64_t stretch = rows / std::ssize(sample);
  for (std::int64_t i = 0; i < std::ssize(sample); ++i) {
    const auto offset = static_cast<std::int64_t>(random() % stretch);
    sample[i] = points + (i * rows / std::ssize(sample) + offset) * dimension;
  }

  double logarithms = 0;
  int ratios = 0;
  std::vector<double> squares;
  for (std::size_t probe = 0; probe < sample.size(); probe += kSamples / kProbes) {
    squares.clear();
    for (const T* other : sample) {
      double sum = 0;
      for (std::int64_t axis = 0; axis < dimension; ++axis) {
        const double apart = double{sample[probe][axis]} - other[axis];
        sum += apart * apart;
      }
      if (sum > 0 && std::isfinite(sum)) squares.push_back(sum);
    }
    if (squares.size() < kNeighbors) continue;
    std::ranges::partial_sort(squares, squares.begin() + kNeighbors);
    for (int rank = 0; rank + 1 < kNeighbors; ++rank, ++ratios) {
      logarithms += std::log(squares[kNeighbors - 1] / squares[rank]) / 2;
    }
  }
  // Nearly all points are equal if there are no ratios.
  return ratios > 0 ? std::min(ratios / logarithms, static_cast<double>(dimension)) : 0;
}

}  // namespace

double intrinsic_dimension(const Cloud& cloud) {
  const auto begin = std::ranges::adjacent_find(
      cloud.splits.host, [&](auto first, auto end) { return end - first == cloud.largest_member; });
  const std::int64_t dimension = cloud.points.shape()[1];
  return visit_dtype<float, double>(cloud.points.dtype(), [&]<class T>(T) {
    return estimate(cloud.points.data_as<T>() + *begin * dimension, cloud.largest_member,
                    dimension);
  });
}

}  // namespace voxnear::detail::search
