# Settings that this project's own targets share. None of them reaches a user's target.

# Most of a file's compile time goes into the standard headers, so a target's C++ files of one folder
# are compiled as one. Their local names must therefore differ, unless UNITY_BUILD is off.
function(hoststream_join_folders target)
  get_target_property(wanted ${target} UNITY_BUILD)
  if(wanted STREQUAL "OFF")
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^[^$]*\\.cpp$")
  foreach(source ${sources})
    get_filename_component(folder ${source} DIRECTORY)
    string(MAKE_C_IDENTIFIER "in ${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

function(hoststream_own_target target)
  # Sources may yet be added.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL hoststream_join_folders ${target})")
  set(warnings -Wall -Wextra -Wshadow)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
    list(APPEND warnings -Wno-restrict)  # It misfires on "text" + std::string.
  endif()
  if(HOSTSTREAM_HAS_CUDA AND CUDAToolkit_VERSION_MAJOR LESS 13)
    list(APPEND warnings -Wno-attributes)  # See channel.hpp.
  endif()
  list(JOIN warnings "," nvcc_warnings)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${nvcc_warnings};--extended-lambda>")
  if(HOSTSTREAM_WERROR)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Werror>")
  endif()
  if(HOSTSTREAM_SANITIZE)
    # ThreadSanitizer is slow to run, and the others are slow to compile.
    set(level -Og)
    if(HOSTSTREAM_SANITIZE STREQUAL thread)
      set(level -O1)
    endif()
    target_compile_options(${target} PRIVATE -fsanitize=${HOSTSTREAM_SANITIZE}
      -fno-sanitize-recover=all -g1 ${level})
    target_link_options(${target} PRIVATE -fsanitize=${HOSTSTREAM_SANITIZE})
  endif()
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_EXTENSIONS OFF CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
endfunction()

# A library of ours, static or shared as BUILD_SHARED_LIBS says.
function(hoststream_library target)
  hoststream_own_target(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(BUILD_SHARED_LIBS)
    # The headers hold half of the protocol, so each minor version has an ABI of its own. They mark
    # no exports, so a parent's hidden visibility must not apply.
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
      CXX_VISIBILITY_PRESET default)
  endif()
endfunction()

# hoststream::NAME, a library on top of the core.
function(hoststream_optional_library name)
  set(target hoststream_${name})
  add_library(${target} ${ARGN})
  add_library(hoststream::${name} ALIAS ${target})
  hoststream_library(${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(NOT HOSTSTREAM_INSTALL)  # Then it is built only for those who link it.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  target_link_libraries(${target} PUBLIC hoststream::hoststream)
endfunction()

# A program of ours. Without CUDA, its .cu files are compiled as C++, for the CPU backend.
function(hoststream_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE hoststream::hoststream)
  hoststream_own_target(${target})
  if(NOT HOSTSTREAM_HAS_CUDA)
    list(FILTER ARGN INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()
