# Run with `cmake -P`.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/CudaArchitectures.cmake)

set(nvcc_12_4 50 52 60 61 70 72 75 80 86 87 89 90)
set(nvcc_13 75 80 86 87 88 89 90 100 110 103 120 121)

function(expect nvcc present wanted)
  voxnear_choose_architectures(chosen "${${nvcc}}" "${present}")
  if(NOT chosen STREQUAL wanted)
    message(SEND_ERROR "${nvcc} with GPUs '${present}' builds for ${chosen}, not ${wanted}")
  endif()
endfunction()

expect(nvcc_13 "86;61;86" "86")
expect(nvcc_12_4 "61;89" "89")
expect(nvcc_13 "61" "75")
expect(nvcc_12_4 "120" "90-virtual")
expect(nvcc_12_4 "88" "87-virtual")
expect(nvcc_13 "101" "100-virtual")
expect(nvcc_13 "" "80-real;86-real;90-real;100-real;120-real;75;120-virtual")
expect(nvcc_12_4 "" "80-real;86-real;90-real;75;90-virtual")
