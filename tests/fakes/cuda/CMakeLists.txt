add_library(fake_cuda SHARED driver.cpp)
target_include_directories(fake_cuda PUBLIC . ../replay)
target_link_libraries(fake_cuda PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fake_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/cuda/driver)

add_library(fake_cupti SHARED cupti.cpp)
target_link_libraries(fake_cupti PRIVATE fake_cuda ${CMAKE_DL_LIBS} Threads::Threads)
target_link_options(fake_cupti PRIVATE -Wl,-Bsymbolic-functions)
set_target_properties(fake_cupti PROPERTIES
  OUTPUT_NAME cupti SOVERSION 12 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/cuda/lib64)

add_library(other_profiler MODULE other_profiler.cpp)
target_link_libraries(other_profiler PRIVATE fake_cupti)

add_executable(cuda_replay replay.cpp)
target_link_libraries(cuda_replay PRIVATE fake_cuda fake_nvtx ${CMAKE_DL_LIBS} Threads::Threads)
target_compile_definitions(cuda_replay PRIVATE OTHER_PROFILER="$<TARGET_FILE:other_profiler>")
add_dependencies(cuda_replay other_profiler)
