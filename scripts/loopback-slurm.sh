#!/bin/sh
# `start DIR` runs a SLURM cluster of two nodes on this machine, for the tests, and `stop DIR` ends it.
# It needs root, and Debian's slurm-wlm and munge. Each node claims two GPUs, which are empty files.
set -eu
[ "$(id -u)" = 0 ] || exec sudo -n "$0" "$@"
mkdir -p "$2"
dir=$(cd "$2" && pwd)
export SLURM_CONF="$dir/slurm.conf"

if [ "$1" = stop ]; then
    scancel --partition=debug || true
    cat "$dir"/*.pid | xargs kill
    exit
fi

chmod 755 "$dir"
mkdir -p "$dir/munge" "$dir/state" "$dir/spool/n1" "$dir/spool/n2"
touch "$dir/gpu0" "$dir/gpu1"
echo "Name=gpu File=$dir/gpu[0-1]" >"$dir/gres.conf"
host=$(hostname -s)
node="NodeHostname=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:2"
cat >"$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=17000
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge/socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/controller.pid
SlurmdPidFile=$dir/%n.pid
SlurmctldLogFile=$dir/controller.log
SlurmdLogFile=$dir/%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=n1 Port=17001 $node
NodeName=n2 Port=17002 $node
PartitionName=debug Nodes=ALL Default=YES
CONF

mungekey --create --force --keyfile="$dir/munge/key"
munged --force --key-file="$dir/munge/key" --socket="$dir/munge/socket" --pid-file="$dir/munge.pid" \
    --log-file="$dir/munge/log" --seed-file="$dir/munge/seed"
slurmctld -c
slurmd -N n1
slurmd -N n2
for _ in $(seq 60); do
    [ "$(sinfo --noheader --states=idle --responding --format=%D 2>/dev/null)" != 2 ] || exit 0
    sleep 1
done
tail "$dir"/*.log >&2
exit 1
