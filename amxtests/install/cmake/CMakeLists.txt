cmake_minimum_required(VERSION 3.13)
project(ring C)

if(FRAGMENTS)
  include(from-fragments.cmake)
else()
  include(from-package.cmake)
endif()
