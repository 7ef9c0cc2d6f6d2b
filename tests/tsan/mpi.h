/* A little of MPICH's ABI, where every handle is an int. */
#pragma once

enum { MPI_COMM_WORLD = 0x44000000, MPI_INT = 0x4c000405, MPI_SUM = 0x58000003 };

typedef struct {
  int bytes_low, bytes_high, source, tag, error;
} MPI_Status;

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided);
int MPI_Comm_get_parent(int* parent);
int MPI_Comm_create_from_group(int group, const char* tag, int info, int handler, int* made);
int MPI_Comm_split(int comm, int color, int key, int* made);
int MPI_Comm_free(int* comm);
int MPI_Comm_create_errhandler(void (*function)(int*, int*, ...), int* made);
int MPI_Allreduce(const void* from, void* into, int count, int type, int op, int comm);
int MPI_Send(const void* from, int count, int type, int peer, int tag, int comm);
int MPI_Send_init(const void* from, int count, int type, int peer, int tag, int comm, int* made);
int MPI_Start(int* request);
int MPI_Request_free(int* request);
int MPI_Iprobe(int source, int tag, int comm, int* found, MPI_Status* status);
int MPI_Mprobe(int source, int tag, int comm, int* made, MPI_Status* status);
int MPI_Mrecv(void* into, int count, int type, int* message, MPI_Status* status);
