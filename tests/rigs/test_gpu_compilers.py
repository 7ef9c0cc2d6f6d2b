"""The CUDA and HIP programs compile, and without a driver they run under gpuwhy just as they do alone."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from support import BUILD, ROOT, gpuwhy, report, shell, succeeded

SCRIPT = ROOT / "tools/gpu_compiler.sh"
DRIVERS = {"cuda": "/dev/nvidiactl", "hip": "/dev/kfd"}
PROGRAMS = ("bin/heat-{}", "tests/bin/cases-{}", "tests/bin/module-{}")


@functools.cache
def build(vendor):
    words = ["cmake", "--build", BUILD, "--target", f"{vendor}_programs"]
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(params=DRIVERS)
def vendor(request):
    result = build(request.param)
    assert result.returncode == 0, result.stdout
    if not (BUILD / f"bin/heat-{request.param}").exists():
        pytest.skip(next(line for line in result.stdout.splitlines() if line.startswith("No ")))
    return request.param


def test_they_compile(vendor):
    for program in PROGRAMS:
        assert (BUILD / program.format(vendor)).stat().st_size > 0
    assert "warning" not in build(vendor).stdout
    assert "--tiny-kernels" in succeeded(shell(BUILD / f"bin/heat-{vendor}", "--help")).stdout


@pytest.mark.parametrize("vendor", ["cuda"], indirect=True)
def test_both_forms_of_the_cuda_runtime_are_among_them(vendor):
    assert "libcudart.so" in succeeded(shell("readelf", "-d", BUILD / "tests/bin/cases-cuda")).stdout
    assert "libcudart.so" not in succeeded(shell("readelf", "-d", BUILD / "bin/heat-cuda")).stdout


@pytest.mark.parametrize("options", [[], ["--trace", "all-calls,unified-memory"]], ids=["default", "most"])
@pytest.mark.parametrize(
    "program, arguments, status",
    [(PROGRAMS[0], [], 1), (PROGRAMS[1], ["kernels"], 77)],
    ids=["heat", "cases"],
)
def test_without_a_driver_they_run_as_they_do_alone(vendor, program, arguments, status, options):
    if os.path.exists(DRIVERS[vendor]):
        pytest.skip("needs a machine without the driver")
    command = [BUILD / program.format(vendor), *arguments]
    alone, traced = shell(*command), gpuwhy("run", "-q", *options, "--", *command)
    assert alone.returncode == status and f"no {vendor.upper()} device" in alone.stderr
    assert (traced.returncode, traced.stdout, traced.stderr) == (status, alone.stdout, alone.stderr)
    data = report()
    assert (data["run"]["exit_code"], data["kernels"], data["devices"]) == (status, [], [])


@pytest.mark.parametrize("vendor", ["cuda"], indirect=True)
def test_the_machines_own_gpus_decide_the_architectures(vendor):
    Path("nvidia-smi").write_text("#!/bin/sh\nprintf '%s\\n' 8.6 8.6 99.9 '[N/A]'\n")
    Path("nvidia-smi").chmod(0o755)
    env = {"PATH": f"{os.getcwd()}:{os.environ['PATH']}", "GPUWHY_CUDA_ARCHITECTURES": ""}
    succeeded(shell(SCRIPT, "find", "cuda", "command", env=env))
    codes = [line.split("code=")[-1] for line in Path("command").read_text().split() if "gencode" in line]
    assert codes == ["sm_86", "compute_75"]


def test_an_error_in_our_source_fails_the_build(vendor):
    Path("wrong.cu").write_text("#error wrong\n")
    assert shell(SCRIPT, "compile", BUILD / f"{vendor}.command", "out", "wrong.cu").returncode != 0


@pytest.mark.parametrize("name, compiler", [("cuda", "nvcc"), ("hip", "hipcc")])
def test_a_broken_compiler_is_passed_over(name, compiler):
    Path(compiler).write_text("#!/bin/sh\necho unsupported host compiler >&2; exit 1\n")
    Path(compiler).chmod(0o755)
    Path("out").write_text("from an earlier build")
    succeeded(shell(SCRIPT, "find", name, "command", env={"PATH": f"{os.getcwd()}:{os.environ['PATH']}"}))
    result = succeeded(shell(SCRIPT, "compile", "command", "out", ROOT / "tests/gpu/cases.cu"))
    assert "unsupported host compiler" in result.stdout and not Path("out").exists()
