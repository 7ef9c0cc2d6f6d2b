target_sources(gpuwhy_agent PRIVATE
  calls.cpp communicators.cpp error_handlers.cpp hooks.cpp library.cpp polling.cpp sizes.cpp)
