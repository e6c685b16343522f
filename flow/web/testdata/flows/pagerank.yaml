params: {damping: "0.85"}
steps:
  - {name: links, run: sleep 0.15}
  - {name: pages, needs: [], each: {range: 12}, concurrency: 3, run: 'sleep 0.0$((JOBFLOW_ITEM % 5 + 3))'}
  - name: rank
    needs: [links, pages]
    input: orders/
    files: [rank.sh]
    env: {ROUND: "${{ loop.index }}"}
    loop: {until: counters.pagerank.moving == 0, max: 20}
    mapper: bash rank.sh
    reducer: sum
    reducers: 2
  - {name: report, run: sleep 0.1}
  - {name: index, needs: [rank], steps: [{name: build, run: "true"}, {name: swap, run: "true"}]}
