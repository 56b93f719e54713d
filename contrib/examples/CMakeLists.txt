# cmake -B build -DCMAKE_PREFIX_PATH=/opt/plenum -DCONDUIT=udp && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(hello C)

set(CONDUIT smp CACHE STRING "The conduit to build for")

# Installed, this folder is PREFIX/share/plenum/examples. An install that only pkg-config knows of
# has its package beside the pkgconfig folder.
string(REPLACE ":" ";" packages "$ENV{PKG_CONFIG_PATH}")
list(TRANSFORM packages APPEND /../cmake)
find_package(Plenum REQUIRED COMPONENTS ${CONDUIT}
  HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../.." ${packages})

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE Plenum::${CONDUIT}-seq)
