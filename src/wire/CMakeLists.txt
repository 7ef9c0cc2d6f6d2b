# Headers only, and free of the C++ run-time library, because the agent includes them.
add_library(gpuwhy_wire INTERFACE)
target_include_directories(gpuwhy_wire INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(gpuwhy_wire SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})
