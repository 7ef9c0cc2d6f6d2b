target_sources(gpuwhy_agent PRIVATE objects.cpp route.cpp weak_references.cpp)
