# The target tsan_programs makes a second tree, tsan/, in which the agent and the programs that drive it are
# built with ThreadSanitizer. The command there is the ordinary one, which finds the agent beside itself.
set(tree ${PROJECT_BINARY_DIR}/tsan)

add_custom_command(OUTPUT ${tree}/bin/gpuwhy
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:gpuwhy> ${tree}/bin/gpuwhy
  DEPENDS gpuwhy)
add_custom_target(tsan_programs DEPENDS ${tree}/bin/gpuwhy)

# Builds `target` again from the same sources and settings: a library at the same place in the second tree, and
# a program in its tests/bin. It links the twins of its libraries, where those were made before it.
function(tsan_twin target)
  set(twin tsan_${target})
  get_target_property(type ${target} TYPE)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(listed ${target} SOURCES)
  foreach(source IN LISTS listed)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    list(APPEND sources ${source})
  endforeach()
  if(type STREQUAL EXECUTABLE)
    add_executable(${twin} EXCLUDE_FROM_ALL ${sources})
  else()
    string(REPLACE _LIBRARY "" type ${type})
    add_library(${twin} ${type} EXCLUDE_FROM_ALL ${sources})
  endif()

  set_target_properties(${twin} PROPERTIES OUTPUT_NAME ${target} RUNTIME_OUTPUT_DIRECTORY ${tree}/tests/bin)
  foreach(property OUTPUT_NAME SOVERSION CXX_VISIBILITY_PRESET C_VISIBILITY_PRESET POSITION_INDEPENDENT_CODE
      ENABLE_EXPORTS INSTALL_RPATH BUILD_WITH_INSTALL_RPATH INCLUDE_DIRECTORIES INTERFACE_INCLUDE_DIRECTORIES
      COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_OPTIONS LINK_LIBRARIES LIBRARY_OUTPUT_DIRECTORY)
    get_target_property(values ${target} ${property})
    if(NOT values)
      continue()
    elseif(property STREQUAL LIBRARY_OUTPUT_DIRECTORY)
      string(REPLACE ${PROJECT_BINARY_DIR} ${tree} values ${values})
    elseif(property STREQUAL LINK_OPTIONS)
      list(REMOVE_ITEM values -Wl,-z,defs)  # Clang leaves the sanitizer's functions to the program
    elseif(property STREQUAL LINK_LIBRARIES)
      # Calls bound to the old versions of thread functions could pass the sanitizer by.
      list(REMOVE_ITEM values gpuwhy_old_glibc)
      list(TRANSFORM values REPLACE gpuwhy::gpuwhy gpuwhy_capi)
      get_directory_property(twins BUILDSYSTEM_TARGETS)
      foreach(library IN LISTS values)
        if(tsan_${library} IN_LIST twins)
          list(TRANSFORM values REPLACE "^${library}$" tsan_${library})
        endif()
      endforeach()
    endif()
    set_property(TARGET ${twin} PROPERTY ${property} ${values})
  endforeach()
  # Without builtins, short copies and comparisons are calls that the sanitizer sees.
  target_compile_options(${twin} PRIVATE -fsanitize=thread -fno-builtin -O1 -g1)
  target_link_options(${twin} PRIVATE -fsanitize=thread)
  target_link_libraries(${twin} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  add_dependencies(tsan_programs ${twin})
endfunction()

add_library(fake_mpi SHARED EXCLUDE_FROM_ALL mpi.c)
add_executable(crowd EXCLUDE_FROM_ALL crowd.cpp runtimes.c ../fakes/directives/kokkos.c)
target_compile_definitions(crowd PRIVATE CL_TARGET_OPENCL_VERSION=120 _GNU_SOURCE)
target_link_libraries(crowd PRIVATE
  gpuwhy::gpuwhy fake_nvtx fake_roctx fake_mpi fake_nccl fake_omptarget fake_acc
  OpenCL::OpenCL ${CMAKE_DL_LIBS} Threads::Threads)
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)  # or clang-tidy would read each source twice

# Libraries before what links them.
foreach(target
    gpuwhy_agent gpuwhy_capi gpuwhy_rocm_tool gpuwhy_directives gpuwhy_libomp_finder
    fake_nvtx fake_roctx fake_cuda fake_cupti fake_amd_register fake_amd_sdk fake_amd_hsa fake_amd_hip fake_mpi
    ranges crowd cuda_replay)
  tsan_twin(${target})
endforeach()
