# Runs a job's mapper or reducer for Hadoop Streaming as jobflow's own engine would.
set -o pipefail
{{template "report"}}
jf_folder={{quote .Folder}}
jf_temp=$(mktemp -d "${TMPDIR:-/tmp}/jobflow-XXXXXX") || exit
trap 'rm -rf "$jf_temp"' EXIT

# Small files are copied, since Python looks for modules beside the file that a link leads to.
place() { [ -e "$3" ] || "$1" "$2" "$3" || exit; }
copy() { cp "$1" "$2" && chmod "${jf_mode}" "$2"; }
link() { ln -s "$1" "$2"; }
{{range .Artifacts -}}
{{if .Small}}jf_mode={{if .Executable}}755{{else}}644{{end}} place copy{{else}}place link{{end}} {{.Link}} {{quote (printf "./%s" .Name)}}
{{if eq .Role "libjar"}}export CLASSPATH=${CLASSPATH:+$CLASSPATH:}$PWD/{{quote .Name}}
{{end}}{{end}}
# shell LINE runs one of the user's commands.
shell() {
  {{env .Env}} "$BASH" -eo pipefail -c "$1"
  jf_code=$?
  case $jf_code in
    # Hadoop fails a task whose command leaves input unread.
    {{range $i, $code := .OKExit}}{{if $i}}|{{end}}{{$code}}{{else}}[0-9]|[0-9][0-9]|1[01][0-9]|12[0-8]|141{{end}}) cat >/dev/null ;;
    *) return $((jf_code == 0 ? 1 : jf_code)) ;;
  esac
}

# run NAME COMMAND... stores why a command failed. Of those in one pipe, the first to fail is the cause.
run() {
  local jf_errors=$jf_temp/$1 jf_code
  {
    "${@:2}" 2>&1 >&3 3>&- 4>&- | tee /dev/fd/4 | tail -c 16384 >"$jf_errors"
    jf_code=${PIPESTATUS[0]}
  } 3>&1 4>&2
  if [ "$jf_code" != 0 ] && mkdir "$jf_temp/reported" 2>/dev/null; then
    report "$jf_folder/failures/$mapreduce_task_id/$mapreduce_task_attempt_id" "$jf_code" "$1" "$jf_input" <"$jf_errors"
  fi
  return "$jf_code"
}

{{if .Combiner -}}
# Hadoop would read a combiner's lines as it does the reducer's, each as one whole key,
# so the combiner runs here. Sorting whole lines brings those of one key together.
combine() {
  LC_ALL=C awk -F '\t' 'NF <= {{.KeyFields}} { $0 = $0 "\t" } { print }' | LC_ALL=C sort -S 128M -T "$jf_temp" >"$jf_temp/sorted" || return
  if [ -s "$jf_temp/sorted" ]; then
    run combiner shell {{quote .Combiner}} <"$jf_temp/sorted"
  fi
}

{{end -}}
map() {
  local jf_mappers=({{range .Mappers}} {{quote .}}{{end}} ) jf_position jf_entry jf_source
  IFS=$'\t' read -r jf_position jf_entry jf_source < <(
    LC_ALL=C awk -F '\t' '$1 == ENVIRON["mapreduce_map_input_file"] { print NR "\t" $2 "\t" $3; exit }' jobflow-inputs
  )
  if [ -z "$jf_position" ]; then
    echo "jobflow: $mapreduce_map_input_file is not among the job's inputs" >&2
    return 1
  fi
  export mapreduce_map_input_file=$jf_source map_input_file=$jf_source
  jf_input="${jf_source#file:} bytes $mapreduce_map_input_start-$((mapreduce_map_input_start + mapreduce_map_input_length))"
{{- if .MapOnly}}
  aws s3 cp --only-show-errors - "$jf_folder/splits/$mapreduce_task_partition-$jf_position-$mapreduce_map_input_start" </dev/null >&2 || return
{{- end}}
  run mapper shell "${jf_mappers[jf_entry]}"{{if .Combiner}} | combine{{end}}{{range .AfterMap}} | run {{.}}{{end}}
}

reduce() { run {{.Reducer}}; }

jf_input=
"$1"
