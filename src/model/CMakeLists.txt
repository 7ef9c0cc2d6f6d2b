file(GLOB sources CONFIGURE_DEPENDS *.cpp)
gpuwhy_component(model SOURCES ${sources} USES base)
