// Turning recording off and on from inside the program. Each stretch without recording is written down,
// so that it is not taken for idle time.
#pragma once

#include "agent/core/thread.h"

namespace gpuwhy::agent {

void set_stopped(Thread& thread, bool stopped);

// For ranges that --region picked. The whole process is recorded while any of them is open.
void enter_selected(Thread& thread);
void leave_selected();

}  // namespace gpuwhy::agent
