// A program can ask whether it has a function by declaring it weak and testing its address, as mpi4py does
// with those of MPI 4. The loader binds such a reference to our hook even where no library has the function.
#pragma once

#include "agent/interpose/objects.h"

namespace gpuwhy::agent {

// Sets those back to null. It happens by itself for all that is loaded at the start.
void unbind_weak_references(const Object& object);

}  // namespace gpuwhy::agent
