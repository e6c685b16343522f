#!/bin/bash
# At first boot this installs itself as a service. The service runs one worker, then ends the machine.
set -uo pipefail

# JOBFLOW_MACHINE_PREFIX stands in for / where the script is tried on another machine.
home=${JOBFLOW_MACHINE_PREFIX:-}/var/lib/jobflow
units=${JOBFLOW_MACHINE_PREFIX:-}/etc/systemd/system
metadata=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}
log=$home/worker.log
stopping='' worker=''

ask() {
  local token curl=(curl --silent --fail --noproxy '*' --max-time 3 --retry 3)
  token=$("${curl[@]}" -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/latest/api/token") &&
    "${curl[@]}" -H "X-aws-ec2-metadata-token: $token" "$metadata/latest/meta-data/$1"
}

# Without the lower capacity, the group would replace this machine.
leave() {
  for _ in {1..12}; do
    aws autoscaling terminate-instance-in-auto-scaling-group --instance-id "$instance" --should-decrement-desired-capacity && return
    sleep 5
  done
}

# The report comes first: it is what stops coordinators from asking for another machine.
fail() {
  { echo "$1"; tail -n 20 "$log"; } | aws s3 cp --only-show-errors - "{{.Failures}}/$instance"
  leave
  shutdown -h now
  exit 0
}

install_service() {
  mkdir -p "$home/tmp" "$units" && cp "$0" "$home/machine.sh" && cat >"$units/jobflow-worker.service" <<UNIT &&
[Unit]
Description=jobflow worker
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/bin/bash $home/machine.sh serve
Restart=on-failure
User=root
KillMode=mixed
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=1048576

[Install]
WantedBy=multi-user.target
UNIT
    systemctl enable jobflow-worker && systemctl start --no-block jobflow-worker
}

fetch_binary() {
  aws s3 cp --only-show-errors '{{.Binary}}' "$home/jobflow" &&
    echo "{{.Checksum}}  $home/jobflow" | sha256sum --check && chmod +x "$home/jobflow"
}

load_secret() {
  local value
  value=$(aws ssm get-parameter --name "/{{.Name}}/$1" --with-decryption --query Parameter.Value --output text) && export "$1=$value"
}

# SIGTERM makes the worker hand its tasks back. A second one would end it at once.
stop() {
  trap : TERM
  stopping=yes
  [ -z "$worker" ] || kill -TERM "$worker"
}

watch_for_reclaim() {
  until ask spot/instance-action; do sleep 5; done
  kill -TERM $$
}

run_worker() {
  local status
  "$home/jobflow" worker --root '{{.Root}}' --fleet='{{.Fleet}}' --slots {{.MachineSlots}} --idle-exit {{.IdleExit}} >>"$log" 2>&1 &
  worker=$!
  [ -z "$stopping" ] || stop
  wait "$worker"
  status=$?
  # A signal ends the wait, and the worker may still be handing back.
  while kill -0 "$worker" 2>/dev/null; do wait "$worker"; done
  worker=''
  return "$status"
}

serve() {
  local crashes=0 status
  export PATH=$PATH:$home TMPDIR=$home/tmp
  fetch_binary >>"$log" 2>&1 || fail 'cannot fetch the jobflow binary'
  {{- range .Secrets}}
  load_secret {{.}} 2>>"$log" || fail 'cannot read the secret /{{$.Name}}/{{.}}'
  {{- end}}
  trap stop TERM
  watch_for_reclaim &
  watcher=$!
  trap 'kill "$watcher" 2>/dev/null' EXIT
  while [ -z "$stopping" ]; do
    SECONDS=0
    run_worker
    status=$?
    if [ -z "$stopping" ] && [ "$status" = 0 ]; then
      trap '' TERM
      leave
      "$home/jobflow" infra recall --root '{{.Root}}' --fleet='{{.Fleet}}'
      break
    fi
    crashes=$((SECONDS < 600 ? crashes + 1 : 1))
    [ -n "$stopping" ] || [ "$crashes" -lt 3 ] || fail "the worker keeps crashing, last with status $status"
    [ -n "$stopping" ] || sleep 5
  done
  # A machine that was stopped had work, so it leaves the capacity alone and is replaced.
  shutdown -h now
}

instance=$(ask instance-id)
AWS_REGION=$(ask placement/region)
export AWS_REGION AWS_DEFAULT_REGION=$AWS_REGION
if [ "${1:-}" = serve ]; then
  serve
else
  install_service || fail 'cannot install the service'
fi
