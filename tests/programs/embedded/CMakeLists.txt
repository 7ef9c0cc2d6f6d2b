add_executable(embedded_c embedded.c)
set_target_properties(embedded_c PROPERTIES C_STANDARD 99)
target_compile_options(embedded_c PRIVATE -pedantic)
target_link_libraries(embedded_c PRIVATE gpuwhy::gpuwhy)

add_executable(embedded_cpp embedded.cpp)
set_target_properties(embedded_cpp PROPERTIES CXX_STANDARD 17)
target_compile_options(embedded_cpp PRIVATE -O0)
target_link_libraries(embedded_cpp PRIVATE gpuwhy::gpuwhy)

add_executable(replay_power replay_power.cpp)
target_link_libraries(replay_power PRIVATE gpuwhy_model)
