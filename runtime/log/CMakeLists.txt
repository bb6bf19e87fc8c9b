hoststream_optional_library(log
  lines.cpp log.cpp received.cpp reporter.cpp text.cpp ../c_api/log.cpp)
target_link_libraries(hoststream_log PRIVATE $<BUILD_INTERFACE:Boost::headers>)
