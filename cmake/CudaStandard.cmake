# Gives C++20 to the .cu files of those who link `target`. The way depends on their CMake, not on
# the one that built the library, so the installed package runs this too.
function(hoststream_require_cuda_20 target)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    # It does not know nvcc's flag, and would refuse the standard or override it with -std=c++17.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
    set(property INTERFACE_COMPILE_OPTIONS)
    set(value "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
  else()
    # A target without a CUDA_STANDARD takes its C++ standard. Asking for the feature there too
    # would be an error in a folder without CUDA, once any other folder has enabled it.
    set(property INTERFACE_COMPILE_FEATURES)
    set(value "$<$<BOOL:$<TARGET_PROPERTY:CUDA_STANDARD>>:cuda_std_20>")
  endif()
  get_target_property(imported ${target} IMPORTED)
  if(NOT imported)
    set(value "$<BUILD_INTERFACE:${value}>")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY ${property} "${value}")
endfunction()
