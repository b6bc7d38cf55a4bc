# <part>/*.cpp          checks and host code, in libvoxnear
# <part>/kernels/*.cpp  algorithms for every device, compiled once for each back end
# <part>/gpu/*.cpp      algorithms for groups of 32 lanes, compiled for CUDA and SYCL
# backend/<device>/**   that device's executor, and the kernels tuned for it alone
voxnear_glob(host_sources */*.cpp)
voxnear_glob(every_device_sources */kernels/*.cpp)
voxnear_glob(gpu_sources */gpu/*.cpp)
voxnear_glob(cpu_sources backend/cpu/*.cpp backend/cpu/*/*.cpp)

add_library(voxnear SHARED ${host_sources} ${every_device_sources} ${cpu_sources})
add_library(voxnear::voxnear ALIAS voxnear)
target_compile_features(voxnear INTERFACE cxx_std_20)
target_include_directories(voxnear
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE . backend/cpu ${VOXNEAR_BLOSC_INCLUDE})
target_link_libraries(voxnear PRIVATE TBB::tbb hwy::hwy ZLIB::ZLIB ${VOXNEAR_BLOSC_LIBRARY}
                                      Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(voxnear PRIVATE LINKER:-z,nodelete)
if(NOT VOXNEAR_SANITIZE)  # whose runtime clang leaves to the program
  target_link_options(voxnear PRIVATE LINKER:--no-undefined)
endif()
# Having a run path also keeps a conda Python's own path from choosing another oneTBB for us.
set_target_properties(voxnear PROPERTIES BUILD_RPATH "$ORIGIN")

voxnear_glob(cuda_sources backend/cuda/*.cu backend/cuda/*/*.cu)
voxnear_glob(sycl_sources backend/sycl/*.cpp backend/sycl/*/*.cpp)
set(VOXNEAR_SKIP_KERNELS "" CACHE STRING
    "For a quick edit cycle: a regular expression of files to leave out of CUDA and SYCL")
if(VOXNEAR_SKIP_KERNELS)
  foreach(sources every_device_sources gpu_sources cuda_sources sycl_sources)
    list(FILTER ${sources} EXCLUDE REGEX "/src/.*(${VOXNEAR_SKIP_KERNELS})")
  endforeach()
endif()

if(VOXNEAR_HAS_CUDA)
  add_subdirectory(backend/cuda)
endif()
if(VOXNEAR_SYCL_ROOT)
  voxnear_add_sycl(voxnear_sycl ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libvoxnear_sycl.so SHARED
    SOURCES ${sycl_sources} ${every_device_sources} ${gpu_sources}
    INCLUDES ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/backend/sycl)
endif()
