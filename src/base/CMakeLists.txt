gpuwhy_component(base
  SOURCES byte_stream.cpp file.cpp parallel.cpp system.cpp text.cpp units.cpp
  LIBRARIES PkgConfig::ISAL)
target_link_libraries(gpuwhy_base PUBLIC fmt::fmt Threads::Threads)
