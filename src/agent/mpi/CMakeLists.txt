target_sources(gpuwhy_agent PRIVATE calls.cpp communicators.cpp hooks.cpp library.cpp polling.cpp sizes.cpp)
