#!/bin/bash
# Runs one bootstrap action among the flow's files, and stores why it failed.
{{template "report"}}
jf_work=${TMPDIR:-/tmp}/jobflow-bootstrap-{{quote .Run}}
mkdir -p "$jf_work/files" && cd "$jf_work/files" || exit
(
  set -e
{{template "fetch" .}}
{{- if .Allocations}}
  printf %s {{quote .Allocations}} >{{quote .AllocationFile}}
  chmod 644 {{quote .AllocationFile}}
{{- end}}
  exec {{env .Env}} "$BASH" -eo pipefail -c {{quote .Line}}
) >../log 2>&1
jf_exit=$?
cat ../log >&2
if [ "$jf_exit" != 0 ]; then
  tail -c 16384 ../log | report {{quote .Report}} "$jf_exit" {{quote .Name}} ''
fi
exit "$jf_exit"
