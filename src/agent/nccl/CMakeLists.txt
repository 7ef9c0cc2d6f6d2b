target_sources(gpuwhy_agent PRIVATE hooks.cpp operations.cpp plugin.cpp)
# NCCL 2.27.3 takes no path for a plugin, so it is given this name, which the loader knows once we are preloaded.
target_link_options(gpuwhy_agent PRIVATE -Wl,-soname,libgpuwhy-agent.so)
