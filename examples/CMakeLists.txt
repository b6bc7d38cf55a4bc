# Each example checks its own result, so each is a test. Exit status 77 means "no such device".

function(voxnear_test_example name)
  voxnear_add_test(${name})
  set_property(TEST ${name} PROPERTY SKIP_RETURN_CODE 77)
endfunction()

add_executable(quick_start quick_start/main.cpp)
target_link_libraries(quick_start PRIVATE voxnear::voxnear)
voxnear_test_example(quick_start)

if(VOXNEAR_HAS_CUDA)
  add_executable(own_kernel_cuda own_kernel_cuda.cu)
  target_link_libraries(own_kernel_cuda PRIVATE voxnear::voxnear)
  voxnear_test_example(own_kernel_cuda)
endif()

if(VOXNEAR_SYCL_ROOT)
  voxnear_add_sycl(build_own_kernel_sycl ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/own_kernel_sycl
                   SOURCES own_kernel_sycl.cpp)
  voxnear_test_example(own_kernel_sycl)
endif()
