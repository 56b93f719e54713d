# find_package(Plenum [VERSION] [COMPONENTS CONDUIT...]) gives:
#   Plenum::CONDUIT-MODE         the shared library, or the static one if there is no other
#   Plenum::CONDUIT-MODE-static  the static library
#   Plenum::tools-MODE[-static]  gasnet_tools.h alone
#   Plenum::run                  plenum-run
#   Plenum_CONDUITS              the conduits that are installed

if(CMAKE_VERSION VERSION_LESS 3.13)
  set(Plenum_FOUND FALSE)
  set(Plenum_NOT_FOUND_MESSAGE
    "Plenum's package needs CMake 3.13, and this is ${CMAKE_VERSION}. Use its pkg-config files.")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.13...3.25)

# Reads the arguments of _plenum_import, which calls it.
function(_plenum_add_target target type)
  if(TARGET ${target})
    return()
  endif()
  set(folders "${_plenum_includedir}")
  if(arg_FOLDER)
    list(APPEND folders "${_plenum_includedir}/${arg_FOLDER}")
  endif()
  add_library(${target} ${type} IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${_plenum_libdir}/${arg_${type}}"
    INTERFACE_INCLUDE_DIRECTORIES "${folders}"
    INTERFACE_COMPILE_DEFINITIONS "${arg_DEFINES}"
    INTERFACE_COMPILE_OPTIONS "${_plenum_compile_options}"
    INTERFACE_LINK_OPTIONS "${_plenum_link_options}")
  if(type STREQUAL "SHARED")
    # The headers' inline functions call libpthread, which glibc kept apart before 2.34.
    set_target_properties(${target} PROPERTIES
      IMPORTED_SONAME "${arg_SHARED}" INTERFACE_LINK_LIBRARIES -lpthread)
  else()
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${arg_NEEDS}")
  endif()
endfunction()

function(_plenum_import name)
  cmake_parse_arguments(arg "" "FOLDER;SHARED;STATIC" "DEFINES;NEEDS" ${ARGN})
  if(arg_SHARED)
    _plenum_add_target(Plenum::${name} SHARED)
  else()
    _plenum_add_target(Plenum::${name} STATIC)
  endif()
  if(arg_STATIC)
    _plenum_add_target(Plenum::${name}-static STATIC)
  endif()
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/PlenumLibraries.cmake")

if(NOT TARGET Plenum::run)
  add_executable(Plenum::run IMPORTED)
  set_target_properties(Plenum::run PROPERTIES IMPORTED_LOCATION "${_plenum_bindir}/plenum-run")
endif()

foreach(_plenum_conduit IN LISTS Plenum_FIND_COMPONENTS)
  set(Plenum_${_plenum_conduit}_FOUND FALSE)
  if(_plenum_conduit IN_LIST Plenum_CONDUITS)
    set(Plenum_${_plenum_conduit}_FOUND TRUE)
  elseif(Plenum_FIND_REQUIRED_${_plenum_conduit})
    list(JOIN Plenum_CONDUITS " " _plenum_conduits)
    set(Plenum_FOUND FALSE)
    set(Plenum_NOT_FOUND_MESSAGE
      "There is no conduit \"${_plenum_conduit}\". Name one of: ${_plenum_conduits}")
  endif()
endforeach()

cmake_policy(POP)
