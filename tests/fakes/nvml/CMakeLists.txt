# The second has only what driver 418 had.
foreach(name nvml nvml_old)
  add_library(fake_${name} SHARED nvml.c settings.c)
  target_link_libraries(fake_${name} PRIVATE Threads::Threads)
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/${name})
endforeach()
target_compile_definitions(fake_nvml_old PRIVATE OLD_DRIVER)

add_executable(telemetry_probe probe.cpp)
target_link_libraries(telemetry_probe PRIVATE gpuwhy_telemetry)
target_compile_options(telemetry_probe PRIVATE -O0)
