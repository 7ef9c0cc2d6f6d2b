file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
gpuwhy_component(telemetry SOURCES ${sources} USES model LIBRARIES ${CMAKE_DL_LIBS})
