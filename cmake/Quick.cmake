# VOXNEAR_QUICK: the CPU library and the Python package in about half the time, for `make demo`.
# Kernels are compiled for this processor alone, and code that only checks arguments is hardly
# optimised.

target_compile_options(voxnear PRIVATE -O2 -march=native)
target_compile_definitions(voxnear PRIVATE HWY_COMPILE_ONLY_STATIC)
target_precompile_headers(voxnear PRIVATE ${VOXNEAR_COMMON_HEADERS} ${PROJECT_SOURCE_DIR}/src/core/op.h)
get_target_property(checks voxnear SOURCES)
list(FILTER checks EXCLUDE REGEX "/(kernels|cpu|io)/[^/]+$")
set_source_files_properties(${checks} TARGET_DIRECTORY voxnear PROPERTIES COMPILE_OPTIONS -Og)

if(TARGET _core)
  target_compile_options(_core PRIVATE -Og)
  target_compile_options(nanobind-static PRIVATE -Og)
  target_precompile_headers(_core PRIVATE ${VOXNEAR_COMMON_HEADERS}
                            ${PROJECT_SOURCE_DIR}/python/bindings/binding.h)
endif()
