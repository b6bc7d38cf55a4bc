// A UV sphere of 998,000 triangles and radius 631, and a tetrahedron of four huge ones.

#include <cmath>
#include <memory>
#include <numbers>
#include <optional>
#include <vector>

#include "support/harness.h"
#include "voxnear/grid_batch.h"

namespace voxnear::benchmarks {
namespace {

constexpr double kBand = 3;

struct Mesh {
  std::vector<float> vertices;
  std::vector<std::int32_t> faces;
  double area;
};

Mesh make_sphere() {
  constexpr int kRings = 500;
  constexpr int kSegments = 1000;
  constexpr double kRadius = 631;
  constexpr double kPi = std::numbers::pi;
  Mesh mesh{{}, {}, 4 * kPi * kRadius * kRadius};
  for (int ring = 0; ring <= kRings; ++ring) {
    for (int segment = 0; segment < kSegments; ++segment) {
      const double down = kPi * ring / kRings;
      const double around = 2 * kPi * segment / kSegments;
      for (const double unit :
           {std::sin(down) * std::cos(around), std::sin(down) * std::sin(around), std::cos(down)}) {
        mesh.vertices.push_back(static_cast<float>(1024 + kRadius * unit));
      }
      const int here = ring * kSegments + segment;
      const int next = ring * kSegments + (segment + 1) % kSegments;
      if (ring > 0 && ring < kRings)
        mesh.faces.insert(mesh.faces.end(), {here, here + kSegments, next});
      if (ring < kRings - 1) {
        mesh.faces.insert(mesh.faces.end(), {next, here + kSegments, next + kSegments});
      }
    }
  }
  return mesh;
}

Mesh make_tetrahedron() {
  constexpr float kSide = 1200;
  std::vector<float> vertices{0, 0, 0, kSide, kSide, 0, kSide, 0, kSide, 0, kSide, kSide};
  // Off the lattice, whose planes would make the band's thickness a matter of rounding.
  for (std::size_t i = 0; i < vertices.size(); ++i) vertices[i] += static_cast<float>(i * i % 7);
  return {vertices, {0, 1, 2, 0, 1, 3, 0, 2, 3, 1, 2, 3}, 2 * std::numbers::sqrt3 * kSide * kSide};
}

Case prepare(const Mesh& mesh, Device device, bool with_distances) {
  const auto rows = [&](const auto& values) {
    return AnyArray::copy_of(View(values.data(), {std::ssize(values) / 3, 3}), device);
  };
  const auto grid = std::make_shared<std::optional<GridBatch>>();
  const auto run = [=, vertices = rows(mesh.vertices), faces = rows(mesh.faces)] {
    const MeshOptions options{.band = kBand};
    *grid = with_distances ? GridBatch::from_mesh_with_distances(vertices, faces, options).grid
                           : GridBatch::from_mesh(vertices, faces, options);
    static_cast<void>((*grid)->to_nanovdb());
  };
  const auto check = [=, volume = 2 * kBand * mesh.area] {
    require(std::abs(static_cast<double>((*grid)->num_voxels()) / volume - 1) < 0.01,
            "the voxels fill the band's volume");
  };
  const auto figures = [=] {
    return std::map<std::string, double>{{"voxels", static_cast<double>((*grid)->num_voxels())}};
  };
  return {run, check, [=] { grid->reset(); }, figures};
}

void add_cases(Device device) {
  add_case("mesh", device, "voxnear", [=] { return prepare(make_sphere(), device, false); });
  add_case("mesh", device, "voxnear-distances",
           [=] { return prepare(make_sphere(), device, true); });
  add_case("mesh of 4 triangles", device, "voxnear",
           [=] { return prepare(make_tetrahedron(), device, false); });
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
