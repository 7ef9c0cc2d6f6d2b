gpuwhy_component(commands
  SOURCES export_command.cpp input.cpp report_command.cpp run_command.cpp terminal.cpp
  USES collect import render)

add_executable(gpuwhy main.cpp)
target_link_libraries(gpuwhy PRIVATE gpuwhy_commands CLI11::CLI11)
target_compile_definitions(gpuwhy PRIVATE GPUWHY_VERSION="${PROJECT_VERSION}")
add_dependencies(gpuwhy gpuwhy_agent)
