# A blocked thread shows no frame pointer, so code that keeps one is unwound in another way.
foreach(name stalls stalls_with_frame_pointers)
  add_executable(${name} stalls.cpp ${PROJECT_SOURCE_DIR}/examples/heat/opencl.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/examples/heat)
  target_compile_definitions(${name} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(${name} PRIVATE gpuwhy::gpuwhy OpenCL::OpenCL Threads::Threads)
endforeach()
target_compile_options(stalls PRIVATE -O2 -g -fomit-frame-pointer)
target_compile_options(stalls_with_frame_pointers PRIVATE -O0 -g)

add_executable(refuse refuse.c)
