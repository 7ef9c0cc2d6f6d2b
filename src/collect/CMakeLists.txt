gpuwhy_component(collect
  SOURCES agent_environment.cpp attached_process.cpp child.cpp collector.cpp identity.cpp run.cpp session.cpp
          signal_relay.cpp witness.cpp
  USES recording)
