gpuwhy_component(analysis
  SOURCES communication.cpp device_load.cpp node_energy.cpp region_windows.cpp rules/telemetry_rules.cpp
          idle.cpp idle_tally.cpp
          indexed_process.cpp intervals.cpp losses.cpp rank_summary.cpp report.cpp short_name.cpp
          timeline.cpp totals.cpp untraced.cpp waits.cpp
          rules/copy_bound.cpp rules/exposed_comm.cpp rules/gpu_idle.cpp rules/hot_kernel.cpp
          rules/launch_bound.cpp rules/rule.cpp rules/rules.cpp rules/slow_startup.cpp rules/sync_bound.cpp
          rules/uneven_gpus.cpp rules/unfinished_work.cpp rules/verdict.cpp
  USES model)
