# CUDA and HIP programs, behind the target gpu_programs, or cuda_programs and hip_programs for one vendor's.
# CMake's own support for these languages runs their compilers while it configures, so a broken one would
# stop every build. Here they are not even looked for until one of these targets is built.
include_guard(GLOBAL)

add_custom_target(gpu_programs)
foreach(vendor cuda hip)
  # Each time, since one build folder serves login nodes and compute nodes.
  add_custom_target(${vendor}_compiler
    COMMAND ${PROJECT_SOURCE_DIR}/tools/gpu_compiler.sh find ${vendor} ${PROJECT_BINARY_DIR}/${vendor}.command
    BYPRODUCTS ${PROJECT_BINARY_DIR}/${vendor}.command
    COMMENT "Looking for the ${vendor} compiler"
    VERBATIM)
  add_custom_target(${vendor}_programs)
  add_dependencies(gpu_programs ${vendor}_programs)
endforeach()

# Makes `output` in one run of the vendor's compiler. Without a compiler that works, it is left out.
function(gpu_program vendor output)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPENDS;OPTIONS" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  get_filename_component(name ${output} NAME)
  set(script ${PROJECT_SOURCE_DIR}/tools/gpu_compiler.sh)
  set(command ${PROJECT_BINARY_DIR}/${vendor}.command)
  add_custom_command(OUTPUT ${output}
    COMMAND ${script} compile ${command} ${output} ${ARG_SOURCES} ${ARG_OPTIONS}
    DEPENDS ${script} ${command} ${ARG_SOURCES} ${ARG_DEPENDS}
    COMMENT "Building ${name}"
    VERBATIM)
  add_custom_target(build_${name} DEPENDS ${output})
  add_dependencies(build_${name} ${vendor}_compiler)
  add_dependencies(${vendor}_programs build_${name})
endfunction()
