{{/* report LOCATION EXIT NAME INPUT stores standard input as the end of a command's standard error. */}}
{{define "report" -}}
report() {
  { printf '{{format}}\t%s\t%s\t%s\n' "$2" "$3" "$4"; cat; } | aws s3 cp --only-show-errors - "$1" >&2
}
{{- end}}

{{/* fetch puts the artifacts into the current folder, and archives as they came into ../packed. */}}
{{define "fetch" -}}
{{range .Artifacts -}}
{{if .Unpacked -}}
{{$packed := quote (printf "../packed/%s/%s" .Name .FileName) -}}
{{$folder := quote (printf "./%s" .Name) -}}
  mkdir -p {{quote (printf "../packed/%s" .Name)}} {{$folder}}
  aws s3 cp --only-show-errors {{quote .Stored}} {{$packed}}
  {{if eq .Suffix ".zip"}}unzip -qo {{$packed}} -d {{$folder}}{{else}}tar -xf {{$packed}} -C {{$folder}}{{end}}
{{else -}}
  aws s3 cp --only-show-errors {{quote .Stored}} {{quote (printf "./%s" .Name)}}
{{if .Executable}}  chmod +x {{quote (printf "./%s" .Name)}}
{{end}}{{end}}{{end}}
{{- end}}
