find_package(benchmark REQUIRED)

voxnear_glob(support_sources support/*.cpp)
add_library(benchmark_support STATIC ${support_sources})
target_include_directories(benchmark_support PUBLIC .)
target_link_libraries(benchmark_support PUBLIC voxnear PRIVATE benchmark::benchmark)

# Peers get every advantage of the machine that builds them.
set(VOXNEAR_PEER_FLAGS -O3 -march=native -ffp-contract=fast CACHE STRING "Flags for peers' code")

# One program for each folder. Its own CMakeLists.txt adds whichever peers are installed.
voxnear_glob(lists */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
