// voxnear on the 3D workloads: by the method that it chooses, and by each one that applies.

#include <memory>

#include "search/workloads.h"
#include "support/harness.h"
#include "support/measured_memory.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::benchmarks {
namespace {

AnyArray on_device(const Points& points, Device device) {
  return AnyArray::copy_of(View(points.data(), {std::ssize(points) / 3, 3}), device);
}

class Run {
 public:
  Run(const Workload& workload, Device device, SearchMethod method)
      : input_(workload.make()),
        task_(workload.task),
        points_(on_device(input_.points, device)),
        queries_(on_device(input_.queries, device)),
        splits_(input_.splits.empty() ? RowSplits() : input_.splits),
        options_{.method = method} {
    if (task_.kind != Kind::knn) options_.radius = task_.radius;
  }

  void forget() { result_ = {}; }

  void build_and_search() {
    const NeighborIndex index(points_, splits_, options_);
    if (task_.kind == Kind::knn) {
      result_.indices = index.knn(queries_, task_.k, splits_).indices;
    } else if (task_.kind == Kind::hybrid) {
      result_.indices = index.hybrid(queries_, task_.radius, task_.k, splits_).indices;
    } else if (task_.kind == Kind::count) {
      counts_ = index.count(queries_, task_.radius, splits_);
    } else {
      result_ = index.radius(queries_, task_.radius, splits_, {.sort = task_.kind == Kind::radius});
    }
  }

  /// Of one more run, its results included.
  std::map<std::string, double> peak_memory() {
    const auto measured = std::make_shared<MeasuredResource>();
    set_memory_resource(points_.device(), measured);
    build_and_search();
    set_memory_resource(points_.device(), nullptr);
    return {{"peak_mb", static_cast<double>(measured->peak) / 1e6}};
  }

  void check() const {
    if (task_.kind == Kind::count) return check_counts(input_, task_, counts_.to_vector());
    const std::vector<std::int64_t> splits = result_.row_splits.to_vector();
    check_neighbors(input_, task_, [&](std::int64_t query) {
      const AnyArray row = splits.empty() ? result_.indices.slice(query, query + 1)
                                          : result_.indices.slice(splits[query], splits[query + 1]);
      std::vector<std::int32_t> found = row.as<std::int32_t>().to_vector();
      std::erase(found, -1);
      return std::vector<std::int64_t>(found.begin(), found.end());
    });
  }

 private:
  Input input_;
  Task task_;
  AnyArray points_;
  AnyArray queries_;
  RowSplits splits_;
  IndexOptions options_;
  RadiusResult result_;
  Array<std::int64_t> counts_;
};

void add_workload(const Workload& workload, Device device, const std::string& implementation,
                  SearchMethod method) {
  add_case(workload.name, device, implementation, [=] {
    const auto run = std::make_shared<Run>(workload, device, method);
    return Case{[=] { run->build_and_search(); }, [=] { run->check(); }, [=] { run->forget(); },
                [=] { return run->peak_memory(); }};
  });
}

// The index is built beforehand, and each of a thousand calls has one query.
Case single_queries(Device device) {
  constexpr std::int64_t kCalls = 1000;
  constexpr Task kTask{Kind::knn, 16};
  const auto input = std::make_shared<Input>(Input{uniform(1'000'000, 1), uniform(kCalls, 2)});
  const NeighborIndex index(on_device(input->points, device));
  const AnyArray queries = on_device(input->queries, device);
  const auto results = std::make_shared<std::vector<AnyArray>>(kCalls);
  const auto run = [=] {
    for (std::int64_t i = 0; i < kCalls; ++i) {
      (*results)[i] = index.knn(queries.slice(i, i + 1), kTask.k).indices;
    }
  };
  const auto check = [=] {
    check_neighbors(*input, kTask, [&](std::int64_t query) {
      const std::vector<std::int32_t> found = (*results)[query].as<std::int32_t>().to_vector();
      return std::vector<std::int64_t>(found.begin(), found.end());
    });
  };
  return {run, check};
}

void add_cases(Device device) {
  for (const Workload& workload : workloads(device)) {
    add_workload(workload, device, "voxnear", SearchMethod::automatic);
    if (workload.task.kind == Kind::knn) continue;
    add_workload(workload, device, "voxnear-tree", SearchMethod::tree);
    add_workload(workload, device, "voxnear-grid", SearchMethod::grid);
  }
  add_case("knn uniform 1M, 1000 calls of one query k=16", device, "voxnear",
           [=] { return single_queries(device); });
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
