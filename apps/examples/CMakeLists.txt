hoststream_program(example_unit_test unit_test.cpp)

if(HOSTSTREAM_HAS_CUDA)
  foreach(example first_hit logging primes progress service thrust)
    hoststream_program(example_${example} ${example}.cu)
  endforeach()
endif()
