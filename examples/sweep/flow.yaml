# Tries several smoothing factors side by side, then picks the one that forecasts best.
name: sweep
steps:
  - name: try
    each: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]
    concurrency: 4
    run: awk -v alpha="$JOBFLOW_ITEM" -f score.awk series.txt > "$JOBFLOW_OUTPUT/score.tsv"

  # Its input is every item's output.
  - name: best
    output: out/scores
    if_exists: overwrite
    run: |
      sort -n "$JOBFLOW_INPUT"/* > "$JOBFLOW_OUTPUT/ranked.tsv"
      awk 'NR == 1 { print "alpha=" $2 }' "$JOBFLOW_OUTPUT/ranked.tsv" > "$JOBFLOW_VALUES"

  - name: announce
    run: [echo, "the best factor is ${{ steps.best.values.alpha }}"]
