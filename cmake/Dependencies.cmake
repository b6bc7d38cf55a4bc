# The libraries that libvoxnear links. Whatever is missing is named, with its packages.

find_package(Threads REQUIRED)
find_package(TBB 2021 CONFIG QUIET COMPONENTS tbb)
find_package(hwy CONFIG QUIET)
find_package(ZLIB QUIET)
find_path(VOXNEAR_BLOSC_INCLUDE blosc.h)
find_library(VOXNEAR_BLOSC_LIBRARY blosc)

set(apt "")
set(conda "")
macro(voxnear_need found apt_name conda_name)
  if(NOT ${found})
    string(APPEND apt " ${apt_name}")
    string(APPEND conda " ${conda_name}")
  endif()
endmacro()
voxnear_need(TBB_FOUND libtbb-dev tbb-devel)
voxnear_need(hwy_FOUND libhwy-dev libhwy)
voxnear_need(ZLIB_FOUND zlib1g-dev zlib)
if(VOXNEAR_BLOSC_INCLUDE AND VOXNEAR_BLOSC_LIBRARY)
  set(VOXNEAR_BLOSC_FOUND TRUE)
endif()
voxnear_need(VOXNEAR_BLOSC_FOUND libblosc-dev blosc)
if(apt)
  message(FATAL_ERROR "voxnear needs libraries that were not found. Install them with one of:\n"
                      "  sudo apt-get install${apt}\n"
                      "  conda install -c conda-forge${conda}\n"
                      "or name their prefix in CMAKE_PREFIX_PATH.")
endif()
