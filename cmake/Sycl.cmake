# SYCL code is compiled by the toolchain's icpx, while the rest keeps the usual C++ compiler. CMake
# allows one compiler for each language, so these are custom commands.

if(NOT VOXNEAR_SYCL_ROOT)
  return()
endif()
find_program(VOXNEAR_ICPX icpx PATHS ${VOXNEAR_SYCL_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
find_path(VOXNEAR_ONEDPL_INCLUDE oneapi/dpl/async REQUIRED
          HINTS ${VOXNEAR_SYCL_ROOT}/onedpl/include ${VOXNEAR_SYCL_ROOT}/include ENV DPL_ROOT
          PATH_SUFFIXES include)

# A device image for each kernel: only the kernels that a program uses are compiled at run time, and
# a device without float64 can run the others. Without the "prec" flags, GPUs round differently.
set(VOXNEAR_SYCL_FLAGS -fsycl -fsycl-device-code-split=per_kernel -std=c++20 -O2 -DNDEBUG -fPIC
    -fvisibility=hidden -fp-model=precise -ffp-contract=off -foffload-fp32-prec-sqrt
    -foffload-fp32-prec-div ${VOXNEAR_WARNINGS} -Wno-pass-failed -Wno-overriding-option
    -Wno-unused-const-variable)  # the device pass sees no use of a file's `Implements`
set(VOXNEAR_SYCL_EXTRA_FLAGS "" CACHE STRING "More flags for icpx, such as a sanitizer's")

# voxnear_add_sycl(<target> <output file> [SHARED] SOURCES ... [INCLUDES ...] [LINK ...])
# Builds a program or a shared library that is linked to libvoxnear.
function(voxnear_add_sycl target output)
  cmake_parse_arguments(arg "SHARED" "" "SOURCES;INCLUDES;LINK" ${ARGN})
  separate_arguments(extra UNIX_COMMAND "${VOXNEAR_SYCL_EXTRA_FLAGS}")
  list(TRANSFORM arg_INCLUDES PREPEND -I)
  foreach(source IN LISTS arg_SOURCES)
    get_filename_component(source ${source} ABSOLUTE)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    string(MAKE_C_IDENTIFIER ${name} object)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}_${object}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${VOXNEAR_ICPX} ${VOXNEAR_SYCL_FLAGS} ${extra}
              -I${PROJECT_SOURCE_DIR}/include ${arg_INCLUDES} -isystem ${VOXNEAR_ONEDPL_INCLUDE}
              -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building SYCL object ${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  if(arg_SHARED)
    set(kind -shared "-Wl,-rpath,$ORIGIN")
  else()
    set(kind "-Wl,-rpath,$ORIGIN/../lib")
  endif()
  # Linking runs the device compiler, so a change inside libvoxnear alone must not repeat it.
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${VOXNEAR_ICPX} ${VOXNEAR_SYCL_FLAGS} ${extra} -fsycl-max-parallel-link-jobs=4 ${kind}
            ${objects} -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -lvoxnear ${arg_LINK}
            -Wl,-rpath,${VOXNEAR_SYCL_ROOT}/lib -o ${output}
    DEPENDS ${objects}
    COMMENT "Linking SYCL target ${target}"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${output})
  add_dependencies(${target} voxnear)
endfunction()
