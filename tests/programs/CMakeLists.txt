set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(ranges ranges.cpp)
target_link_libraries(ranges PRIVATE gpuwhy::gpuwhy fake_nvtx fake_roctx Threads::Threads)
add_dependencies(ranges fake_opencl_vendor)
