# Runs a step's command on the primary machine, and stores how it ended.
{{if .Command}}set --{{range .Command}} {{quote .}}{{end}}
{{end -}}
{{template "report"}}
jf_folder={{quote .Folder}}
jf_work={{quote .WorkDir}}
mkdir -m 700 "$jf_work" || exit
trap 'rm -rf "$jf_work"' EXIT
cd "$jf_work" && mkdir files && touch stdout stderr || exit

# EMR would send Hadoop's log, and the counters in it, to a file of its own.
export HADOOP_ROOT_LOGGER=INFO,console
(
  set -e
  cd files
{{template "fetch" .}}
  exec {{env .Env}} "$@"
) >stdout 2>stderr &
jf_child=$!

# A YARN application outlives the client that submitted it.
cancel() {
  kill "$jf_child"
  for jf_application in $(grep -o 'Submitted application application_[0-9_]*' stderr | cut -d ' ' -f 3); do
    yarn application -kill "$jf_application"
  done
  wait "$jf_child"
  exit 143
}
trap cancel INT TERM
wait "$jf_child"
jf_exit=$?

cat stdout
cat stderr >&2
for jf_file in stdout values; do
  if [ -s "$jf_file" ]; then
    tail -c 16000000 "$jf_file" | aws s3 cp --only-show-errors - "$jf_folder/$jf_file" || exit
  fi
done
tail -c 16000000 stderr | report "$jf_folder/report" "$jf_exit" "$1" '' || exit
case $jf_exit in {{range $i, $code := .OKExit}}{{if $i}}|{{end}}{{$code}}{{end}}) exit 0 ;; esac
exit $((jf_exit == 0 ? 1 : jf_exit))
