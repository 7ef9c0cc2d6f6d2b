gpuwhy_component(import
  SOURCES csv.cpp formats.cpp json_stream.cpp runtime_calls.cpp kineto/builder.cpp kineto/event.cpp kineto/kineto.cpp
          rocprof/builder.cpp rocprof/legacy_kernels.cpp rocprof/legacy_links.cpp rocprof/legacy_trace.cpp
          rocprof/outputs.cpp rocprof/recognise.cpp rocprof/v3_tables.cpp
  USES model
  LIBRARIES simdjson::simdjson)
# Its checks of how the iterators are used would abort on malformed input, where a release build reports it.
target_compile_definitions(gpuwhy_import PRIVATE SIMDJSON_DEVELOPMENT_CHECKS=0)
