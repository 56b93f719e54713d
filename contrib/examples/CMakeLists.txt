# cmake -B build -DCMAKE_PREFIX_PATH=/opt/plenum -DCONDUIT=udp && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(hello C)

set(CONDUIT smp CACHE STRING "The conduit to build for")
find_package(PkgConfig REQUIRED)

# Installed, this folder is PREFIX/share/plenum/examples.
get_filename_component(own_prefix "${CMAKE_CURRENT_SOURCE_DIR}/../../.." ABSOLUTE)
if(NOT CMAKE_PREFIX_PATH AND EXISTS "${own_prefix}/include/plenum.h")
  set(CMAKE_PREFIX_PATH "${own_prefix}")
endif()

# An install that has been moved still names its old place.
pkg_get_variable(headers gasnet-${CONDUIT}-seq includedir)
if(NOT EXISTS "${headers}/plenum.h")
  list(APPEND PKG_CONFIG_EXECUTABLE --define-prefix)
endif()

pkg_check_modules(PLENUM REQUIRED IMPORTED_TARGET gasnet-${CONDUIT}-seq)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE PkgConfig::PLENUM)
