#include "search/cells/cell_grid.h"

#include "search/cells/layout.h"

namespace voxnear::detail {

constinit decltype(build_grid_op) build_grid_op;

namespace cells {

constinit decltype(nearest_op) nearest_op;
constinit decltype(count_op) count_op;
constinit decltype(list_op) list_op;

}  // namespace cells
}  // namespace voxnear::detail
