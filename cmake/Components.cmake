add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # GCC 12 warns falsely inside std::string
endif()
if(GPUWHY_WERROR)
  add_compile_options(-Werror)
endif()

add_library(gpuwhy_sanitizers INTERFACE)
if(GPUWHY_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(gpuwhy_sanitizers INTERFACE ${sanitizers})
  target_compile_definitions(gpuwhy_sanitizers INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(gpuwhy_sanitizers INTERFACE ${sanitizers})
endif()

# One folder of src/. tools/check_layers.py holds which folders it may use.
function(gpuwhy_component name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LIBRARIES" ${ARGN})
  add_library(gpuwhy_${name} STATIC ${ARG_SOURCES})
  target_include_directories(gpuwhy_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM ARG_USES PREPEND gpuwhy_)
  target_link_libraries(gpuwhy_${name} PUBLIC ${ARG_USES} gpuwhy_sanitizers PRIVATE ${ARG_LIBRARIES})
endfunction()
