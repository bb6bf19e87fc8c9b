# Builds a target against a changed copy of a header, to show that a test notices the change.

# `header` is relative to the source root, and its first folder is the one on the include path, as
# in include/hoststream/detail/wire/layout.hpp. `from` must occur in it exactly once. Call this after the
# target's other include directories are set, and at most once for each target and header.
function(hoststream_mutate target header from to)
  set(original "${PROJECT_SOURCE_DIR}/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
  file(READ "${original}" text)
  string(FIND "${text}" "${from}" first)
  string(FIND "${text}" "${from}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "${target}: \"${from}\" must occur exactly once in ${header}. "
                        "Update the mutant to match the header.")
  endif()
  string(REPLACE "${from}" "${to}" text "${text}")

  # A folder for each header keeps the copies of earlier configurations off the include path.
  string(MAKE_C_IDENTIFIER "${header}" folder)
  set(root "${CMAKE_CURRENT_BINARY_DIR}/mutants/${target}/${folder}")
  # An unchanged copy keeps its time stamp, so configuring again rebuilds nothing.
  file(WRITE "${root}/${header}.new" "${text}")
  file(COPY_FILE "${root}/${header}.new" "${root}/${header}" ONLY_IF_DIFFERENT)
  string(REGEX MATCH "^[^/]+" include_folder "${header}")
  target_include_directories(${target} BEFORE PRIVATE "${root}/${include_folder}")
endfunction()
