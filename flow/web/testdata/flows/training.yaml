# Runs until it is cancelled, or a file named enough exists.
name: training
bootstrap: {scheduler: fair, pools: {etl: {weight: 3}, adhoc: {weight: 1}}}
steps:
  - name: fit
    pool: etl
    each: [small, medium, large, huge]
    run: echo "fitting <b>$JOBFLOW_ITEM</b>"; until test -e enough; do sleep 0.1; done
  - {name: probe, pool: adhoc, needs: [], run: "until test -e enough; do sleep 0.1; done"}
  - {name: choose, needs: [fit, probe], run: "true"}
