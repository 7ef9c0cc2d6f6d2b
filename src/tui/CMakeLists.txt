find_package(PkgConfig REQUIRED)
pkg_check_modules(NCURSES REQUIRED ncursesw)
# Static where there is an archive: two more shared libraries would slow the start of every command.
set(curses "")
foreach(name IN LISTS NCURSES_STATIC_LIBRARIES)
  if(name MATCHES "curses|tinfo")
    find_library(GPUWHY_CURSES_${name} NAMES lib${name}.a ${name} HINTS ${NCURSES_LIBRARY_DIRS} REQUIRED)
    list(APPEND curses ${GPUWHY_CURSES_${name}})
  else()
    list(APPEND curses ${name})
  endif()
endforeach()

gpuwhy_component(tui
  SOURCES dashboard.cpp graphs.cpp node_state.cpp screen.cpp
  USES render telemetry
  LIBRARIES ${curses})
target_include_directories(gpuwhy_tui SYSTEM PRIVATE ${NCURSES_INCLUDE_DIRS})
