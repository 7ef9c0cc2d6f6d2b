"""Real Open MPI and MPICH, from C, Fortran and Python."""

import sys
from pathlib import Path

import pytest
from exchanges import exchanges
from launchers import LAUNCHERS, mpirun, on_loopback
from support import BUILD, GPUWHY, ROOT, by_name, calls, open_work, record, report, shell, succeeded, warned

PROGRAMS = ROOT / "tests/rigs/programs"
RUN = [GPUWHY, "run", "--"]
LIBRARY = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgpuwhy", "-pthread"]

PYTHON = """
from array import array
from mpi4py import MPI
world, values = MPI.COMM_WORLD, array("d", [1.0] * 6)
world.Allreduce(MPI.IN_PLACE, values)
world.Sendrecv_replace(values, dest=1 - world.rank)
if world.rank == 0:
    print(sum(values))
"""


@pytest.fixture(scope="module", params=LAUNCHERS)
def mpi(request):
    return request.param


@pytest.fixture(scope="module")
def cases(mpi, tmp_path_factory):
    program = tmp_path_factory.mktemp(mpi) / "cases"
    succeeded(shell(f"mpicc.{mpi}", PROGRAMS / "mpi_cases.c", "-o", program, *LIBRARY))
    return program


def traced(mpi, ranks, *command):
    return succeeded(on_loopback(*mpirun(mpi, ranks), *RUN, *command)).stdout


def moved(rank):
    return [(row.name, row.bytes, row.peer) for row in exchanges(rank) if row.name != "MPI polling"]


def test_every_kind_of_call_has_its_bytes_peer_and_communicator(mpi):
    def results():
        return [Path(f"results-{rank}").read_text() for rank in range(3)]

    succeeded(shell(f"mpicc.{mpi}", PROGRAMS / "mpi_calls.c", "-o", "app"))
    succeeded(on_loopback(*mpirun(mpi, 3), "./app"))
    untraced = results()
    traced(mpi, 3, "./app")
    assert results() == untraced and untraced[0].count("error of class") >= 4

    for rank in range(3):
        lines = [line.split() for line in Path(f"expected-{rank}").read_text().splitlines()]
        assert moved(rank) == [(name, int(size), int(peer)) for name, size, peer in lines]

    rows = [row for rank in range(3) for row in exchanges(rank)]
    used = [row for row in rows if row.name == "MPI_Ibarrier"]
    ids = {(row.communicator, row.id) for row in used}
    assert len(ids) == len(dict(ids)) == len(set(dict(ids).values()) - {0}) == 10
    assert {row.sequence for row in used} == {1}
    assert [(row.size, row.place) for row in used if row.communicator == "reversed"] == [
        (3, 2),
        (3, 1),
        (3, 0),
    ]
    in_world = [row.sequence for row in exchanges(0) if row.sequence and row.communicator == "MPI_COMM_WORLD"]
    assert in_world == list(range(1, len(in_world) + 1)) and len(in_world) >= 15

    data = report()
    assert data["warnings"] == [] and by_name(data["api"])["MPI_Alltoallv"]["bytes"] == 72
    to_next = 24 + 20 + 8 + 12 + 4 + 8 + 4 + 12 + 8
    sent = {(row["from"], row["to"]): row["bytes"] for row in data["peers"]}
    assert sent == {(0, 1): to_next, (1, 2): to_next, (2, 0): to_next, (1, 0): 4, (2, 1): 4, (0, 2): 4}


@pytest.mark.parametrize("binding", [77, 90, 2008])
def test_fortran(mpi, binding):
    options = [f"-DBINDING={binding}", "-fallow-argument-mismatch", "-w"]
    succeeded(shell(f"mpif90.{mpi}", *options, PROGRAMS / "mpi_ring.F90", "-o", "app"))
    assert traced(mpi, 2, "./app") == "25 13\n"
    for rank in range(2):
        assert moved(rank) == [
            ("MPI_Init", 0, -1),
            ("MPI_Comm_split", 0, -1),
            ("MPI_Isend", 80, 1 - rank),
            ("MPI_Recv", 80, 1 - rank),
            ("MPI_Waitall", 0, -1),
            ("MPI_Allreduce", 40, -1),
            ("MPI_Allgather", 24, -1),
            ("MPI_Barrier", 0, -1),
            ("MPI_Finalize", 0, -1),
        ]


def test_mpi4py():
    assert traced("openmpi", 2, sys.executable, "-c", PYTHON) == "12.0\n"
    assert [row for row in moved(1) if row[1]] == [("MPI_Allreduce", 48, -1), ("MPI_Sendrecv_replace", 48, 0)]


@pytest.mark.parametrize("position", ["preloaded", "linked", "in the program"])
def test_a_sites_wrapper_sees_every_call_and_so_do_we(mpi, cases, position):
    wrapper = PROGRAMS / "mpi_wrapper.c"
    if position != "in the program":
        succeeded(shell(f"mpicc.{mpi}", "-shared", "-fPIC", wrapper, "-o", "libsite.so"))
        wrapper = Path("libsite.so").resolve()
    if position == "preloaded":
        command = ["env", f"LD_PRELOAD={wrapper}", *RUN, cases]
    else:
        succeeded(shell(f"mpicc.{mpi}", PROGRAMS / "mpi_cases.c", wrapper, "-o", "app", *LIBRARY))
        command = [*RUN, "./app"]
    output = succeeded(on_loopback(*mpirun(mpi, 2), *command, "sum")).stdout
    assert output == f"total 1, MPI 4: {int(mpi == 'mpich')}\nthe wrapper saw 6\n"
    # In front of us, the wrapper's own call looks like the program's.
    own = {"MPI_Reduce": 2} if position == "in the program" else {}
    assert calls(report()["api"]) == {"MPI_Init_thread": 2, "MPI_Allreduce": 6, "MPI_Finalize": 2, **own}


def test_the_books_are_kept_while_recording_is_off(mpi, cases):
    traced(mpi, 2, cases, "paused")
    barriers = [[row for row in exchanges(rank) if row.name == "MPI_Barrier"] for rank in range(2)]
    assert [[row.sequence for row in rows] for rows in barriers] == [[2, 3, 4], [3, 4]]
    assert barriers[0][0].id == barriers[1][0].id != 0
    assert ("MPI_Start:MPI_Send_init", 4, 1) in moved(1)


def test_polls_are_counted_but_do_not_flood_the_recording(mpi, cases):
    succeeded(on_loopback(*RUN, cases, "poll", env={"UCX_TLS": "self,sysv"}))
    data = report()
    assert data["counts"] == [{"name": "MPI polls that found nothing", "count": 200_000}]
    assert 0 < calls(data["api"])["MPI polling"] < 20_000


def test_threads_that_reuse_each_others_handles(mpi, cases):
    traced(mpi, 1, cases, "threads")
    rows = [row for row in exchanges(0) if row.name == "MPI_Sendrecv"]
    assert sorted(row.bytes for row in rows) == sorted(list(range(1, 201)) * 4)
    assert len({row.id for row in rows}) == 800 and {row.peer for row in rows} == {0}


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_in_place_with_nothing_to_move_away_from_the_root(mpi, cases):
    traced(mpi, 2, cases, "in-place")
    for rank, size in enumerate([8, 0]):
        assert moved(rank)[1:3] == [("MPI_Gatherv", size, 0), ("MPI_Scatterv", size, 0)]


def test_a_rank_that_is_killed_as_it_waits(mpi, cases):
    assert on_loopback(*mpirun(mpi, 1), *RUN, cases, "hang").returncode != 0
    assert open_work(report()) == [("call", "MPI_Recv")]


@pytest.mark.parametrize("kind", ["OTHER_ABI", "SERIAL_STUB"])
def test_another_library_gets_its_calls_untouched(kind):
    source = PROGRAMS / "mpi_other_abi.c"
    succeeded(shell("cc", "-shared", "-fPIC", f"-D{kind}", source, "-o", "libother.so"))
    succeeded(shell("cc", "-DPROGRAM", source, "./libother.so", "-o", "app"))
    data = record("./app")
    assert data["stdout"] == "0 123\n"
    assert calls(data["api"]) == ({"MPI_Init": 1, "MPI_Recv": 1} if kind == "OTHER_ABI" else {})
    assert warned(data, "libother.so has neither Open MPI's ABI nor MPICH's") == (kind == "OTHER_ABI")
