# k-means. Every round reads the same points, with the last round's centres beside them.
name: kmeans
files: [assign.awk, average.awk]
steps:
  - name: cluster
    input: points.tsv
    output: out/centres
    if_exists: overwrite
    loop: {from: start/, until: counters.kmeans.moved == 0, max: 50}
    files: ["${{ loop.previous }}#centres"]
    split: {max: 2KB}
    mapper: awk -f assign.awk <(cat centres/part-*) -
    reducer: awk -f average.awk <(cat centres/part-*) -
