"""NVTX, ROCTx and gpuwhy's own regions, across threads and processes."""

import signal

import pytest
from support import (
    RANGES,
    by_name,
    calls,
    gpuwhy,
    open_work,
    record,
    report,
    shell,
    succeeded,
    total_calls,
    warned,
)

MS = 1_000_000
APIS = ["nvtx", "roctx", "regions"]
WITHOUT_COLLECTOR = ["env", "GPUWHY_SESSION=/on/another/node"]


@pytest.mark.parametrize("prefix", [[], WITHOUT_COLLECTOR], ids=["collected", "own-file"])
@pytest.mark.parametrize("api", APIS)
def test_ranges_nest_overlap_and_cross_threads(api, prefix):
    steps = (
        "push:outer begin:async repeat:1000 push:inner sleep:50 pop mark:here pop sleep:30 end-in-thread pop"
    )
    data = record(*prefix, RANGES, f"use:{api}", *steps.split())
    regions = by_name(data["regions"])
    assert calls(data["regions"]) == {"outer": 1, "inner": 1, "async": 1, "repeated": 1000}
    assert 49 * MS < regions["inner"]["total_ns"] <= regions["outer"]["total_ns"]
    assert regions["inner"]["total_ns"] + 29 * MS < regions["async"]["total_ns"] < data["run"]["wall_ns"]
    assert calls(data["marks"]) == {"here": 1}
    assert (set(data["run"]["sources"]) - {"stacks"}, data["warnings"], open_work(data)) == ({api}, [], [])


def test_a_range_longer_than_the_short_record_holds():
    (region,) = record(RANGES, "push:long", "sleep:4500", "pop")["regions"]
    assert 4499 * MS < region["total_ns"] < report()["run"]["wall_ns"]


def test_every_nvtx_form():
    data = record(RANGES, "nvtx-forms")
    regions = by_name(data["regions"])
    assert set(regions) == {"wide é世😀", "wide attributes", "NCCL:registered", "NCCL:short", "long", ""}
    assert regions["NCCL:short"]["total_ns"] < 199 * MS < regions["long"]["total_ns"]
    assert data["stdout"] == shell(RANGES, "nvtx-forms").stdout


def test_roctx_calls_still_reach_the_real_library():
    data = record(RANGES, "roctx-results")
    assert data["stdout"] == shell(RANGES, "roctx-results").stdout == "0 1 1 0 -1 1 6\n"
    assert (calls(data["regions"]), open_work(data)) == ({"a": 1, "b": 1}, [("region", "c")])


def test_the_region_api_does_nothing_outside_gpuwhy(tmp_path):
    result = succeeded(shell(RANGES, *"use:regions push:a pop begin:b end mark:c stop start".split()))
    assert (result.stdout, result.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_threads():
    data = record(RANGES, "threads:16", "brief-threads:3000")
    assert (calls(data["regions"]), data["overhead"]["dropped"]) == ({"in thread": 163_000}, 0)


def test_fork_exec_and_child_processes():
    script = (
        f"{RANGES} push:parent children:20 pop range:before exec {RANGES} range:after; {RANGES} range:sibling"
    )
    data = record("sh", "-c", script)
    assert calls(data["regions"]) == {"parent": 1, "in child": 200, "before": 1, "after": 1, "sibling": 1}
    assert [(rank["rank"], rank["processes"]) for rank in data["ranks"]] == [(0, 23)]
    assert data["warnings"] == []


@pytest.mark.parametrize("prefix", [[], WITHOUT_COLLECTOR], ids=["collected", "own-file"])
def test_a_program_that_closes_every_descriptor(prefix):
    data = record(*prefix, RANGES, "range:a", "sleep:150", "close-all", "range:a", "sleep:150", "range:a")
    assert calls(data["regions"]) == {"a": 3}


def test_a_million_ranges_none_dropped():
    data = record(RANGES, "repeat:1000000")
    assert (calls(data["regions"]), data["overhead"]["dropped"]) == ({"repeated": 1_000_000}, 0)


@pytest.mark.parametrize("prefix", [[], WITHOUT_COLLECTOR], ids=["collected", "own-file"])
def test_more_names_than_the_agent_has_room_for(prefix):
    data = record(
        *prefix, RANGES, "distinct:40000", "push:new outer", "range:new inner", "begin:new", "end", "pop"
    )
    expected = [f"name {number}" for number in range(40000)] + ["new outer", "new inner", "new"]
    assert calls(data["regions"]) == dict.fromkeys(expected, 1)


def test_nesting_beyond_the_limit_is_counted():
    data = record(RANGES, *["push:deep"] * 150, *["pop"] * 150, "range:after")
    assert (calls(data["regions"]), data["overhead"]["dropped"]) == ({"deep": 128, "after": 1}, 22)
    assert warned(data, "128 deep") and not warned(data, "--memory")


def test_a_stalled_collector_costs_events_but_no_memory_or_time(start):
    steps = "peak-memory range:first say:ready await-line repeat:3000000"
    steps += " peak-memory await-line sleep:700 range:last"
    process = start(RANGES, *steps.split(), options=["--memory", "8M"])
    before = int(process.stdout.readline())
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    after = int(process.stdout.readline())
    process.send_signal(signal.SIGCONT)
    process.communicate("\n")
    data = report()
    assert after - before < 8 << 20
    assert data["overhead"]["dropped"] > 2_000_000 and warned(data, "dropped")
    assert total_calls(data["regions"]) + data["overhead"]["dropped"] == 3_000_002
    assert calls(data["regions"])["last"] == 1


def test_names_stay_text():
    hostile = b'\x1b[2J"\\\n</script>\xff\xe2\x80\xae'
    data = record(RANGES, b"range:" + hostile)
    assert calls(data["regions"]) == {hostile.decode(errors="replace"): 1}
    for text in (data["stderr"], gpuwhy("report").stdout):
        assert "\x1b" not in text and "\u202e" not in text and r"\x1b[2J" in text


def test_the_receipt():
    data = record(RANGES, "repeat:50000")
    overhead = data["overhead"]
    assert (overhead["events"], overhead["dropped"]) == (50000, 0)
    assert 50000 <= overhead["own_ns"]
    assert overhead["vendor_ns"] == {"low": None, "high": None}
    assert all(
        part in " ".join(data["stderr"].split())
        for part in ("50,000 events, 0 dropped", "unknown", "--trace none")
    )


def test_a_range_in_a_fork_handler_that_runs_before_ours():
    data = record(RANGES, "range-at-fork", "range:parent", "children:3")
    assert calls(data["regions"]) == {"parent": 1, "at fork": 3, "in child": 30}


def test_our_thread_does_not_keep_the_program_alive():
    data = record(*WITHOUT_COLLECTOR, RANGES, "range:a", "pthread-exit")
    assert (calls(data["regions"]), data["warnings"]) == ({"a": 1}, [])


@pytest.mark.parametrize("prefix", [[], WITHOUT_COLLECTOR], ids=["collected", "own-file"])
def test_a_mark_in_a_librarys_destructor(prefix):
    source = (
        'void roctxMarkA(const char*); __attribute__((destructor)) void last(void) { roctxMarkA("late"); }'
    )
    succeeded(shell("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "late.so", input=source))
    script = f'LD_PRELOAD="$LD_PRELOAD:./late.so" {RANGES} mark:early'
    assert calls(record(*prefix, "sh", "-c", script)["marks"]) == {"early": 1, "late": 1}
