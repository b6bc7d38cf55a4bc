#include "search/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace voxnear::testing {
namespace {

template <class T>
T s_between(const double* a, const double* b, std::int64_t dimension, Metric metric) {
  T p[8] = {};
  for (std::int64_t axis = 0; axis < dimension; ++axis) {
    const T gap = std::abs(static_cast<T>(a[axis]) - static_cast<T>(b[axis]));
    T& sum = p[dimension > 8 && metric != Metric::linf ? axis % 8 : 0];
    if (metric == Metric::l2) sum = std::fma(gap, gap, sum);
    if (metric == Metric::l1) sum += gap;
    if (metric == Metric::linf) sum = std::max(sum, gap);
  }
  return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}

template <class T>
std::vector<bool> finite_rows(const Batch& batch) {
  std::vector<bool> finite(batch.rows(), true);
  for (std::int64_t i = 0; i < std::ssize(batch.values); ++i) {
    if (!std::isfinite(static_cast<T>(batch.values[i]))) finite[i / batch.dimension] = false;
  }
  return finite;
}

std::vector<std::int64_t> splits_of(const Batch& batch) {
  return batch.splits.empty() ? std::vector<std::int64_t>{0, batch.rows()} : batch.splits;
}

template <class T>
Ranking rank_as(const Batch& points, const Batch& queries, Metric metric, bool exclude_self) {
  const std::int64_t d = points.dimension;
  const auto point_splits = splits_of(points);
  const auto query_splits = splits_of(queries);
  const auto finite_points = finite_rows<T>(points);
  const auto finite_queries = finite_rows<T>(queries);
  Ranking ranking(queries.rows());
  for (std::size_t member = 0; member + 1 < query_splits.size(); ++member) {
    for (std::int64_t q = query_splits[member]; q < query_splits[member + 1]; ++q) {
      for (std::int64_t p = point_splits[member]; p < point_splits[member + 1]; ++p) {
        if (!finite_queries[q] || !finite_points[p] || (exclude_self && p == q)) continue;
        const T s = s_between<T>(&queries.values[q * d], &points.values[p * d], d, metric);
        ranking[q].push_back({s, metric == Metric::l2 ? std::sqrt(s) : s, p});
      }
      std::stable_sort(ranking[q].begin(), ranking[q].end(),
                       [](const Neighbor& a, const Neighbor& b) { return a.s < b.s; });
    }
  }
  return ranking;
}

}  // namespace

Ranking rank_all_pairs(const Batch& points, const Batch& queries, Metric metric,
                       bool exclude_self) {
  return points.dtype == DType::float32 ? rank_as<float>(points, queries, metric, exclude_self)
                                        : rank_as<double>(points, queries, metric, exclude_self);
}

Answer expected_answer(const Ranking& ranking, std::int64_t k, const std::vector<double>& radii,
                       DType dtype, bool squared) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Answer answer;
  for (std::size_t q = 0; q < ranking.size(); ++q) {
    double radius = radii.empty() ? kInfinity : radii[q];
    if (dtype == DType::float32) radius = static_cast<float>(radius);
    std::int64_t count = 0;
    for (const Neighbor& neighbor : ranking[q]) {
      if (!(neighbor.distance <= radius) || (k > 0 && count == k)) break;
      answer.indices.push_back(neighbor.index);
      answer.distances.push_back(squared ? neighbor.s : neighbor.distance);
      ++count;
    }
    answer.counts.push_back(count);
    for (; count < k; ++count) {
      answer.indices.push_back(-1);
      answer.distances.push_back(kInfinity);
    }
  }
  return answer;
}

}  // namespace voxnear::testing
