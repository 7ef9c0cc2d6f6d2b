target_sources(gpuwhy_agent PRIVATE callbacks.cpp connection.cpp kernel_source.cpp start.cpp)
# It needs its tail call in every build.
set_source_files_properties(kernel_source.cpp TARGET_DIRECTORY gpuwhy_agent PROPERTIES COMPILE_OPTIONS -O2)

gpuwhy_agent_companion(gpuwhy_libomp_finder gpuwhy-libomp-finder libomp_finder.cpp)
target_link_libraries(gpuwhy_libomp_finder PRIVATE gpuwhy_old_glibc)
set_target_properties(gpuwhy_libomp_finder PROPERTIES
  SKIP_BUILD_RPATH OFF BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
# The old kind of search path comes before LD_LIBRARY_PATH, which may hold another libomp.
target_link_options(gpuwhy_libomp_finder PRIVATE -Wl,--disable-new-dtags)
