#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "search/common/route.h"
#include "search/reference.h"
#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::testing {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline const std::vector<SearchMethod> kEveryMethod{SearchMethod::tree, SearchMethod::grid,
                                                    SearchMethod::brute, SearchMethod::gemm,
                                                    SearchMethod::automatic};

/// Points drawn evenly from the unit cube.
Batch uniform_points(std::int64_t rows, std::int64_t dimension, DType dtype, unsigned seed);

/// An index, and the searches to hold against the reference.
struct Scenario {
  Batch points;
  std::optional<Batch> queries = {};  ///< none for the points themselves
  /// Each is tried in kNN, and in a hybrid search with each radius.
  std::vector<std::int64_t> ks = {};
  /// Each is tried in a radius search and a count. The first is the index's hint.
  std::vector<double> radii = {};
  /// If not empty, tried like one more radius.
  std::vector<double> radius_per_query = {};
  Metric metric = Metric::l2;
  SearchOptions options = {};
  std::vector<SearchMethod> methods = kEveryMethod;
};

/// A name for messages.
const char* name_of(SearchMethod method);

/// Integers or reals of any width, on the host.
std::vector<std::int64_t> integers_of(const AnyArray& array);
std::vector<double> reals_of(const AnyArray& array);

/// Names of methods and walks (search/common/route.h), by the devices that should reach them.
struct Routes {
  std::vector<std::string> cpu = {};
  std::vector<std::string> gpu = {};
  std::vector<std::string> cuda = {};  ///< beside those of every GPU
};

class SearchTest : public DeviceTest {
 protected:
  /// The batch's coordinates on the test's device.
  [[nodiscard]] AnyArray coordinates(const Batch& batch) const;

  /// The test's stream, with junk in all new memory.
  [[nodiscard]] Stream watched() const { return stream().with_resource(resource); }

  /// Runs every search of the scenario by every method, and expects the reference's numbers, and
  /// that each method ran wherever the manual says that it applies.
  void expect_exact(const Scenario& scenario) const;

  /// Expects that the test's searches so far took at least these routes.
  void expect_ran(const Routes& routes) const;

  std::shared_ptr<WatchedResource> resource = std::make_shared<WatchedResource>();

 private:
  detail::search::RouteLog log_;
};

}  // namespace voxnear::testing
