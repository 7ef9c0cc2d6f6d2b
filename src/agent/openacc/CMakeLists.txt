target_sources(gpuwhy_agent PRIVATE callbacks.cpp)
