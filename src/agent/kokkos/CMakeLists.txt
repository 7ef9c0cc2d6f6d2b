target_sources(gpuwhy_agent PRIVATE events.cpp start.cpp)
