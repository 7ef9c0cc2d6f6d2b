# A ROCm installation with both profiling commands and no SDK. Tests copy it and take parts away.
set(root ${PROJECT_BINARY_DIR}/tests/old-rocm)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${root}/lib)
foreach(script bin/rocprof bin/rocprofv3 libexec/extract.py)
  get_filename_component(name ${script} NAME)
  configure_file(${name} ${root}/${script} COPYONLY)
endforeach()

add_library(fake_old_hip SHARED hip.c)
set_target_properties(fake_old_hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 5)
target_link_libraries(fake_old_hip PRIVATE ${CMAKE_DL_LIBS})
add_library(fake_rocm_tool MODULE tool.c)

add_executable(old_hip_steps steps.c)
target_link_libraries(old_hip_steps PRIVATE fake_old_hip fake_roctx)
# So that LD_LIBRARY_PATH can name a copy.
target_link_options(old_hip_steps PRIVATE -Wl,--enable-new-dtags)
add_dependencies(old_hip_steps fake_rocm_tool)
