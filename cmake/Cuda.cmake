# Sets VOXNEAR_HAS_CUDA, and enables the language if so.

set(VOXNEAR_HAS_CUDA FALSE)
if(VOXNEAR_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "voxnear: no nvcc, so no CUDA back end")
    return()
  endif()
elseif(NOT VOXNEAR_CUDA)
  return()
endif()

set(named_architectures "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
  message(FATAL_ERROR "voxnear needs nvcc 12.4 or later, but found ${CMAKE_CUDA_COMPILER_VERSION}. "
                      "Set VOXNEAR_CUDA=OFF to build without it.")
endif()
if(NOT named_architectures)
  include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
  voxnear_default_architectures(architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
endif()
find_package(CUDAToolkit REQUIRED)
set(VOXNEAR_HAS_CUDA TRUE)

# CMake 3.25.1 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # so that a machine with no driver can still load it

set(flags --extended-lambda --expt-relaxed-constexpr -fmad=false -Xcompiler=-ffp-contract=off)
if(VOXNEAR_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
