# PageRank, one job a round, until no page's rank moves any more.
name: pagerank
files: [start.awk, spread.awk, collect.awk]
steps:
  - name: start
    input: links.tsv
    mapper: awk -f start.awk

  # Round 1 reads the output of start, and each later round the one before it.
  - name: rank
    loop: {until: counters.pagerank.moving == 0, max: 100}
    mapper: awk -f spread.awk
    reducer: awk -f collect.awk

  - name: report
    output: out/ranks
    if_exists: overwrite
    mapper: awk '{ printf "%.4f\t%s\n", $2, $1 }'
    key_fields: 2
    sort_by: -k1,1nr -k2,2
    reducer: identity
