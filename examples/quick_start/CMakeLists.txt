# A project of your own. It uses an installed voxnear, or builds the checkout in VOXNEAR_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(quick_start LANGUAGES CXX)

if(VOXNEAR_SOURCE)
  add_subdirectory(${VOXNEAR_SOURCE} voxnear)
else()
  find_package(voxnear REQUIRED)
endif()

add_executable(quick_start main.cpp)
target_link_libraries(quick_start PRIVATE voxnear::voxnear)
