file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
gpuwhy_component(telemetry SOURCES ${sources} USES model LIBRARIES ${CMAKE_DL_LIBS})
# libgpuwhy holds all three.
set_target_properties(gpuwhy_telemetry gpuwhy_model gpuwhy_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
