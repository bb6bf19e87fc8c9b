# The native parts of the Python package: its extension, a shared library that exports the C API,
# and the headers of that API and of kernels.
cmake_minimum_required(VERSION 3.26)
project(hoststream_python LANGUAGES CXX)

set(BUILD_SHARED_LIBS OFF)
add_subdirectory(.. hoststream EXCLUDE_FROM_ALL)
set(libraries hoststream::log hoststream::nats hoststream::npy hoststream::tap)

# Each of the two has the whole runtime, and hides all but its own entries. That keeps its CUDA
# runtime apart from those of CuPy and PyTorch, and lets C programs link without Python.
function(export_only target names)
  file(CONFIGURE OUTPUT ${target}.map CONTENT "{ global: ${names}; local: *; };")
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  target_link_libraries(${target} PRIVATE ${libraries})
  install(TARGETS ${target} LIBRARY DESTINATION hoststream COMPONENT python)
endfunction()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN hoststream
  src/arrow_stream.cpp src/channel.cpp src/feed.cpp src/forms.cpp src/gil.cpp src/labels.cpp
  src/listener.cpp src/log.cpp src/memory.cpp src/module.cpp src/receiving.cpp src/resident.cpp src/scoped.cpp
  src/sink.cpp src/tap.cpp src/values.cpp src/xla.cpp)
hoststream_own_target(_core)
target_include_directories(_core PRIVATE ../runtime)
target_link_libraries(_core PRIVATE Boost::headers)
# JAX's sends need only XLA's headers, which come with jaxlib. Without them, there are none.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0], end='')"
  OUTPUT_VARIABLE jaxlib ERROR_QUIET)
if(jaxlib)
  target_include_directories(_core SYSTEM PRIVATE ${jaxlib}/include)
endif()
export_only(_core PyInit__core)
nanobind_add_stub(hoststream_stub MODULE _core OUTPUT _core.pyi INCLUDE_PRIVATE
  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/src/stub_patterns.txt
  PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION hoststream COMPONENT python)

add_library(hoststream_c SHARED
  $<TARGET_OBJECTS:hoststream> $<TARGET_OBJECTS:hoststream_nats> $<TARGET_OBJECTS:hoststream_npy>
  $<TARGET_OBJECTS:hoststream_log> $<TARGET_OBJECTS:hoststream_tap>)
set_target_properties(hoststream_c PROPERTIES LINKER_LANGUAGE CXX)
target_link_options(hoststream_c PRIVATE LINKER:--no-undefined)
export_only(hoststream_c hoststream_*)

# The C++ host classes could not link against that library, so their headers stay behind.
set(include ${CMAKE_CURRENT_SOURCE_DIR}/../include)
set(kernel_headers
  buffered_writer.cuh logger.cuh message.hpp portable.hpp push_result.hpp reader.cuh record.hpp
  version.hpp writer.cuh)
list(TRANSFORM kernel_headers PREPEND ${include}/hoststream/)
install(FILES ${include}/hoststream.h DESTINATION hoststream/include COMPONENT python)
install(FILES ${kernel_headers} DESTINATION hoststream/include/hoststream COMPONENT python)
install(DIRECTORY ${include}/hoststream/detail/device ${include}/hoststream/detail/wire
        DESTINATION hoststream/include/hoststream/detail COMPONENT python
        PATTERN buffer_header.hpp EXCLUDE)  # Only the host's headers use it.

# The protocol as PTX, which hoststream.triton splices into kernels.
get_directory_property(nvcc DIRECTORY .. DEFINITION CUDAToolkit_NVCC_EXECUTABLE)
get_directory_property(has_cuda DIRECTORY .. DEFINITION HOSTSTREAM_HAS_CUDA)
if(has_cuda)
  add_custom_command(OUTPUT triton_protocol.ptx
    COMMAND ${nvcc} -std=c++20 -ptx -arch=sm_75 -I${include}
            -MD -MF triton_protocol.d ${CMAKE_CURRENT_SOURCE_DIR}/triton_protocol.cu
            -o triton_protocol.ptx
    DEPENDS triton_protocol.cu DEPFILE triton_protocol.d VERBATIM)
  add_custom_target(hoststream_triton ALL DEPENDS triton_protocol.ptx)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/triton_protocol.ptx
          DESTINATION hoststream COMPONENT python)
endif()
