# A folder's name says what the code is about. The last one may say how its files are built:
#
#   kernels/             algorithms for every device, compiled once for each back end
#   gpu/                 algorithms for warps of 32 lanes, compiled for CUDA and SYCL
#   cpu/, cuda/, sycl/   code for that device alone
#   hopper/              CUDA code with instructions that only sm_90a has
#   any other            checks and host code, compiled once
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
set(host_sources ${sources})
foreach(kind kernels gpu cpu cuda hopper sycl)
  set(${kind}_sources ${sources})
  list(FILTER ${kind}_sources INCLUDE REGEX "/${kind}/[^/]+$")
  list(FILTER host_sources EXCLUDE REGEX "/${kind}/[^/]+$")
endforeach()

# Kernels register themselves, so a library links without some, and refuses the calls that need them.
set(VOXNEAR_LEAVE_OUT "" CACHE STRING "A regular expression of kernel files to leave out everywhere")
if(VOXNEAR_LEAVE_OUT)
  foreach(kind kernels gpu cpu cuda hopper sycl)
    list(FILTER ${kind}_sources EXCLUDE REGEX "/src/(${VOXNEAR_LEAVE_OUT})")
  endforeach()
endif()

add_library(voxnear SHARED ${host_sources} ${kernels_sources} ${cpu_sources})
add_library(voxnear::voxnear ALIAS voxnear)
target_compile_features(voxnear INTERFACE cxx_std_20)
target_include_directories(voxnear
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE . backend/cpu ${VOXNEAR_BLOSC_INCLUDE})
target_link_libraries(voxnear PRIVATE TBB::tbb hwy::hwy ZLIB::ZLIB ${VOXNEAR_BLOSC_LIBRARY}
                                      Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(voxnear PRIVATE LINKER:-z,nodelete)
if(VOXNEAR_SANITIZE)
  target_precompile_headers(voxnear PRIVATE ${VOXNEAR_COMMON_HEADERS} core/context.h core/op.h)
else()  # clang leaves a sanitizer's runtime to the program
  target_link_options(voxnear PRIVATE LINKER:--no-undefined)
endif()
# Having a run path also keeps a conda Python's own path from choosing another oneTBB for us.
set_target_properties(voxnear PROPERTIES BUILD_RPATH "$ORIGIN")

if(VOXNEAR_HAS_CUDA)
  add_subdirectory(backend/cuda)
endif()
if(VOXNEAR_SYCL_ROOT)
  voxnear_add_sycl(voxnear_sycl ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libvoxnear_sycl.so SHARED
    SOURCES ${sycl_sources} ${kernels_sources} ${gpu_sources}
    INCLUDES ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/backend/sycl)
endif()
