#!/bin/sh
# with_slurm.sh COMMAND...: runs it against a two-node Slurm.
# Call it as root of a new network and UTS namespace, so that every port is on a private loopback.
set -eu
PATH=$PATH:/usr/sbin:/sbin
rig=$(mktemp -d)

stop() {
  for daemon in n1 n2 controller munge; do
    pid=$(cat "$rig/$daemon.pid" 2>/dev/null) || continue
    kill "$pid" || continue
    timeout 10 tail --pid="$pid" -s 0.1 -f /dev/null || true
  done
  rm -rf "$rig"
}
trap stop EXIT

ip link set lo up
# Slurm resolves no address at all on a machine whose only one is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
chmod 755 "$rig"
mkdir "$rig/state" "$rig/n1" "$rig/n2"

mungekey --create --keyfile="$rig/munge.key"
munged --force --key-file="$rig/munge.key" --socket="$rig/munge.sock" --pid-file="$rig/munge.pid" \
  --log-file="$rig/munge.log" --seed-file="$rig/munge.seed"

export SLURM_CONF="$rig/slurm.conf"
cat >"$SLURM_CONF" <<EOF
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthInfo=socket=$rig/munge.sock
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=$rig/state
SlurmdSpoolDir=$rig/%n
SlurmctldPidFile=$rig/controller.pid
SlurmdPidFile=$rig/%n.pid
SlurmctldLogFile=$rig/controller.log
SlurmdLogFile=$rig/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16818 CPUs=8
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16819 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
EOF
slurmctld -c
slurmd -N n1
slurmd -N n2
for _ in $(seq 60); do
  [ "$(sinfo -h -o '%D %T')" = '2 idle' ] && break
  sleep 0.5
done
"$@"
