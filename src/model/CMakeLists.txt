gpuwhy_component(model SOURCES kernel_class.cpp kernel_name.cpp launcher.cpp process.cpp strings.cpp USES base)
