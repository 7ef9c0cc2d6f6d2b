file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
gpuwhy_component(collect SOURCES ${sources} USES recording sampling symbols telemetry)
