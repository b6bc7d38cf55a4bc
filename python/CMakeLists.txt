find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

voxnear_glob(binding_sources bindings/*.cpp)
if(SKBUILD_SABI_COMPONENT)  # one wheel for Python 3.12 and later
  set(stable_abi STABLE_ABI)
  set(abi_suffix -abi3)
endif()
nanobind_add_module(_core ${stable_abi} NB_STATIC NB_SUPPRESS_WARNINGS ${binding_sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE voxnear ${CMAKE_DL_LIBS})
target_compile_definitions(_core PRIVATE VOXNEAR_VERSION="${PROJECT_VERSION}")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(nanobind-static${abi_suffix} PRIVATE -w)
endif()

# The build tree holds an importable package: links to the sources, beside the extension module.
set(package ${CMAKE_CURRENT_BINARY_DIR}/voxnear)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB old_entries ${package}/*)
foreach(entry IN LISTS old_entries)
  if(IS_SYMLINK ${entry} AND NOT EXISTS ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/voxnear voxnear/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/voxnear/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

nanobind_add_stub(_core_stub MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package}
                  DEPENDS _core)

# Everything that the package needs at run time.
add_custom_target(voxnear_python)
foreach(target _core voxnear_cuda voxnear_sycl)
  if(TARGET ${target})
    add_dependencies(voxnear_python ${target})
  endif()
endforeach()
