# A folder of its own, because a file's language is set for each folder.
set_source_files_properties(${kernels_sources} ${gpu_sources} PROPERTIES LANGUAGE CUDA)

add_library(voxnear_cuda MODULE ${cuda_sources} ${kernels_sources} ${gpu_sources})
target_include_directories(voxnear_cuda PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(voxnear_cuda PRIVATE voxnear ${CMAKE_DL_LIBS})
target_link_options(voxnear_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

# For `make check-architectures`: the files whose code differs most between GPUs. Those are the ones
# with instructions of their own, and those that use the warp's reductions and the tightest launch
# bounds.
set(differing ${cuda_sources} ${gpu_sources})
list(FILTER differing INCLUDE REGEX "/src/(search|algorithms)/.*/cuda/|/(mesh/gpu/sweep|tree/gpu/packet_list)\\.")
if(differing)
  add_library(voxnear_architectures OBJECT EXCLUDE_FROM_ALL ${differing})
  target_include_directories(voxnear_architectures PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(voxnear_architectures PRIVATE voxnear)
  set(newest 120)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
    set(newest 90)
  endif()
  set_target_properties(voxnear_architectures PROPERTIES CUDA_ARCHITECTURES "75-real;86-real;${newest}-real")
endif()

# Code for sm_90a runs on no other architecture, so it is built beside the rest.
if(hopper_sources AND CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)(90a?(-real)?|all|all-major|native)(;|$)")
  add_library(voxnear_hopper OBJECT ${hopper_sources})
  set_target_properties(voxnear_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(voxnear_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_include_directories(voxnear_hopper PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(voxnear_cuda PRIVATE voxnear_hopper)
endif()
