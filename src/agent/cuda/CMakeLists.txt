target_sources(gpuwhy_agent PRIVATE activity.cpp calls.cpp cupti.cpp devices.cpp tracer.cpp)
