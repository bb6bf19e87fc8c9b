# Builds a target against a changed copy of a header, to show that a test notices the change.

# `header` is relative to the source root, and its first folder is the one on the include path, as
# in include/hoststream/detail/wire/layout.hpp. Pairs of an old and a new text follow it, and each
# old text must occur exactly once. Call this after the target's other include directories are set,
# and at most once for each target and header.
function(hoststream_mutate target header)
  set(original "${PROJECT_SOURCE_DIR}/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
  file(READ "${original}" text)
  foreach(new RANGE 3 ${ARGC} 2)
    math(EXPR old "${new} - 1")
    string(FIND "${text}" "${ARGV${old}}" first)
    string(FIND "${text}" "${ARGV${old}}" last REVERSE)
    if(first EQUAL -1 OR NOT first EQUAL last)
      message(FATAL_ERROR "${target}: \"${ARGV${old}}\" must occur exactly once in ${header}. "
                          "Update the mutant to match the header.")
    endif()
    string(REPLACE "${ARGV${old}}" "${ARGV${new}}" text "${text}")
  endforeach()

  # A folder for each header keeps the copies of earlier configurations off the include path.
  string(MAKE_C_IDENTIFIER "${header}" folder)
  set(root "${CMAKE_CURRENT_BINARY_DIR}/mutants/${target}/${folder}")
  # An unchanged copy keeps its time stamp, so configuring again rebuilds nothing.
  file(WRITE "${root}/${header}.new" "${text}")
  file(COPY_FILE "${root}/${header}.new" "${root}/${header}" ONLY_IF_DIFFERENT)
  string(REGEX MATCH "^[^/]+" include_folder "${header}")
  target_include_directories(${target} BEFORE PRIVATE "${root}/${include_folder}")
endfunction()
