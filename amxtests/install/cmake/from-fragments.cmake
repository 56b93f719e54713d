# Reads every fragment as Legion does: it asks make for the variables, keeps the -I, -D, -L and -l
# words, and hands each -l word to find_library. The fragment's own library must be among them.
file(GLOB fragments "${FRAGMENTS}/*-conduit/*.mak")
file(WRITE "${CMAKE_BINARY_DIR}/show.mak"
  "$(info $(GASNET_CPPFLAGS) $(GASNET_CFLAGS) $(GASNET_LDFLAGS) $(GASNET_LIBS))\nall: ; @:\n")

function(words_after flag result)
  list(FILTER words INCLUDE REGEX "^${flag}")
  list(TRANSFORM words REPLACE "^${flag}(.*)" "\\1")
  set(${result} ${words} PARENT_SCOPE)
endfunction()

foreach(fragment IN LISTS fragments)
  get_filename_component(name "${fragment}" NAME_WE)
  execute_process(COMMAND make -f "${fragment}" -f "${CMAKE_BINARY_DIR}/show.mak"
    OUTPUT_VARIABLE text)
  separate_arguments(words UNIX_COMMAND "${text}")
  words_after(-I headers)
  words_after(-D macros)
  words_after(-L folders)
  words_after(-l libraries)
  if(NOT "gasnet-${name}" IN_LIST libraries)
    message(FATAL_ERROR "${fragment} has no -lgasnet-${name}")
  endif()

  add_executable(${name} ../main.c ../ring.c)
  target_include_directories(${name} PRIVATE ${headers})
  target_compile_definitions(${name} PRIVATE ${macros})
  foreach(library IN LISTS libraries)
    find_library(path_of_${library} ${library} HINTS ${folders})
    target_link_libraries(${name} PRIVATE "${path_of_${library}}")
  endforeach()

  # Legion installs the library that it found.
  install(FILES "${path_of_gasnet-${name}}" DESTINATION lib)
endforeach()
