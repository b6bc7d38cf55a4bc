#include "search/cells/cell_grid.h"

#include "search/cells/layout.h"

namespace voxnear::detail::search::cells {

constinit decltype(build_op) build_op;
constinit decltype(walk_op) walk_op;

}  // namespace voxnear::detail::search::cells
