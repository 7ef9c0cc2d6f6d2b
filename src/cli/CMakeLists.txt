gpuwhy_component(commands
  SOURCES devices_command.cpp export_command.cpp gpu_choice.cpp input.cpp metrics_command.cpp pacer.cpp
    report_command.cpp run_command.cpp terminal.cpp top_command.cpp watch_command.cpp
  USES collect import render telemetry tui)

add_executable(gpuwhy main.cpp)
target_link_libraries(gpuwhy PRIVATE gpuwhy_commands CLI11::CLI11)
target_compile_definitions(gpuwhy PRIVATE GPUWHY_VERSION="${PROJECT_VERSION}")
add_dependencies(gpuwhy gpuwhy_agent)
