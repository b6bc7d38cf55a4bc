# Compiler settings that every target of this project shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# The back ends are found beside libvoxnear, so all three share a folder.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(VOXNEAR_WARNINGS -Wall -Wextra)
if(VOXNEAR_WERROR)
  list(APPEND VOXNEAR_WARNINGS -Werror)
endif()

# GCC 12 reports overruns inside std::string and std::vector that cannot happen (GCC bug 105329).
set(VOXNEAR_HOST_FLAGS ${VOXNEAR_WARNINGS})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND VOXNEAR_HOST_FLAGS -Wno-restrict -Wno-stringop-overflow -Wno-maybe-uninitialized)
endif()

# Equal floats on all devices: no compiler may fuse a multiply and an add unless the source says so.
list(APPEND VOXNEAR_HOST_FLAGS -ffp-contract=off -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND VOXNEAR_HOST_FLAGS -msse4.2 -mpopcnt)  # the baseline; wider code is chosen at run time
endif()
if(VOXNEAR_SANITIZE)
  list(APPEND VOXNEAR_HOST_FLAGS -fsanitize=${VOXNEAR_SANITIZE} -fno-sanitize-recover=all
       -DVOXNEAR_SANITIZE)
  add_link_options(-fsanitize=${VOXNEAR_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${VOXNEAR_HOST_FLAGS}>")

# Reading these takes half of a typical file's time. ccache keeps no file that has a precompiled
# header, so the usual library goes without: the wheel and each kind of install then share its objects.
set(VOXNEAR_COMMON_HEADERS <algorithm> <array> <atomic> <cmath> <functional> <map> <memory> <mutex>
                           <optional> <span> <string> <variant> <vector>)

# A source file's folder decides what it is built into, so adding one needs no edit here.
function(voxnear_glob result)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()
