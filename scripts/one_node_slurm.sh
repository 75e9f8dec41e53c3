#!/usr/bin/env bash
# Runs a command while a one-node Slurm is up on loopback. For a throw-away Debian machine, as root:
#   apt-get install slurm-wlm munge && scripts/one_node_slurm.sh make test-slurm
set -euo pipefail

config=/etc/slurm/slurm.conf # Slurm's commands look nowhere else once a job has started
if [ -e "$config" ]; then
    echo "Error: $config exists, and this script would replace it." >&2
    exit 1
fi
state=$(mktemp -d)
chmod 755 "$state"
daemons=()
finish() {
    scancel --me 2>/dev/null || true
    [ ${#daemons[@]} -eq 0 ] || kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$config" "$state"
}
trap finish EXIT

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munge.seed" 2>"$state/munged.log" &
daemons+=($!)

# The node claims more than it has, so that the profile runs as it is shipped.
host=$(hostname --short)
cat >"$config" <<CONFIG
ClusterName=loopback
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=16 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONFIG
slurmctld -D 2>"$state/slurmctld.log" &
daemons+=($!)
slurmd -D 2>"$state/slurmd.log" &
daemons+=($!)

for _ in $(seq 60); do
    [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ] && break
    sleep 1
done
if [ "$(sinfo --noheader --format=%T)" != idle ]; then
    tail "$state"/*.log >&2
    exit 1
fi
"$@"
