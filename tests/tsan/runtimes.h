/* What each of crowd's threads does with MPI, NCCL and the directive runtimes. */
#pragma once

/* Before the threads start. It does nothing for a case that is not one of these. */
void open_runtime(const char* name);

void mpi_round(long round);
void nccl_round(long round);
void directives_round(long round);
void libgomp_round(long round);
