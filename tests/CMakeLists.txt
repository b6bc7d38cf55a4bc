find_package(GTest REQUIRED)

# Tests are many and their own code is not hot. Programs and libraries can share a precompiled header
# only if neither gets -fPIE.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1;-fPIC>")

voxnear_glob(support_sources support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC voxnear GTest::gtest GTest::gmock ZLIB::ZLIB)
target_precompile_headers(test_support PRIVATE ${VOXNEAR_COMMON_HEADERS} <random> support/targets.h)

function(voxnear_add_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  # Most of a SYCL test's time goes to compiling its kernels, so the runtime keeps them on disk.
  if(VOXNEAR_SYCL_ROOT)
    set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION SYCL_CACHE_PERSISTENT=set:1
                 LD_LIBRARY_PATH=path_list_prepend:${VOXNEAR_SYCL_ROOT}/lib)
  endif()
endfunction()

# One program for each part of src/. Each runs its tests on every device present.
file(GLOB algorithms CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} algorithms/*)
foreach(folder core primitives grid io search hash ${algorithms})
  get_filename_component(part ${folder} NAME)
  voxnear_glob(sources ${folder}/*.cpp)
  add_executable(test_${part} ${sources})
  target_link_libraries(test_${part} PRIVATE test_support)
  target_precompile_headers(test_${part} REUSE_FROM test_support)
  voxnear_add_test(test_${part})
endforeach()
target_link_libraries(test_search PRIVATE hwy::hwy)
# These compile kernel code of their own, for the CPU.
foreach(test test_search test_primitives)
  target_include_directories(${test} PRIVATE ${PROJECT_SOURCE_DIR}/src/backend/cpu)
endforeach()

add_library(surface MODULE surface/cpp.cpp)
target_link_libraries(surface PRIVATE voxnear)
if(NOT VOXNEAR_SANITIZE)
  target_link_options(surface PRIVATE LINKER:--no-undefined)
endif()

# Other builds compile the fuzzers too, so that they never fall behind.
foreach(reader file buffer)
  if(VOXNEAR_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${reader} fuzz/${reader}.cpp)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${reader} OBJECT fuzz/${reader}.cpp)
  endif()
  target_include_directories(fuzz_${reader} PRIVATE .)
  target_link_libraries(fuzz_${reader} PRIVATE voxnear)
endforeach()

add_test(NAME choice_of_architectures
         COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/architectures.cmake)

# What only the device's own API can try: the caller's streams, queues, contexts and graphs.
if(VOXNEAR_HAS_CUDA)
  add_executable(test_cuda cuda/stream_test.cu)
  target_link_libraries(test_cuda PRIVATE test_support)
  voxnear_add_test(test_cuda)

  # A program's own functions take the place of the shared runtime's.
  set(backend ${PROJECT_SOURCE_DIR}/src/backend/cuda)
  add_executable(test_cuda_machines cuda/machines_test.cpp ${backend}/backend.cu
                 ${backend}/current_device.cu ${backend}/memory.cu)
  target_link_libraries(test_cuda_machines PRIVATE test_support)
  target_include_directories(test_cuda_machines SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(test_cuda_machines PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
  voxnear_add_test(test_cuda_machines)
endif()
if(VOXNEAR_SYCL_ROOT)
  voxnear_add_sycl(build_test_sycl ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/test_sycl
    SOURCES sycl/exit_test.cpp sycl/queue_test.cpp
    INCLUDES ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src
    LINK $<TARGET_FILE:test_support> $<TARGET_FILE:GTest::gmock> $<TARGET_FILE:GTest::gtest>)
  voxnear_add_test(test_sycl)
endif()
