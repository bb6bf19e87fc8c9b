# Compiles each public header alone, as part of the build: all as C++, the .cuh ones as CUDA too,
# and the .h ones as C too.

set(root ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.h ${root}/*.hpp ${root}/*.cuh)
list(FILTER headers EXCLUDE REGEX "/detail/")
enable_language(C)

set(sources)
foreach(header ${headers})
  set(extensions cpp)
  if(header STREQUAL "hoststream/launch.cuh")  # The only one that needs the Toolkit.
    set(extensions)
  endif()
  if(header MATCHES "\\.cuh$" AND HOSTSTREAM_HAS_CUDA)
    list(APPEND extensions cu)
  elseif(header MATCHES "\\.h$")
    list(APPEND extensions c)
  endif()
  foreach(extension ${extensions})
    # The second time shows that it has a guard.
    file(CONFIGURE OUTPUT ${header}.${extension} CONTENT "#include <@header@>\n#include <@header@>\n")
    list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${header}.${extension})
  endforeach()
endforeach()

add_library(hoststream_headers OBJECT ${sources})
hoststream_own_target(hoststream_headers)
target_link_libraries(hoststream_headers PRIVATE hoststream::hoststream)
target_compile_options(hoststream_headers PRIVATE
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-pedantic-errors>")
set_target_properties(hoststream_headers PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
