gpuwhy_component(recording
  SOURCES agent_decoder.cpp agent_names.cpp blocks.cpp convert.cpp device_clock.cpp event_codec.cpp file_index.cpp folder.cpp
          info_codec.cpp open_launches.cpp reader.cpp stored_telemetry.cpp tick_map.cpp tool_rows.cpp work_joiner.cpp writer.cpp
  USES model wire
  LIBRARIES PkgConfig::ZSTD)
target_include_directories(gpuwhy_recording SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
