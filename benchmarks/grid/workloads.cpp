#include "grid/workloads.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

constexpr Ijk kShift = {3, 2, 1};

Ijk operator+(const Ijk& a, const Ijk& b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2]}; }

View<const std::int32_t> view_of(const std::vector<Ijk>& ijk) {
  return {ijk.front().data(), {std::ssize(ijk), 3}};
}

void add_shell(Scene& scene, const Shell& shell, std::mt19937& random) {
  const auto r = static_cast<std::int32_t>(shell.radius);
  for (std::int32_t x = -r; x <= r; ++x) {
    for (std::int32_t y = -r; y <= r; ++y) {
      const std::int32_t rest = r * r + r - x * x - y * y;
      for (auto z = static_cast<std::int32_t>(std::sqrt(std::max(0, rest)));
           z >= 0 && shell.contains(shell.centre + Ijk{x, y, z}); --z) {
        scene.ijk.push_back(shell.centre + Ijk{x, y, z});
        if (z > 0) scene.ijk.push_back(shell.centre + Ijk{x, y, -z});
      }
    }
  }
  std::shuffle(scene.ijk.begin() + scene.splits.back(), scene.ijk.end(), random);
  scene.shells.push_back(shell);
  scene.splits.push_back(std::ssize(scene.ijk));
}

Scene make_scene(const std::string& name) {
  std::mt19937 random(1);
  Scene scene{.shells = {}, .ijk = {}, .splits = {0}};
  if (name == "big") add_shell(scene, {631, {1024, 1024, 1024}}, random);
  for (std::int32_t g = 0; name != "big" && g < 256; ++g) {
    const std::int32_t centre = name == "batch" ? 64 : name == "centred" ? 0 : 64 + 512 * g;
    add_shell(scene, {38 + g % 5, {centre, centre, centre}}, random);
  }
  return scene;
}

GridBatch shifted_grid(const Scene& scene, Device device) {
  std::vector<Ijk> ijk = scene.ijk;
  for (Ijk& voxel : ijk) voxel = voxel + kShift;
  return GridBatch::from_coords(view_of(ijk), scene.splits, {.device = device});
}

AnyArray even_z(const GridBatch& grid) {
  const std::vector<std::int32_t> ijk = grid.coords().to_vector();
  std::vector<std::uint8_t> keep(grid.num_voxels());
  for (std::size_t row = 0; row < keep.size(); ++row) keep[row] = ijk[3 * row + 2] % 2 == 0;
  return AnyArray::copy_of({keep.data(), DType::boolean, grid.num_voxels(), Device::cpu()},
                           grid.device());
}

bool any_in_cube(const Shell& shell, const Ijk& corner, int side) {
  for (int i = 0; i < side * side * side; ++i) {
    if (shell.contains(corner + Ijk{i / (side * side), i / side % side, i % side})) return true;
  }
  return false;
}

bool is_in_result(Operation operation, const Shell& shell, const Ijk& v) {
  switch (operation) {
    case Operation::dilate:
      return any_in_cube(shell, v + Ijk{-1, -1, -1}, 3);
    case Operation::refine:
      return shell.contains({v[0] >> 1, v[1] >> 1, v[2] >> 1});
    case Operation::coarsen:
      return any_in_cube(shell, v + v, 2);
    case Operation::merge:
      return shell.contains(v) || Shell{shell.radius, shell.centre + kShift}.contains(v);
    case Operation::prune:
      return shell.contains(v) && v[2] % 2 == 0;
    default:
      return shell.contains(v);
  }
}

}  // namespace

bool Shell::contains(const Ijk& voxel) const {
  std::int64_t squared = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t offset = voxel[axis] - centre[axis];
    squared += offset * offset;
  }
  return squared > radius * radius - radius && squared <= radius * radius + radius;
}

View<const std::int32_t> Scene::view() const { return view_of(ijk); }

const Scene& scene_named(const std::string& name) {
  static std::map<std::string, Scene> scenes;
  if (!scenes.contains(name)) scenes[name] = make_scene(name);
  return scenes[name];
}

std::string workload_name(Operation operation, const std::string& scene) {
  constexpr std::array kNames = {"from_coords", "dilate", "refine", "coarsen", "merge", "prune"};
  return std::string("grid ") + kNames[static_cast<int>(operation)] + " " + scene;
}

Inputs::Inputs(const std::string& scene_name, Device device)
    : scene(scene_named(scene_name)),
      ijk(AnyArray::copy_of(scene.view(), device)),
      grid(GridBatch::from_coords(ijk, scene.splits)),
      shifted(shifted_grid(scene, device)),
      keep(even_z(grid)) {
  require(grid.row_splits() == scene.splits, "the grid lacks voxels");
}

std::shared_ptr<const Inputs> inputs_of(const std::string& scene, Device device) {
  // Never destroyed: a device's runtime may be gone by then.
  static auto& latest = *new std::shared_ptr<const Inputs>();
  if (!latest || &latest->scene != &scene_named(scene) || latest->grid.device() != device) {
    latest = std::make_shared<Inputs>(scene, device);
  }
  return latest;
}

GridBatch Inputs::apply(Operation operation) const {
  switch (operation) {
    case Operation::dilate:
      return grid.dilate();
    case Operation::refine:
      return grid.refine();
    case Operation::coarsen:
      return grid.coarsen();
    case Operation::merge:
      return grid.merge(shifted);
    case Operation::prune:
      return grid.prune(keep);
    default:
      return GridBatch::from_coords(ijk, scene.splits);
  }
}

void Inputs::check(Operation operation, const GridBatch& result) const {
  constexpr std::int64_t kSampleStep = 50;
  std::mt19937 random(2);
  std::uniform_int_distribution<std::int32_t> nudge(-2, 2);
  std::vector<Ijk> sample;
  std::vector<std::int64_t> splits{0};
  std::vector<bool> expected;
  for (std::size_t g = 0; g < scene.shells.size(); ++g) {
    for (std::int64_t row = scene.splits[g]; row < scene.splits[g + 1]; row += kSampleStep) {
      Ijk voxel = scene.ijk[row];
      for (std::int32_t& v : voxel) {
        v = (operation == Operation::refine    ? 2 * v
             : operation == Operation::coarsen ? v / 2
                                               : v) +
            nudge(random);
      }
      sample.push_back(voxel);
      expected.push_back(is_in_result(operation, scene.shells[g], voxel));
    }
    splits.push_back(std::ssize(sample));
  }
  const auto rows = result.lookup(view_of(sample), splits).as<std::int32_t>().to_vector();
  require(std::ranges::equal(rows, expected,
                             [](std::int32_t row, bool in) { return (row >= 0) == in; }),
          "the voxels differ from the formula's");
}

}  // namespace voxnear::benchmarks
