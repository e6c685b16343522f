# Counts the words in input/. Run it with: jobflow run flow.yaml
# For completion in an editor: jobflow schema --help
name: wordcount
files: [map.awk]            # put in every task's folder
steps:
  - name: count
    input: input/
    output: out/counts
    if_exists: overwrite    # the default, fail, keeps an earlier result
    mapper: awk -f map.awk  # any program that prints key<TAB>value lines
    reducer: sum            # built in; a program would get the lines sorted by key

  - name: top               # runs after count, and reads its output
    run: sort -t$'\t' -k2,2nr -k1,1 "$JOBFLOW_INPUT"/part-* | sed -n 1,5p
