gpuwhy_component(sampling
  SOURCES address_space.cpp call_frames.cpp family.cpp frame.cpp interrupt.cpp memory.cpp perf_probe.cpp
          proc_file.cpp python.cpp python_layout.cpp sampled_process.cpp sampler.cpp stack_reader.cpp subject.cpp
          system_call.cpp unwinder.cpp
  USES model symbols)
