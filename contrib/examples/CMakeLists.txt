# cmake -B build -DCMAKE_PREFIX_PATH=/opt/plenum -DCONDUIT=udp && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(hello C)

set(CONDUIT smp CACHE STRING "The conduit to build for")
find_package(PkgConfig REQUIRED)
pkg_check_modules(PLENUM REQUIRED IMPORTED_TARGET gasnet-${CONDUIT}-seq)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE PkgConfig::PLENUM)
