add_executable(heat heat.cpp opencl.cpp opencl_backend.cpp)
target_compile_definitions(heat PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_compile_options(heat PRIVATE -g)  # so that stack samples have source lines
target_link_libraries(heat PRIVATE gpuwhy::gpuwhy OpenCL::OpenCL)

include(${PROJECT_SOURCE_DIR}/cmake/GpuPrograms.cmake)
foreach(vendor cuda hip)
  gpu_program(${vendor} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/heat-${vendor}
    SOURCES heat.cpp cuda_or_hip_backend.cu
    DEPENDS backend.h cuda_or_hip.h gpuwhy_capi
    OPTIONS -I${PROJECT_SOURCE_DIR}/include -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -lgpuwhy
            -Xlinker -rpath -Xlinker ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endforeach()
