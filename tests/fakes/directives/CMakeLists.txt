add_library(fake_omptarget SHARED openmp.c)
add_library(fake_acc SHARED openacc.c)
set_target_properties(fake_omptarget PROPERTIES OUTPUT_NAME omptarget)
set_target_properties(fake_acc PROPERTIES OUTPUT_NAME acchost)

# Kokkos is linked statically, as it is by default.
add_executable(directives program.c kokkos.c)
target_link_libraries(directives PRIVATE fake_omptarget fake_acc Threads::Threads)
# So that each construct's call has a line, and is not made by a jump.
target_compile_options(directives PRIVATE -g -O0)

foreach(target fake_omptarget fake_acc directives)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(fake_omptarget fake_acc PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/directives)

add_library(fake_cuda_player MODULE cuda_player.cpp)
target_link_libraries(fake_cuda_player PRIVATE fake_cuda)
