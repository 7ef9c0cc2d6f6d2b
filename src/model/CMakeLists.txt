gpuwhy_component(model SOURCES kernel_class.cpp launcher.cpp process.cpp strings.cpp USES base)
