"""Recording only what matters."""

import pytest
from support import RANGES, calls, gpuwhy, record, report, warned

THREE_APIS = "use:nvtx range:nvtx use:roctx range:roctx use:regions range:regions".split()


@pytest.mark.parametrize("sources", [["nvtx"], ["roctx"], ["regions"], ["nvtx", "regions"]])
def test_trace_picks_sources(sources):
    data = record(RANGES, *THREE_APIS, options=["--trace", ",".join(sources)])
    assert sorted(calls(data["regions"])) == sources


def test_trace_none_loads_nothing_and_still_times_the_run():
    script = f"{RANGES} {' '.join(THREE_APIS)} sleep:100; grep -c libgpuwhy-agent /proc/self/maps"
    data = record("sh", "-c", script, options=["--trace", "none"], status=1)
    assert (data["stdout"], data["overhead"]["events"]) == ("0\n", 0)
    assert data["run"]["wall_ns"] > 100_000_000


def test_region_records_inside_it_in_every_thread_and_api():
    steps = "range:before push:step1 use:roctx range:inside brief-threads:2 use:nvtx pop range:between"
    steps += " begin:step2 range:inside end range:after push:a[0] pop"
    data = record(RANGES, *steps.split(), options=["--region", "step*", "--region", "a[0]"])
    assert calls(data["regions"]) == {"step1": 1, "step2": 1, "a[0]": 1, "inside": 2, "in thread": 2}


def test_nested_selected_regions_keep_recording_to_the_outer_end():
    data = record(RANGES, *"push:x range:x range:inside pop range:after".split(), options=["--region", "x"])
    assert calls(data["regions"]) == {"x": 2, "inside": 1}


@pytest.mark.parametrize("name", ["registered", "NCCL:registered"])
def test_region_with_or_without_its_nvtx_domain(name):
    assert calls(record(RANGES, "nvtx-forms", options=["--region", name])["regions"]) == {
        "NCCL:registered": 1
    }


def test_a_region_that_never_opens_is_reported():
    data = record(RANGES, "range:solve", options=["--region", "slove"])
    assert data["regions"] == [] and warned(data, "no region matched --region slove")


@pytest.mark.parametrize("prefix", [[], ["env", "-u", "GPUWHY_SESSION"]], ids=["collected", "own-file"])
def test_delay_and_duration(prefix):
    steps = "range:early sleep:1500 range:within sleep:1500 range:late say:done".split()
    data = record(*prefix, RANGES, *steps, options=["--delay", "800ms", "--duration", "1.7"])
    assert (calls(data["regions"]), data["stdout"]) == ({"within": 1}, "done\n")


def test_stop_and_start():
    steps = "range:on push:spans stop range:off stop pop start range:on".split()
    assert calls(record(RANGES, *steps)["regions"]) == {"on": 2, "spans": 1}


def test_paused_waits_for_start_even_if_regions_are_not_traced():
    data = record(RANGES, "range:off", "start", "range:on", options=["--paused", "--trace", "nvtx"])
    assert calls(data["regions"]) == {"on": 1}


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--trace", "cuda9"], "'cuda9' is not a source"),
        (["--trace", "none,nvtx"], "cannot be combined"),
        (["--delay", "soon"], "--delay: 'soon' is not a duration"),
        (["--duration", "0"], "more than 0"),
        (["--duration=-1s"], "not a duration"),
        (["--memory", "1M"], "between 8M and 1G"),
        (["--region", "x", "--trace", "opencl"], "needs a source of regions"),
        (["--frobnicate"], "gpuwhy run --help"),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(options, cause, tmp_path):
    result = gpuwhy("run", *options, "--", "touch", "ran")
    assert result.returncode == 2 and cause in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_run_needs_a_command():
    result = gpuwhy("run", "--")
    assert result.returncode == 2 and "needs a command" in result.stderr


def test_report_takes_the_newest_run_here_and_says_so():
    gpuwhy("run", "-o", "elsewhere", "--", RANGES, "range:old")
    gpuwhy("run", "--", RANGES, "range:middle")
    gpuwhy("run", "-o", "elsewhere", "--", RANGES, "range:new")
    assert calls(report()["regions"]) == calls(report("elsewhere")["regions"]) == {"new": 1}
    assert "newest of 2 runs" in gpuwhy("report", "elsewhere").stderr
