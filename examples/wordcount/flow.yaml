name: wordcount
files: [map.awk]
steps:
  - name: count
    input: books/
    output: out/counts
    if_exists: overwrite
    mapper: awk -f map.awk
    reducer: sum
    reducers: 2
