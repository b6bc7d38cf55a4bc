add_executable(bench_grid mesh.cpp operations.cpp steps.cpp tiny_members.cpp workloads.cpp)
target_link_libraries(bench_grid PRIVATE benchmark_support)

set(VOXNEAR_NANOVDB_ROOT "" CACHE PATH "NanoVDB 32.9's headers, as from scripts/get-nanovdb.sh")
find_path(VOXNEAR_NANOVDB_INCLUDE nanovdb/tools/cuda/DilateGrid.cuh
          HINTS ${VOXNEAR_NANOVDB_ROOT} $ENV{XDG_CACHE_HOME}/voxnear/nanovdb
                $ENV{HOME}/.cache/voxnear/nanovdb
          PATH_SUFFIXES usr/include)
if(VOXNEAR_NANOVDB_INCLUDE)
  target_include_directories(bench_grid SYSTEM PRIVATE ${VOXNEAR_NANOVDB_INCLUDE})
  target_sources(bench_grid PRIVATE nanovdb_host.cpp)
  if(VOXNEAR_HAS_CUDA)
    target_sources(bench_grid PRIVATE nanovdb_cuda.cu)
    set_source_files_properties(nanovdb_cuda.cu PROPERTIES COMPILE_OPTIONS -w)
  endif()
else()
  message(STATUS "voxnear: no NanoVDB (see scripts/get-nanovdb.sh), so bench_grid leaves it out")
endif()

# OpenVDB is a program of its own, so that bench_grid starts on machines without its libraries.
find_path(VOXNEAR_OPENVDB_INCLUDE openvdb/tools/Morphology.h)
find_library(VOXNEAR_OPENVDB_LIBRARY openvdb)
if(VOXNEAR_OPENVDB_INCLUDE AND VOXNEAR_OPENVDB_LIBRARY)
  add_executable(bench_grid_openvdb openvdb.cpp workloads.cpp)
  target_include_directories(bench_grid_openvdb SYSTEM PRIVATE ${VOXNEAR_OPENVDB_INCLUDE})
  target_link_libraries(bench_grid_openvdb PRIVATE benchmark_support ${VOXNEAR_OPENVDB_LIBRARY}
                                                   TBB::tbb)
else()
  message(STATUS "voxnear: no OpenVDB, so the grid benchmarks leave it out")
endif()

set_source_files_properties(nanovdb_host.cpp openvdb.cpp
                            PROPERTIES COMPILE_OPTIONS "${VOXNEAR_PEER_FLAGS}")
