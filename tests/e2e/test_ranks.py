"""Ranks meet in one run, and runs never mix. The rig tests do the same under real launchers."""

import os
import subprocess

import pytest
from support import GPUWHY, RANGES, calls, gpuwhy, record, report, warned

LAUNCHERS = {
    "slurm": "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID={}",
    "open-mpi": "PMIX_NAMESPACE=1234 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK={}",
    "mpich": "PMI_SIZE=3 PMI_RANK={}",
    "torchrun": "MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=3 RANK={}",
}


def launch(launcher, steps_of, ranks=range(3)):
    """Returns each rank's stderr."""
    processes = [
        subprocess.Popen(
            [
                "env",
                *LAUNCHERS[launcher].format(rank).split(),
                GPUWHY,
                "run",
                "-o",
                "out",
                "--",
                RANGES,
                *steps_of(rank),
            ],
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in ranks
    ]
    return [process.communicate()[1] for process in processes]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_one_rank_seen_twice_means_two_runs(launcher):
    for name in ("first", "second"):
        verdicts = launch(launcher, lambda rank: [f"range:{name}", f"sleep:{100 * rank}"])
        assert "3 ranks" in verdicts[0] and verdicts[1:] == ["", ""]
    runs = [report(f"out/{run}") for run in sorted(os.listdir("out"))]
    assert [calls(run["regions"]) for run in runs] == [{"first": 3}, {"second": 3}]
    assert all([rank["rank"] for rank in run["ranks"]] == [0, 1, 2] and not run["warnings"] for run in runs)
    assert report("out")["run"]["id"] == runs[1]["run"]["id"] != runs[0]["run"]["id"]


def test_the_worst_ending_is_the_jobs():
    verdict = launch("slurm", lambda rank: ["range:a", ["exit:0", "exit:3", "kill"][rank]])[0]
    data = report("out")
    assert [(rank["exit_code"], rank["signal"]) for rank in data["ranks"]] == [
        (0, None),
        (3, None),
        (None, 9),
    ]
    assert data["run"]["signal"] == 9 and "rank 1: exited with status 3" in verdict


def test_rank_0_does_not_hold_the_job_for_a_missing_rank():
    verdict = launch("slurm", lambda rank: ["range:a"], ranks=[0, 2])[0]
    assert "gpuwhy report out/slurm-7.0" in verdict and verdict.count("\n") == 1
    assert warned(report("out"), "had 3 ranks, and this report has only 2 of them: 0, 2")


def test_two_commands_in_one_batch_script_are_two_runs():
    for _ in range(2):
        gpuwhy(
            "run",
            "--",
            RANGES,
            "range:a",
            env={"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"},
        )
    assert len(os.listdir("gpuwhy-runs")) == 2 and report()["warnings"] == []


def test_the_inner_launcher_names_the_ranks_and_workers_inherit_them():
    outer = dict(
        pair.split("=") for pair in LAUNCHERS["slurm"].format(0).replace("TASKS=3", "TASKS=1").split()
    )
    data = record(
        "sh",
        "-c",
        f"for r in 0 1; do WORLD_SIZE=2 RANK=$r {RANGES} range:a children:2 exit:$r; done; true",
        env=outer,
    )
    assert [(rank["rank"], rank["processes"], rank["exit_code"]) for rank in data["ranks"]] == [
        (0, 3, 0),
        (1, 3, 1),
    ]


def test_a_nested_run_joins_the_outer_one():
    data = record(
        "sh", "-c", f"{RANGES} range:outer; {GPUWHY} run -o unused -- {RANGES} range:inner; exit 5", status=5
    )
    assert calls(data["regions"]) == {"outer": 1, "inner": 1}
    assert (os.listdir(), data["run"]["exit_code"], len(data["ranks"])) == (["gpuwhy-runs"], 5, 1)
    assert data["stderr"].count("Full report") == 1


def test_a_given_run_id_cannot_leave_the_folder():
    record("true", env={"GPUWHY_RUN_ID": "../my run"})
    assert (os.listdir(), os.listdir("gpuwhy-runs")) == (["gpuwhy-runs"], ["_._my_run"])
