// nanoflann on the 3D workloads, with its queries spread over as many threads as voxnear has.
// "nanoflann-sorted" gets its points and queries along a Z-curve, for free.

#include <algorithm>
#include <atomic>
#include <memory>
#include <nanoflann.hpp>
#include <thread>

#include "search/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

struct Source {
  [[nodiscard]] std::size_t kdtree_get_point_count() const { return count; }
  [[nodiscard]] float kdtree_get_pt(std::size_t row, std::size_t axis) const {
    return points[3 * row + axis];
  }
  template <class Box>
  bool kdtree_get_bbox(Box& /*box*/) const {
    return false;
  }

  const float* points;
  std::size_t count;
};

using Tree = nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, Source>,
                                                 Source, 3, std::uint32_t>;

#if NANOFLANN_VERSION >= 0x150
using Match = nanoflann::ResultItem<std::uint32_t, float>;
using Parameters = nanoflann::SearchParameters;
#else
using Match = std::pair<std::uint32_t, float>;
using Parameters = nanoflann::SearchParams;
#endif

constexpr std::int64_t kChunk = 1024;  // queries that a thread takes at a time
constexpr std::size_t kLeafSize = 16;

class Run {
 public:
  Run(Input input, Task task)
      : input_(std::move(input)),
        task_(task),
        queries_(std::ssize(input_.queries) / 3),
        counts_(queries_),
        chunks_((queries_ + kChunk - 1) / kChunk) {}

  void build_and_search() {
    const Source source{input_.points.data(), input_.points.size() / 3};
    nanoflann::KDTreeSingleIndexAdaptorParams parameters(kLeafSize);
#if NANOFLANN_VERSION >= 0x150
    parameters.n_thread_build = get_num_threads();
#endif
    const Tree tree(3, source, parameters);
    std::atomic<std::int64_t> next = 0;
    const auto work = [&] {
      for (std::int64_t chunk = next++; chunk < std::ssize(chunks_); chunk = next++) {
        search(tree, chunk);
      }
    };
    std::vector<std::jthread> helpers(std::min<std::size_t>(get_num_threads(), chunks_.size()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }

  void check() const {
    check_neighbors(input_, task_, [&](std::int64_t query) {
      auto first = chunks_[query / kChunk].rows.begin();
      for (std::int64_t before = query / kChunk * kChunk; before < query; ++before) {
        first += task_.k > 0 ? task_.k : counts_[before];
      }
      return std::vector<std::int64_t>(first, first + counts_[query]);
    });
  }

 private:
  // Kept from run to run, so that the peer pays for no page faults.
  struct Chunk {
    std::vector<std::uint32_t> rows;
    std::vector<float> squares;
  };

  void search(const Tree& tree, std::int64_t index) {
    Chunk& chunk = chunks_[index];
    chunk.rows.resize(kChunk * task_.k);
    chunk.squares.resize(kChunk * task_.k);
    const auto square = static_cast<float>(task_.radius * task_.radius);
    Parameters parameters;
    parameters.sorted = task_.kind == Kind::radius;
    std::vector<Match> matches;
    for (std::int64_t i = 0; i < kChunk && index * kChunk + i < queries_; ++i) {
      const std::int64_t query = index * kChunk + i;
      const float* point = &input_.queries[3 * query];
      if (task_.k > 0) {
        nanoflann::KNNResultSet<float, std::uint32_t> best(task_.k);
        best.init(&chunk.rows[i * task_.k], &chunk.squares[i * task_.k]);
        // It prunes by the last entry, which makes this a hybrid search.
        if (task_.kind == Kind::hybrid) chunk.squares[(i + 1) * task_.k - 1] = square;
        tree.findNeighbors(best, point, parameters);
        counts_[query] = static_cast<std::int64_t>(best.size());
        continue;
      }
      counts_[query] =
          static_cast<std::int64_t>(tree.radiusSearch(point, square, matches, parameters));
      for (const Match& match : matches) {
        chunk.rows.push_back(match.first);
        chunk.squares.push_back(match.second);
      }
    }
  }

  Input input_;
  Task task_;
  std::int64_t queries_;
  std::vector<std::int64_t> counts_;
  std::vector<Chunk> chunks_;
};

void add_cases(Device device) {
  if (!device.is_cpu()) return;
  for (const Workload& workload : workloads(device)) {
    if (!workload.for_peers) continue;
    for (const bool sorted : {false, true}) {
      add_case(workload.name, device, sorted ? "nanoflann-sorted" : "nanoflann", [=] {
        Input input = workload.make();
        if (sorted) input = {along_z_curve(input.points), along_z_curve(input.queries)};
        const auto run = std::make_shared<Run>(std::move(input), workload.task);
        return Case{[=] { run->build_and_search(); }, [=] { run->check(); }};
      });
    }
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
