#pragma once

// Everything public, apart from voxnear/sycl.h and the views for kernels in voxnear/kernel/.

#include "voxnear/array.h"
#include "voxnear/conv.h"
#include "voxnear/dbscan.h"
#include "voxnear/device.h"
#include "voxnear/downsample.h"
#include "voxnear/error.h"
#include "voxnear/farthest.h"
#include "voxnear/grid_batch.h"
#include "voxnear/hash_map.h"
#include "voxnear/memory.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/normals.h"
#include "voxnear/nvdb.h"
#include "voxnear/outliers.h"
#include "voxnear/periodic.h"
#include "voxnear/pool.h"
#include "voxnear/reduce.h"
#include "voxnear/stream.h"
#include "voxnear/strided.h"
#include "voxnear/view.h"
