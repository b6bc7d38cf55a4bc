#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/grid_batch.h"

namespace voxnear::testing {
namespace {

using Point = std::array<long double, 3>;
using Voxel = std::array<std::int32_t, 3>;

long double gap(const Point& a, const Point& b) {
  return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
}

/// The dot product of the vectors from `from` to `a` and to `b`.
long double product(const Point& from, const Point& a, const Point& b) {
  long double sum = 0;
  for (int i = 0; i < 3; ++i) sum += (a[i] - from[i]) * (b[i] - from[i]);
  return sum;
}

Point blend(const Point& a, const Point& b, const Point& c, long double s, long double t) {
  Point point;
  for (int i = 0; i < 3; ++i) point[i] = a[i] + s * (b[i] - a[i]) + t * (c[i] - a[i]);
  return point;
}

/// The nearest of the edges' closest points and of the least-squares point in the plane.
long double distance_to(const Point& p, const std::array<Point, 3>& corners) {
  long double best = INFINITY;
  for (int i = 0; i < 3; ++i) {
    const Point& from = corners[i];
    const Point& to = corners[(i + 1) % 3];
    const long double length = product(from, to, to);
    const long double s = length == 0 ? 0 : std::clamp(product(from, p, to) / length, 0.0L, 1.0L);
    best = std::min(best, gap(p, blend(from, to, to, s, 0)));
  }
  const auto& [a, b, c] = corners;
  const long double bb = product(a, b, b);
  const long double bc = product(a, b, c);
  const long double cc = product(a, c, c);
  const long double s = (product(a, p, b) * cc - product(a, p, c) * bc) / (bb * cc - bc * bc);
  const long double t = (product(a, p, c) * bb - product(a, p, b) * bc) / (bb * cc - bc * bc);
  return s >= 0 && t >= 0 && s + t <= 1 ? std::min(best, gap(p, blend(a, b, c, s, t))) : best;
}

/// Tries every voxel around every triangle. `corners` has nine numbers for each.
std::map<Voxel, double> reference(const std::vector<double>& corners, double band) {
  std::map<Voxel, double> voxels;
  for (std::size_t first = 0; first < corners.size(); first += 9) {
    std::array<Point, 3> triangle{};
    Voxel low{};
    Voxel high{};
    for (int i = 0; i < 3; ++i) {
      const double* at = &corners[first + i];
      for (int corner = 0; corner < 3; ++corner) triangle[corner][i] = at[3 * corner];
      low[i] = static_cast<std::int32_t>(std::ceil(std::min({at[0], at[3], at[6]}) - band));
      high[i] = static_cast<std::int32_t>(std::floor(std::max({at[0], at[3], at[6]}) + band));
    }
    for (std::int32_t x = low[0]; x <= high[0]; ++x) {
      for (std::int32_t y = low[1]; y <= high[1]; ++y) {
        for (std::int32_t z = low[2]; z <= high[2]; ++z) {
          const auto distance =
              static_cast<double>(distance_to({1.0L * x, 1.0L * y, 1.0L * z}, triangle));
          if (distance > band + 1e-12) continue;
          double& nearest = voxels.try_emplace({x, y, z}, distance).first->second;
          nearest = std::min(nearest, distance);
        }
      }
    }
  }
  return voxels;
}

std::vector<double> random_corners(int triangles, double size, double centre) {
  std::mt19937 random(triangles);
  std::uniform_real_distribution<double> unit(-1, 1);
  std::vector<double> corners;
  for (int triangle = 0; triangle < triangles; ++triangle) {
    const double place[3] = {20 * unit(random), 20 * unit(random), 20 * unit(random)};
    for (int i = 0; i < 9; ++i) corners.push_back(centre + place[i % 3] + size * unit(random));
  }
  return corners;
}

class FromMesh : public DeviceTest {
 protected:
  /// Faces for separate triangles, in `members` equal members.
  static std::vector<std::int32_t> faces_of(const std::vector<double>& corners, int members = 1) {
    std::vector<std::int32_t> faces(corners.size() / 3);
    for (std::size_t i = 0; i < faces.size(); ++i) faces[i] = i % (faces.size() / members);
    return faces;
  }

  MeshBand voxelize(const std::vector<double>& corners, double band, const Stream& on) const {
    return GridBatch::from_mesh_with_distances(to_device(corners, 3),
                                               to_device(faces_of(corners), 3), {.band = band}, on);
  }

  void expect_matches_reference(const std::vector<double>& corners, double band) const {
    const MeshBand result =
        voxelize(corners, band, stream().with_resource(std::make_shared<WatchedResource>()));
    const std::vector<std::int32_t> coords = result.grid.coords(stream()).to_vector();
    const std::vector<float> distances = result.distances.to_vector();
    const auto expected = reference(corners, band);
    ASSERT_EQ(distances.size(), expected.size());
    for (std::size_t row = 0; row < distances.size(); ++row) {
      const auto found = expected.find({coords[3 * row], coords[3 * row + 1], coords[3 * row + 2]});
      ASSERT_NE(found, expected.end()) << "row " << row;
      ASSERT_NEAR(distances[row], found->second, 2e-5) << "row " << row;
    }
    const MeshBand on_cpu = GridBatch::from_mesh_with_distances(
        View(corners.data(), {std::ssize(corners) / 3, 3}),
        View(faces_of(corners).data(), {std::ssize(corners) / 9, 3}), {.band = band});
    EXPECT_EQ(distances, on_cpu.distances.to_vector());
  }
};
ON_EVERY_DEVICE(FromMesh);

TEST_P(FromMesh, MatchesTheReferenceForSmallAndLargeTriangles) {
  expect_matches_reference(random_corners(40, 2, 0), 3);
  expect_matches_reference(random_corners(50, 0.1, -4096), 0.3);
  expect_matches_reference(random_corners(4, 30, 4096), 1.5);
  expect_matches_reference(random_corners(2, 3, 0), 12.5);
}

TEST_P(FromMesh, IsAsExactAtTheEndsOfInt32) {
  expect_matches_reference(random_corners(3, 15, 2147483600.0), 2);
  expect_matches_reference(random_corners(3, 15, -2147483600.0), 2);
}

TEST_P(FromMesh, KeepsVoxelsExactlyAtTheBand) {
  std::vector<double> corners = random_corners(12, 7, 0);
  for (double& value : corners) value = std::round(value);
  expect_matches_reference(corners, 3);
  expect_matches_reference(corners, 0);
}

TEST_P(FromMesh, TreatsTrianglesWithoutAreaAsSegments) {
  expect_matches_reference({1, 2, 3, 1, 2, 3, 1, 2, 3}, 2);
  expect_matches_reference({0.5, 0, 0, 0.5, 0, 0, 21, 13, -7}, 2);
  expect_matches_reference({0, 0, 0, 20, 20, 20, 5, 5, 5}, 1.5);
  expect_matches_reference({0.1, 0.2, 0.3, 10.1, 20.2, 30.3, 1.1, 2.2, 3.3}, 2.5);
  expect_matches_reference({0, 0, 0, 30, 30, 30, 30, 30 + 1e-7, 30}, 1);
}

TEST_P(FromMesh, MemoryFollowsTheOutputForALongThinTriangle) {
  const auto resource = std::make_shared<WatchedResource>();
  const double end = 10000;
  const MeshBand result =
      voxelize({0, 0, 0, end, end, end, end, end, end + 1e-6}, 1, stream().with_resource(resource));
  // Each voxel on the diagonal has itself and its six face neighbours within the band.
  EXPECT_EQ(result.grid.num_voxels(), 7 * 10001);
  EXPECT_LT(resource->peak_bytes(), 200 * result.grid.num_voxels());
}

TEST_P(FromMesh, LaunchesAndWaitsDoNotGrowWithTheBatch) {
  const auto work = [&](int members) {
    std::vector<double> corners;
    std::vector<std::int64_t> vertex_splits{0};
    std::vector<std::int64_t> face_splits{0};
    for (int member = 1; member <= members; ++member) {
      corners.insert(corners.end(), {9, 9, 9, 29, 9, 9, 9, 12, 11});
      vertex_splits.push_back(3 * member);
      face_splits.push_back(member);
    }
    const auto vertices = to_device(corners, 3);
    const auto faces = to_device(faces_of(corners, members), 3);
    const MeshOptions options{
        .band = 1, .vertex_splits = vertex_splits, .face_splits = face_splits};
    const auto counts =
        count_work([&] { GridBatch::from_mesh(vertices, faces, options, stream()); });
    return std::pair(counts.launches, counts.waits);
  };
  EXPECT_EQ(work(2), work(2000));
}

TEST_P(FromMesh, SurvivesEveryAllocationFailure) {
  const std::vector<double> corners = random_corners(2, 15, 0);
  expect_survives_every_allocation_failure(
      stream(), [&](const Stream& on) { static_cast<void>(voxelize(corners, 1, on)); });
}

}  // namespace
}  // namespace voxnear::testing
