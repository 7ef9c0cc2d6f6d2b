# The second is found by another name, and the third stands for a copy that a Python module brings along.
foreach(name nccl rccl nccl_private)
  add_library(fake_${name} SHARED nccl.c)
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION 2)
  target_compile_definitions(fake_${name} PRIVATE LIBRARY="${name}")
  target_link_libraries(fake_${name} PRIVATE ${CMAKE_DL_LIBS})
  add_library(${name}_job MODULE job.c)
  target_link_libraries(${name}_job PRIVATE fake_${name})
  list(APPEND jobs ${name}_job)
endforeach()

add_executable(nccl_host host.c)
target_compile_definitions(nccl_host PRIVATE _GNU_SOURCE)
target_link_libraries(nccl_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(nccl_host ${jobs})

add_executable(list_exchanges list_exchanges.cpp)
target_link_libraries(list_exchanges PRIVATE gpuwhy_recording)
