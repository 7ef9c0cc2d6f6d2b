#!/usr/bin/env bash
# Finds and runs nvcc and hipcc for cmake/GpuPrograms.cmake.
#   find cuda|hip FILE                 writes the compiler's command to FILE, a word on each line
#   compile FILE OUTPUT ARGUMENTS...   runs it
# Without a compiler that works, both say so and succeed, and there is no OUTPUT.
set -euo pipefail

# Else hipcc may hand over to an nvcc that it finds.
export HIP_PLATFORM=amd

# locate NAME ROOT...: on PATH, or else in the first root that has it.
locate() {
  local name=$1 root
  shift
  type -P "$name" && return
  for root in "$@"; do
    if [[ -n $root && -x $root/bin/$name ]]; then echo "$root/bin/$name" && return; fi
  done
  return 1
}

nvidia_gpus() {
  timeout 20 nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -n 's/^\([0-9]\+\)\.\([0-9]\)$/\1\2/p' | sort -nu
}

# The driver gives gfx90a as 90010.
amd_gpus() {
  local version
  cat /sys/class/kfd/kfd/topology/nodes/*/properties 2>/dev/null |
    sed -n 's/^gfx_target_version \([1-9]\)/\1/p' | sort -nu | while read -r version; do
    printf 'gfx%d%x%x\n' $((version / 10000)) $((version / 100 % 100)) $((version % 100))
  done
}

cuda_command() {
  local nvcc architectures architecture
  nvcc=$(locate nvcc "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda) || return 0
  printf '%s\n' "$nvcc" -Xcompiler=-Wall,-Wextra,-pthread
  architectures=${GPUWHY_CUDA_ARCHITECTURES:-$(nvidia_gpus || true)}
  for architecture in ${architectures:-80 90}; do
    local option="-gencode=arch=compute_$architecture,code=sm_$architecture"
    if "$nvcc" --dryrun "$option" -c empty.cu &>/dev/null; then echo "$option"; fi
  done
  # The driver compiles this for any GPU from Turing on that has no code of its own above.
  echo -gencode=arch=compute_75,code=compute_75
  # For the shared runtime. Distributions and the HPC SDK keep it far from nvcc.
  "$nvcc" --dryrun empty.cu 2>&1 | sed -n 's/^#\$ LIBRARIES=//p' | grep -o -- '-L[^"]*' | grep -v 'stubs *$' |
    sed 's/^-L/-Xlinker=-rpath=/; s/ *$//' || true
}

hip_command() {
  local hipcc architectures architecture libraries
  hipcc=$(locate hipcc "${ROCM_PATH:-}" /opt/rocm) || return 0
  printf '%s\n' "$hipcc" -Wall -Wextra -Wno-unused-command-line-argument -pthread
  architectures=${GPUWHY_HIP_ARCHITECTURES:-$(amd_gpus || true)}
  for architecture in ${architectures:-gfx90a gfx942}; do
    local option=--offload-arch=$architecture
    if "$hipcc" '-###' "$option" -x hip -c /dev/null 2>&1 | grep -F "\"${architecture%%:*}\"" >/dev/null; then
      echo "$option"
    fi
  done
  libraries=$(dirname "$(realpath "$hipcc")")/../lib
  if [[ -e $libraries/libamdhip64.so ]]; then echo "-Wl,-rpath,$(realpath "$libraries")"; fi
}

find_compiler() {
  local vendor=$1 file=$2 words
  words=$("${vendor}_command")
  [[ -n $words ]] || echo "No $vendor programs: their compiler is not on PATH, nor in its usual place."
  # Only a change rebuilds the programs.
  [[ -e $file && $(<"$file") == "$words" ]] || printf '%s' "$words" >"$file"
}

compile() {
  local file=$1 output=$2 command log
  shift 2
  mapfile -t command <"$file"
  rm -f "$output"
  ((${#command[@]} > 0)) || return 0
  command+=(-std=c++17 -O2)
  mkdir -p "$(dirname "$output")"
  "${command[@]}" "$@" -o "$output" && return

  # The fault is ours only if the compiler can build some program.
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  printf '%s\n' '#ifdef __HIPCC__' '#include <hip/hip_runtime.h>' '#endif' '#include <string>' \
    '__global__ void kernel() {}' 'int main() { kernel<<<1, 1>>>(); }' >"$scratch/least.cu"
  log=$("${command[@]}" "$scratch/least.cu" -o "$scratch/least" 2>&1) && return 1
  echo "No $(basename "$output"): ${command[0]} cannot build even an empty kernel. ${log%%$'\n'*}"
}

case ${1:-} in
  find) find_compiler "${@:2}" ;;
  compile) compile "${@:2}" ;;
  *) echo "usage: $0 find cuda|hip FILE, or compile FILE OUTPUT ARGUMENTS..." >&2 && exit 2 ;;
esac
