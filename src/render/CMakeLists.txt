gpuwhy_component(render
  SOURCES json_report.cpp json_writer.cpp metric_text.cpp text_layout.cpp text_report.cpp text_tables.cpp
  USES analysis)
