# Builds a program for each target in TARGETS. A project may well look for a package twice.
find_package(Plenum ${WANTED} REQUIRED OPTIONAL_COMPONENTS pigeon)
find_package(Plenum REQUIRED)
if(Plenum_pigeon_FOUND)
  message(FATAL_ERROR "an absent conduit was found")
endif()
message(STATUS "Plenum ${Plenum_VERSION} has ${Plenum_CONDUITS}")

foreach(name IN LISTS TARGETS)
  if(name MATCHES "^tools")
    add_executable(${name} ../tools.c)
  else()
    add_executable(${name} ../main.c ../ring.c)
  endif()
  target_link_libraries(${name} PRIVATE Plenum::${name})
endforeach()

file(GENERATE OUTPUT launcher CONTENT "$<TARGET_FILE:Plenum::run>")
