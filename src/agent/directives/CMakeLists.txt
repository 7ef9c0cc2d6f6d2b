target_sources(gpuwhy_agent PRIVATE operations.cpp sites.cpp)

# A small library that lies beside the agent, under the same rules.
function(gpuwhy_agent_companion target name)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpuwhy
    LINKER_LANGUAGE C
    CXX_VISIBILITY_PRESET hidden
    SKIP_BUILD_RPATH ON)
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -U_FORTIFY_SOURCE)
  target_link_options(${target} PRIVATE -Wl,-z,defs -Wl,--as-needed)
  target_link_libraries(${target} PRIVATE gpuwhy_wire)
  add_dependencies(gpuwhy_agent ${target})
endfunction()

gpuwhy_agent_companion(gpuwhy_directives gpuwhy-directives tool_library.cpp)
# It must not bring in the C library; see its source.
target_compile_options(gpuwhy_directives PRIVATE -fno-stack-protector)
target_link_options(gpuwhy_directives PRIVATE -nostdlib)
