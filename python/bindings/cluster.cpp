#include "binding.h"
#include "interrupt.h"
#include "voxnear/dbscan.h"

namespace voxnear::python {
namespace {

void bind_cluster(nb::module_& module) {
  module.def(
      "dbscan",
      [](const NeighborIndex& index, double radius, std::int64_t min_points, const Stream& stream) {
        return dbscan(index, radius, min_points, {}, stream);
      },
      Interruptible());
}

const Section section(bind_cluster);

}  // namespace
}  // namespace voxnear::python
