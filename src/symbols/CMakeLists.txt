add_library(gpuwhy_symbols INTERFACE)
