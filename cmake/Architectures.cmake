# Chooses the GPU architectures for our own kernels. CMake's `native` fails without a GPU, and with
# one that the compiler does not support.

# The architectures that the CUDA compiler and hoststream both support, oldest first.
function(hoststream_supported_architectures variable)
  separate_arguments(from_environment UNIX_COMMAND "$ENV{CUDACXX}")
  list(POP_FRONT from_environment compiler)
  if(CMAKE_CUDA_COMPILER)
    list(GET CMAKE_CUDA_COMPILER 0 compiler)
  endif()
  # Clang has no such list, but it assembles with the Toolkit's tools.
  foreach(asked ${compiler} ${CUDAToolkit_NVCC_EXECUTABLE})
    execute_process(COMMAND ${asked} --list-gpu-arch OUTPUT_VARIABLE listed ERROR_QUIET)
    string(REGEX MATCHALL "compute_[0-9]+" listed "${listed}")
    if(listed)
      break()
    endif()
  endforeach()
  list(TRANSFORM listed REPLACE compute_ "")
  list(FILTER listed EXCLUDE REGEX "^[1-6].$")  # The protocol needs sm_70.
  list(SORT listed COMPARE NATURAL)
  set(${variable} ${listed} PARENT_SCOPE)
endfunction()

# For the kernels inside the library: those that CMAKE_CUDA_ARCHITECTURES gives by number. Without
# any, it is the first of each generation, whose code also runs on the rest of that generation.
function(hoststream_library_architectures variable)
  hoststream_supported_architectures(supported)
  string(REGEX MATCHALL "[0-9]+" asked "${CMAKE_CUDA_ARCHITECTURES}")
  set(chosen "")
  set(firsts "")
  set(last_generation 0)
  foreach(architecture ${supported})
    math(EXPR generation "${architecture} / 10")
    if(architecture IN_LIST asked)
      list(APPEND chosen ${architecture})
    elseif(generation GREATER last_generation)
      list(APPEND firsts ${architecture})
    endif()
    set(last_generation ${generation})
  endforeach()
  if(NOT chosen)
    set(chosen ${firsts})
  endif()
  set(${variable} ${chosen} PARENT_SCOPE)
endfunction()

# Gives each installed GPU the newest supported architecture that is not newer than itself. Where
# the two differ, the driver compiles that one's PTX.
function(hoststream_choose_architectures variable)
  hoststream_supported_architectures(supported)
  if(NOT supported)
    message(FATAL_ERROR "hoststream: `nvcc --list-gpu-arch` gave no architecture from sm_70 on. "
                        "Set CMAKE_CUDA_ARCHITECTURES, or HOSTSTREAM_CUDA=OFF for the CPU backend.")
  endif()
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE installed ERROR_QUIET RESULT_VARIABLE failed)
  if(failed)
    set(installed "")  # Its error message may hold a version number.
  endif()
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" installed "${installed}")
  string(REPLACE "." "" installed "${installed}")
  list(REMOVE_DUPLICATES installed)

  set(chosen "")
  foreach(card ${installed})
    set(best "")
    foreach(architecture ${supported})
      if(architecture LESS_EQUAL card)
        set(best ${architecture})
      endif()
    endforeach()
    if(NOT best)
      list(GET supported 0 oldest)
      message(STATUS "hoststream: leaving out the sm_${card} GPU, since with this CUDA compiler "
                     "the programs need sm_${oldest} or later")
    elseif(NOT best EQUAL card)
      message(STATUS "hoststream: the CUDA compiler does not list the sm_${card} GPU, which will "
                     "run the PTX for sm_${best}")
    endif()
    list(APPEND chosen ${best})
  endforeach()

  if(NOT chosen)  # Nothing will run here, so one target is enough to build and check.
    list(GET supported 0 chosen)
    if(90 IN_LIST supported)
      set(chosen 90)
    endif()
    message(STATUS "hoststream: found no supported GPU, so the programs are compiled for "
                   "sm_${chosen}; CMAKE_CUDA_ARCHITECTURES chooses others")
  endif()
  list(REMOVE_DUPLICATES chosen)
  set(${variable} ${chosen} PARENT_SCOPE)
endfunction()
