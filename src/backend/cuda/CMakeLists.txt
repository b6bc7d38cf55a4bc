# A folder of its own, because a file's language is set for each folder.
set_source_files_properties(${kernels_sources} ${gpu_sources} PROPERTIES LANGUAGE CUDA)

add_library(voxnear_cuda MODULE ${cuda_sources} ${kernels_sources} ${gpu_sources})
target_include_directories(voxnear_cuda PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(voxnear_cuda PRIVATE voxnear ${CMAKE_DL_LIBS})
target_link_options(voxnear_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
