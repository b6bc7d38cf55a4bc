#pragma once

// The 3D searches that voxnear and its peers are timed on, and the check of their results.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "voxnear/device.h"

namespace voxnear::benchmarks {

/// x, y and z of each point.
using Points = std::vector<float>;

/// The unit cube.
Points uniform(std::int64_t count, unsigned seed);

/// A LiDAR's view of a street: dense beside the sensor, sparse far along the ground and two walls.
Points street(std::int64_t count, unsigned seed);

/// The same points along a Z-curve, which makes a k-d tree several times faster.
Points along_z_curve(const Points& points);

struct Input {
  Points points;
  Points queries;
  std::vector<std::int64_t> splits = {};  ///< of both; empty for one member
};

enum class Kind : std::uint8_t { knn, hybrid, radius, unsorted_radius, count };

struct Task {
  Kind kind;
  std::int64_t k = 0;  ///< for kNN and hybrid
  double radius = 0;   ///< for all but kNN
};

struct Workload {
  std::string name;
  std::function<Input()> make;
  Task task;
  bool for_peers = true;
};

/// Each is timed as one build and one search. Those named after files are the `.bin` sweeps in the
/// folder `clouds` of VOXNEAR_TEST_DATA.
std::vector<Workload> workloads(Device device);

/// Throws unless `found(query)` gives the right rows for a sample of the queries. Peers round and
/// break ties in their own ways, so it compares distances, to a tolerance.
void check_neighbors(const Input& input, const Task& task,
                     const std::function<std::vector<std::int64_t>(std::int64_t)>& found);

/// The same for the numbers of points within the radius.
void check_counts(const Input& input, const Task& task, const std::vector<std::int64_t>& counts);

}  // namespace voxnear::benchmarks
