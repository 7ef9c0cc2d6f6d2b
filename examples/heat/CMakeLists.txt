add_executable(heat heat.cpp opencl.cpp)
target_compile_definitions(heat PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(heat PRIVATE gpuwhy::gpuwhy OpenCL::OpenCL)
