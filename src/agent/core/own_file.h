// Without a collector (another node, a sealed container, a full /dev/shm), the agent drains its own segment
// and appends the records, uncompressed, to a file of its own in the recording.
#pragma once

namespace gpuwhy::agent {

bool start_own_file();
void forget_own_file();

}  // namespace gpuwhy::agent
